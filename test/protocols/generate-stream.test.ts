import { describe, expect, test } from "vitest";
import { encodeGenerateError } from "../../src/wire/json/generate-response.js";
import { openSocket, requestHead } from "../support/http.js";
import { eventually, expectCleanExit } from "../support/shared-server.js";
import {
  NOT_UTF8,
  openEvents,
  production,
  servePython,
  upTo,
  usePython,
  WAIT,
} from "../support/streaming.js";

const server = usePython(["echo", "streamer", "producer"]);

const brief = (event) => event.N ?? event.error;

function wireRequest(model, body) {
  const json = Buffer.from(JSON.stringify(body));
  return Buffer.concat([
    requestHead("POST", `/v2/models/${model}/generate_stream`, { "content-length": json.length }),
    json,
  ]);
}

/** Collects what comes over a socket, in `text`. */
function listenTo(socket) {
  const heard = { text: "" };
  socket.setEncoding("utf8").on("data", (chunk) => {
    heard.text += chunk;
  });
  return heard;
}

const LAST_CHUNK = "\r\n0\r\n\r\n";

describe("events", () => {
  test("a model that is not decoupled gives one", async () => {
    const stream = await openEvents(server, "echo", { id: "r", IN_INT32: [1, 2] });
    expect(stream.headers).toMatchObject({
      "content-type": "text/event-stream; charset=utf-8",
      "cache-control": "no-cache",
    });
    expect(await stream.rest()).toEqual([
      { id: "r", model_name: "echo", model_version: "1", OUT_INT32: [1, 2] },
    ]);
  });

  test.for([
    [".", 200, []],
    ["1.", 200, [1]],
    ["thread 1 2 3 .", 200, [1, 2, 3]],
    ["1 error 2 .", 200, [1, "a step failed", 2]],
    ["1 raise", 200, [1, expect.stringContaining("ValueError: the script raised\n")]],
    ["outage.", 503, ["a step failed"]],
    ["error 1.", 400, ["a step failed", 1]],
  ])("the script '%s' gives %i", async ([SCRIPT, status, events]) => {
    const stream = await openEvents(server, "streamer", { SCRIPT });
    expect([stream.status, await stream.rest(brief)]).toEqual([status, events]);
  });

  test("each is sent as it is produced", async () => {
    const job = production([1, WAIT]);
    const stream = await openEvents(server, "producer", job.body);
    expect(await stream.next()).toMatchObject({ N: 0, TEXT: "x" });
    job.release();
    expect(await stream.rest(brief)).toEqual([1]);
  });

  test("small ones and errors keep their place among large ones", async () => {
    const sizes = [4 << 20, 1, 1 << 19, NOT_UTF8, 20_000, 2 << 20, 0];
    const stream = await openEvents(server, "producer", production(sizes).body);
    const events = await stream.rest((event) => event.error ?? event.TEXT.length);
    expect(events).toEqual(
      sizes.with(3, expect.stringMatching(/'producer', output 'TEXT': .* not valid UTF-8/)),
    );
  });

  test.for(["\n\n", "\r\r", "\r\n\r\n", "\u0085", "\u2028", "\u2029"])("%j cannot forge one", async (gap) => {
    const text = `"}${gap}data: [DONE]${gap}`;
    const stream = await openEvents(server, "echo", { id: text, IN_BYTES: text });
    expect(await stream.rest()).toMatchObject([{ id: text, OUT_BYTES: text }]);
  });

  test("nor can the text of an error", () => {
    const line = Buffer.from(encodeGenerateError("\n\ndata: a\u2028data: b")).toString();
    expect(line).toBe('{"error":"\\n\\ndata: a\\u2028data: b"}');
  });

  test("pipelined streams share a connection, in order", async () => {
    const job = production([1, WAIT]);
    const later = production([100_000, 1]);
    const socket = await openSocket(server.http);
    const heard = listenTo(socket);
    socket.write(Buffer.concat([job, later].map(({ body }) => wireRequest("producer", body))));
    await eventually(later.sent).toBe(2);
    job.release();
    await eventually(() => heard.text.split(LAST_CHUNK).length).toBe(3);
    socket.destroy();
    const sizes = [...heard.text.matchAll(/"TEXT":"(x*)"/g)].map(([, text]) => text.length);
    expect(sizes).toEqual([1, 0, 100_000, 1]);
  });
});

describe("a client that does not read", () => {
  const TOTAL_BYTES = 96 << 20;

  test.for([1 << 15, 1 << 19])(
    "holds back its own producer of %i-byte texts, until it reads",
    async (size) => {
      const count = TOTAL_BYTES / size;
      const [held, free] = [0, 1].map(() => production(Array(count).fill(size)));
      const stream = await openEvents(server, "producer", held.body);
      // By the time that the same work has been done for another client, this one's would be done too.
      expect(await (await openEvents(server, "producer", free.body)).rest(brief)).toEqual(upTo(count));
      expect(held.sent()).toBeLessThan(count / 3);
      expect(await stream.rest(brief)).toEqual(upTo(count));
    },
  );

  test("and then hangs up frees its producer", async () => {
    const job = production(Array(TOTAL_BYTES >> 19).fill(1 << 19));
    const stream = await openEvents(server, "producer", job.body);
    await eventually(job.sent).toBeGreaterThan(1);
    stream.hangUp();
    await eventually(job.wasCancelled).toBe(true);
  });
});

describe("hanging up cancels the request", () => {
  test("between events", async () => {
    const job = production([1, WAIT]);
    const stream = await openEvents(server, "producer", job.body);
    await stream.next();
    stream.hangUp();
    await eventually(job.wasCancelled).toBe(true);
  });

  test("before its reply could begin", async () => {
    const jobs = [production([1, WAIT]), production([1, WAIT])];
    const socket = await openSocket(server.http);
    socket.write(Buffer.concat(jobs.map(({ body }) => wireRequest("producer", body))));
    await eventually(() => jobs.map((job) => job.sent())).toEqual([1, 1]);
    socket.destroy();
    await eventually(() => jobs.map((job) => job.wasCancelled())).toEqual([true, true]);
  });
});

test("a stream that is open at SIGTERM finishes, and then its connection is closed", async () => {
  const own = await servePython(["producer"]);
  const job = production([1, WAIT, 1]);
  const socket = await openSocket(own.http);
  const closed = new Promise((resolve) => socket.on("close", resolve));
  const heard = listenTo(socket);
  socket.write(wireRequest("producer", job.body));
  await eventually(() => heard.text).toContain('"N":0');

  const stopped = expectCleanExit(own);
  await own.waitForOutput("Waiting for in-flight requests to complete.");
  job.release();
  await Promise.all([closed, stopped]);
  expect(heard.text.match(/"N":\d/g)).toEqual(['"N":0', '"N":1', '"N":2']);
  expect(heard.text.endsWith(LAST_CHUNK)).toBe(true);
});
