import { writeFileSync } from "node:fs";
import { constants } from "node:http2";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { packStrings } from "../../src/core/byte-strings.js";
import { writeTree } from "../repository/support.js";
import { connectGrpc, inferMessage } from "../support/grpc.js";
import { infer } from "../support/http.js";
import { eventually, expectCleanExit, useGrpc } from "../support/shared-server.js";
import { production, servePython, upTo, usePython, WAIT } from "../support/streaming.js";

const server = usePython(["echo", "streamer", "producer", "waiter"]);
const channel = useGrpc(server);

const EMPTY_FINAL = { parameters: { triton_enable_empty_final_response: { bool_param: true } } };

const text = (name, value) => ({
  name,
  datatype: "BYTES",
  shape: [1],
  bytes: Buffer.from(packStrings([value])),
});
const int32s = (name, shape, values) => ({
  name,
  datatype: "INT32",
  shape,
  bytes: Buffer.from(Int32Array.from(values).buffer),
});

const scripted = (script, members) => inferMessage("streamer", [text("SCRIPT", script)], members);
const echoed = (n, members) => inferMessage("echo", [int32s("IN_INT32", [1, 1], [n])], members);
const produced = ({ body }, members) =>
  inferMessage(
    "producer",
    [text("FOLDER", body.FOLDER), int32s("SIZES", [body.SIZES.length], body.SIZES)],
    members,
  );

/** The error or the first number, and the final flag. */
function brief({ error_message, infer_response }) {
  const number = infer_response.raw_output_contents?.[0].readInt32LE(0);
  return [error_message || number, infer_response.parameters.triton_final_response.bool_param];
}

const numbersOf = (messages) => messages.map((message) => brief(message)[0]);

async function converse(...requests) {
  const stream = channel.open("ModelStreamInfer");
  for (const request of requests) stream.send(request);
  const { status, messages } = await stream.end().result();
  expect(status).toBe("OK");
  return messages;
}

describe("responses", () => {
  const FAILED = "a step failed";

  test.for([
    [".", [], true],
    ["1.", [[1, true]], false],
    ["1 .", [[1, false]], true],
    [
      "thread 1 2.",
      [
        [1, false],
        [2, true],
      ],
      false,
    ],
    [
      "1 error 2 .",
      [
        [1, false],
        [FAILED, false],
        [2, false],
      ],
      true,
    ],
    [
      "1 error.",
      [
        [1, false],
        [FAILED, true],
      ],
      false,
    ],
    [
      "1 raise",
      [
        [1, false],
        [expect.stringContaining("the script raised"), true],
      ],
      false,
    ],
  ])("of the script '%s'", async ([script, responses, endsWithBareFlag]) => {
    expect((await converse(scripted(script))).map(brief)).toEqual(responses);
    const closing = endsWithBareFlag ? [[undefined, true]] : [];
    expect((await converse(scripted(script, EMPTY_FINAL))).map(brief)).toEqual([...responses, ...closing]);
  });

  test.for(["", "1"])("the empty one repeats the request's id, model and version '%s'", async (version) => {
    const [{ infer_response }] = await converse(
      scripted(".", { id: "r", model_version: version, ...EMPTY_FINAL }),
    );
    expect({ model_version: "", ...infer_response }).toEqual({
      id: "r",
      model_name: "streamer",
      model_version: version,
      parameters: { triton_final_response: { bool_param: true } },
    });
  });

  test("an error carries its request's id, and the stream goes on", async () => {
    const messages = await converse(scripted("error.", { id: "a" }), scripted("5.", { id: "b" }));
    expect(messages.map((message) => [message.infer_response.id, ...brief(message)])).toEqual([
      ["a", FAILED, true],
      ["b", 5, true],
    ]);
  });

  test("with triton_grpc_error, an error ends the stream and cancels its other requests", async () => {
    const job = production([1, WAIT]);
    const stream = channel.open("ModelStreamInfer", { headers: { triton_grpc_error: "true" } });
    await stream.send(produced(job)).replies(1);
    const { status, error, messages } = await stream.send(scripted("7 outage 8 .")).result();
    expect([status, error, numbersOf(messages)]).toEqual(["UNAVAILABLE", FAILED, [0, 7]]);
    await eventually(job.wasCancelled).toBe(true);
  });
});

describe("among ordered requests", () => {
  test("an open decoupled request holds up none of them", async () => {
    const job = production([WAIT]);
    const stream = channel
      .open("ModelStreamInfer")
      .send(produced(job))
      .send(echoed(11))
      .send(echoed(12))
      .end();
    expect(numbersOf(await stream.replies(2))).toEqual([11, 12]);
    job.release();
    expect(numbersOf((await stream.result()).messages)).toEqual([11, 12, 0]);
  });

  test("a slow one holds up the ordered ones behind it, but no decoupled one", async () => {
    const folder = writeTree();
    const stream = channel.open("ModelStreamInfer");
    stream.send(inferMessage("waiter", [text("FOLDER", folder)], { id: "slow" }));
    stream
      .send(echoed(1, { id: "quick" }))
      .send(scripted("1 2.", { id: "free" }))
      .end();
    await stream.replies(2);
    writeFileSync(join(folder, "given_up"), "");
    const { messages } = await stream.result();
    expect(messages.map(({ infer_response }) => infer_response.id)).toEqual([
      "free",
      "free",
      "slow",
      "quick",
    ]);
  });
});

test("calls that take one response are refused", async () => {
  const message = expect.stringContaining("doesn't support models with decoupled transaction policy");
  const inputs = [text("SCRIPT", "1.")];
  expect(await channel.infer("streamer", inputs)).toMatchObject({ status: "UNIMPLEMENTED", error: message });
  const { status, json } = await infer(server, "streamer", inputs);
  expect([status, json.error]).toEqual([501, message]);
});

test("a client that does not read holds back its own producer, until it reads", async () => {
  const count = 1000;
  const [held, free] = [0, 1].map(() => production(Array(count).fill(1 << 15)));
  const stream = channel.open("ModelStreamInfer").send(produced(held)).end();
  await eventually(held.sent).toBeGreaterThan(0);
  // By the time that the same work has been done for another client, this one's would be done too.
  const other = connectGrpc(server.grpc);
  expect(numbersOf((await other.call("ModelStreamInfer", produced(free))).messages)).toEqual(upTo(count));
  other.close();
  expect(held.sent()).toBeLessThan(count / 5);
  expect(numbersOf((await stream.result()).messages)).toEqual(upTo(count));
});

describe("the model hears of", () => {
  test("a cancel, for each request of the stream", async () => {
    const jobs = [production([1, WAIT]), production([1, WAIT])];
    const stream = channel.open("ModelStreamInfer").send(produced(jobs[0])).send(produced(jobs[1]));
    await stream.replies(2);
    stream.stream.close(constants.NGHTTP2_CANCEL);
    await eventually(() => jobs.map((job) => job.wasCancelled())).toEqual([true, true]);
  });

  test("a lost connection, while it is held back", async () => {
    const job = production(Array(1000).fill(1 << 15));
    const own = connectGrpc(server.grpc);
    own.open("ModelStreamInfer").send(produced(job));
    await eventually(job.sent).toBeGreaterThan(32);
    own.close();
    await eventually(job.wasCancelled).toBe(true);
  });
});

test("a request that is open at SIGTERM finishes", async () => {
  const own = await servePython(["producer"]);
  const job = production([1, WAIT, 1]);
  const stream = connectGrpc(own.grpc).open("ModelStreamInfer").send(produced(job)).end();
  await stream.replies(1);
  const stopped = expectCleanExit(own);
  await own.waitForOutput("Waiting for in-flight requests to complete.");
  job.release();
  const [{ status, messages }] = await Promise.all([stream.result(), stopped]);
  expect([status, numbersOf(messages)]).toEqual(["OK", [0, 1, 2]]);
});
