import { describe, expect, onTestFinished, test } from "vitest";
import { ModelMemory } from "../../src/engine/model-memory.js";
import { factorOf, onnx } from "../backends/onnx/models.js";
import { connectGrpc, inferMessage } from "../support/grpc.js";
import { call, HEADER_LENGTH, infer, openSocket, readReplies, requestHead } from "../support/http.js";
import { eventually } from "../support/shared-server.js";
import { times } from "../support/tensors.js";
import { config, parameter } from "../workers/models.js";
import { adder, adderVersion, chain, END, START, STATEFUL, serveAdders } from "./adders.js";
import { serveTree } from "./support.js";

const serveOnDemand = (tree, options) => serveAdders(tree, { modelControlMode: "on-demand", ...options });
const adders = (names, more) => Object.assign({}, ...names.map((name) => adder(name, 1, more)));
const UNIT = parameter("memory_bytes", 100);
const bytes = Buffer.from(Int32Array.of(1).buffer);
const X = { name: "x", datatype: "INT32", shape: [1], bytes };

test("every way of asking for a model loads it, and asking whether it is ready does not", async () => {
  const names = times(12, (n) => `m${n}`);
  const server = await serveOnDemand({
    ...adders(names),
    ...adder("caller", 0, parameter("calls", "m10")),
    ...chain("e", ["m11"]),
    "stream/config.pbtxt": config("javascript", "model_transaction_policy { decoupled: true }"),
    "stream/1/model.js":
      "export default { inline: true, async *stream() { yield { y: [1] }; yield { y: [2] }; } };",
  });
  const at = await server.listen();
  const grpc = connectGrpc(at.grpc);
  onTestFinished(grpc.close);
  const status = async (path, options) => (await call(at.http, `/v2/models/${path}`, options)).status;
  expect([await status("m0/ready"), await status("absent/ready"), await status("absent")]).toEqual([
    200, 400, 404,
  ]);
  expect([await server.ready(), await server.isReady()]).toEqual([[], true]);

  expect((await infer(at, "m0", [X])).json.outputs[0].data).toEqual([2]);
  expect([
    await status("m1/infer", { body: bytes, headers: { [HEADER_LENGTH]: 0 } }),
    await status("m2/generate", { body: '{"x":1}' }),
    await status("m3/generate_stream", { body: '{"x":1}' }),
    await status("m4"),
    await status("m5/config"),
  ]).toEqual(times(5, () => 200));
  const calls = [
    grpc.infer("m6", [X]),
    grpc.call("ModelMetadata", { name: "m7" }),
    grpc.call("ModelConfig", { name: "m8" }),
  ];
  expect((await Promise.all(calls)).map((outcome) => outcome.status)).toEqual(["OK", "OK", "OK"]);
  const streamed = async (model, count) => {
    const stream = grpc.open("ModelStreamInfer");
    for (let id = 0; id < count; id++) stream.send(inferMessage(model, [X], { id: String(id) }));
    return (await stream.end().result()).messages.map(
      (reply) => reply.error_message || reply.infer_response.id,
    );
  };
  expect([await streamed("m9", 3), await streamed("stream", 1)]).toEqual([
    ["0", "1", "2"],
    ["0", "0"],
  ]);
  expect([await server.y("caller"), await server.y("e")]).toEqual([1, 1]);
  expect(await server.ready()).toHaveLength(15);
  await expect(server.y("m0", 0, { version: 2 })).rejects.toThrow("version 2 is not found");
});

test("first requests share one load, are bounded, and can be cancelled", async () => {
  const server = await serveOnDemand(adder("m", 1), { maxQueueSize: 3, maxQueueBytes: 100_000 });
  const release = server.hold("m.setup");
  const impatient = new AbortController();
  const cancelled = server.y("m", 0, { signal: impatient.signal });
  const waiting = [server.y("m", 1), server.y("m", 2)];
  await expect(server.y("m")).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringContaining("3 requests wait"),
  });
  impatient.abort();
  await expect(cancelled).rejects.toMatchObject({ code: "cancelled" });
  await expect(server.infer("m", { x: { data: new Int32Array(25_000) } })).rejects.toThrow(
    "--max-queue-bytes",
  );
  waiting.push(server.y("m", 3));
  await eventually(server.index).toEqual(["m 1 LOADING"]);
  expect(await server.isReady()).toBe(true);

  // They were accepted, so a shutdown answers them.
  const closed = server.close();
  release();
  expect(await Promise.all(waiting)).toEqual([2, 3, 4]);
  await closed;
  expect([server.began("m.setup"), server.began("m.execute").length]).toEqual([[1], 3]);
});

test("a first request does not undo a load call that came just before it", async () => {
  const server = await serveOnDemand(adder("m", 1));
  const at = await server.listen();
  await server.loadModel("m");
  const files = Object.entries(adderVersion("m", 1, 7)).map(([path, text]) => [
    `file:${path.slice("m/".length)}`,
    Buffer.from(text).toString("base64"),
  ]);
  const parameters = { config: JSON.stringify(server.modelConfig("m")), ...Object.fromEntries(files) };
  await server.unloadModel("m");
  const release = server.hold("m.setup");
  const sent = call(at.http, "/v2/repository/models/m/load", { body: JSON.stringify({ parameters }) });
  await eventually(() => server.began("m.setup")).toHaveLength(2);
  const first = server.y("m");
  // This shares the request's scan of the repository, or follows it.
  await call(at.http, "/v2/models/m/ready");
  release();
  expect([(await sent).status, await first, await server.y("m")]).toEqual([200, 7, 7]);
});

test("a first request does not wait for the ensembles above its model", async () => {
  const server = await serveOnDemand({ ...adders(["p", "slow"]), ...chain("e", ["p", "slow"]) });
  await server.y("e");
  await server.unloadModel("p");
  await server.unloadModel("slow");
  const releases = [server.hold("p.setup"), server.hold("slow.setup")];
  const [part, whole] = [server.y("p"), server.y("e")];
  onTestFinished(releases[1]);
  await eventually(() => server.began("slow.setup")).toHaveLength(2);
  releases[0]();
  expect(await part).toBe(1);
  releases[1]();
  expect(await whole).toBe(2);
});

test("a model that loads while the server stops does not wait for a fuller batch", async () => {
  const batching = "max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 600000000 }";
  const server = await serveOnDemand(adder("m", 1, batching), { exitTimeoutSecs: 5 });
  const answer = server.infer("m", { x: { data: Int32Array.of(1), shape: [1, 1] } });
  await server.close();
  expect([...(await answer).outputs.y.data]).toEqual([2]);
});

test("a failed load fails its requests, spares readiness, and is not tried for each of them", async () => {
  const server = await serveOnDemand(adder("m", "broken"));
  const failure = {
    code: "unavailable",
    message: expect.stringMatching(/'m' could not be loaded on demand.*no number/s),
  };
  await expect(server.y("m")).rejects.toMatchObject(failure);
  for (let n = 0; n < 50; n++) await expect(server.y("m")).rejects.toMatchObject(failure);
  expect(server.began("m.setup").length).toBeLessThan(5);
  expect(await server.isReady()).toBe(true);
  server.edit({ "m/1/amount": "4" });
  await eventually(() => server.y("m").catch(() => {})).toBe(4);
});

describe("under the memory limit", () => {
  test("the least recently used goes first, before the next loads", async () => {
    const server = await serveOnDemand(adders(["a", "b", "c"], UNIT), { modelMemoryLimit: 200 });
    for (const name of ["a", "b", "a"]) await server.y(name);
    const release = server.hold("b.teardown");
    const asked = server.y("c");
    await eventually(() => server.began("b.teardown")).toEqual([1]);
    expect([await server.ready(), server.began("c.setup")]).toEqual([["a"], []]);
    release();
    expect([await asked, await server.y("b"), await server.ready()]).toEqual([1, 1, ["b", "c"]]);
  });

  test("none goes that is pinned, busy, in a sequence, or part of a pinned ensemble", async () => {
    const pinned = parameter("pinned", true);
    const tree = {
      ...adders(["busy", "part", "next"], UNIT),
      ...adder("pinned", 1, UNIT + pinned),
      ...adder("stateful", 1, UNIT + STATEFUL),
      ...chain("e", ["part"], pinned),
    };
    const server = await serveOnDemand(tree, { modelMemoryLimit: 400 });
    await Promise.all([server.y("pinned"), server.y("e"), server.inSequence("stateful", 1, 1, START)]);
    const release = server.hold("busy.execute");
    const busy = server.y("busy");
    await eventually(() => server.began("busy.execute")).toEqual([1]);
    const next = server.y("next");
    await eventually(server.index).toContain("next 1 LOADING");
    expect(await server.ready()).toEqual(["busy", "e", "part", "pinned", "stateful"]);
    expect(await server.inSequence("stateful", 1, 1, END)).toBe(3);
    expect([await next, await server.ready()]).toEqual([1, ["busy", "e", "next", "part", "pinned"]]);
    release();
    expect(await busy).toBe(1);
  });

  test.each(["e", "outer"])(
    "the stateless parts of %s stay while a sequence passes through it",
    async (top) => {
      const tree = {
        ...adders(["before", "next"], UNIT),
        ...adder("stateful", 1, UNIT + STATEFUL),
        ...chain("e", ["before", "stateful"]),
        ...chain("outer", ["e"]),
      };
      const server = await serveOnDemand(tree, { modelMemoryLimit: 200 });
      await server.inSequence(top, 1, 1, START);
      const loaded = await server.ready();
      // More than it remembers before it looks for those that have ended.
      for (let id = 2; id < 100; id++) await server.inSequence(top, id, 1, { ...START, ...END });
      const next = server.y("next");
      await eventually(server.index).toContain("next 1 LOADING");
      expect(await server.ready()).toEqual(loaded);

      // One that does not pass through the ensemble keeps only its own model.
      await server.inSequence("stateful", 200, 1, START);
      await server.inSequence(top, 1, 1, END);
      expect([await next, await server.ready()]).toEqual([1, ["next", "stateful"]]);
      await server.inSequence("stateful", 200, 1, END);
    },
  );

  test("an ensemble goes with its part, and both come back at its next request", async () => {
    const tree = { ...adders(["p", "q", "other"], UNIT), ...chain("e", ["p", "q"]) };
    const server = await serveOnDemand(tree, { modelMemoryLimit: 200, modelLoadThreadCount: 1 });
    expect([await server.y("e"), await server.y("other"), await server.ready()]).toEqual([
      2,
      1,
      ["other", "q"],
    ]);
    expect([await server.y("e"), await server.ready()]).toEqual([2, ["e", "p", "q"]]);
  });

  test("a model that is evicted while a raw body arrives is loaded again", async () => {
    const server = await serveOnDemand(adders(["a", "b"], UNIT), { modelMemoryLimit: 100 });
    const socket = await openSocket((await server.listen()).http);
    onTestFinished(() => socket.destroy());
    socket.write(requestHead("POST", "/v2/models/a/infer", { [HEADER_LENGTH]: 0, "content-length": 4 }));
    await eventually(server.ready).toEqual(["a"]);
    await server.y("b");
    socket.write(bytes);
    expect((await readReplies(socket, 1))[0].status).toBe(200);
  });

  test("a model that could never fit, or a `pinned` that is no boolean, fails at once", async () => {
    const tree = { ...adder("large", 1), ...adder("odd", 1, UNIT + parameter("pinned", "maybe")) };
    const server = await serveOnDemand(tree, { modelMemoryLimit: 1000 });
    await expect(server.y("large")).rejects.toThrow(
      /needs about \d+ bytes, and --model-memory-limit is 1000/,
    );
    await expect(server.y("odd")).rejects.toThrow("parameter 'pinned' must be true or false");
  });

  test("a load gives up once nothing has made room for ten seconds", async () => {
    const clock = {
      time: 0,
      now: () => clock.time,
      createAlarm: (ring) => Object.assign(clock, { ring, set() {}, clear() {} }),
    };
    const memory = new ModelMemory(100, { evictable: () => [], leavingBytes: () => 0 }, clock);
    expect([memory.take(60), memory.take(60)]).toEqual([true, false]);
    const large = memory.awaitRoom("large", 60).catch(({ message }) => `${clock.time}: ${message}`);
    clock.time = 5000;
    await memory.awaitRoom("small", 40);
    for (clock.time of [14_000, 15_001]) {
      clock.ring();
      await new Promise(setImmediate);
    }
    expect(await large).toMatch(/^15001: there is no room for model 'large'/);
  });

  test("1,000 models start with none loaded, and all serve with room for fifty", async () => {
    const names = times(1000, (n) => `m${n}`);
    const tree = Object.fromEntries(
      names.map((name, n) => [`${name}/1/model.onnx`, onnx(n % 2 ? "triple" : "double")]),
    );
    const server = await serveTree(tree, { modelControlMode: "on-demand", modelMemoryLimit: 51 << 20 });
    const ready = async () =>
      (await server.repositoryIndex()).filter(({ state }) => state === "READY").length;
    expect(await ready()).toBe(0);
    expect(await Promise.all(names.map((name) => factorOf(server, name)))).toEqual(
      names.map((_, n) => 2 + (n % 2)),
    );
    expect(await ready()).toBeLessThanOrEqual(50);
  });
});
