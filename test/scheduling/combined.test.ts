// Where two features of scheduling meet.
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { OutgoingCalls } from "../../src/backends/remote/outgoing-calls.js";
import { Filler } from "../../src/scheduling/sequence/filler.js";
import { createRig } from "./rig.js";
import { createWorld, DECOUPLED, NOTHING, ports, steps } from "./world.js";

const XY = ports("x", "y");
const ORDERED = "max_batch_size: 1 dynamic_batching { preserve_ordering: true } instance_group { count: 2 }";
const LIMITED = 'instance_group { rate_limiter { resources { name: "memory" count: 1 } } }';
const CANCELLED = "cancelled: the request was cancelled";
const parameter = (key, value) => `parameters { key: "${key}" value { string_value: "${value}" } }`;
const echo = ({ x }) => ({ y: x });

async function start(models, options) {
  const world = createWorld(options);
  for (const [name, text] of Object.entries(models)) await world.add(name, `${XY} ${text}`, echo);
  onTestFinished(() => {
    world.drain();
    expect(world.leftovers()).toEqual(NOTHING);
  });
  return world;
}

describe("preserve_ordering", () => {
  test("survives the cancellation of a split request that is running", async () => {
    const world = await start({ m: `${ORDERED} ${parameter("split_oversize", true)}` });
    const inputs = [{ name: "x", datatype: "INT32", shape: [3, 1], bytes: new Uint8Array(12) }];
    const sink = { send: vi.fn(), fail: vi.fn() };
    const call = world.models.get("m").infer({ id: "", inputs, outputs: [] }, sink);
    expect(world.turn()).toEqual(["m", "m"]);
    call.cancel();
    world.drain();
    expect([sink.send.mock.calls.length, sink.fail.mock.calls.length]).toEqual([0, 1]);
  });

  test("lets a request be cancelled while its answer waits its turn, and frees that answer", async () => {
    const world = await start({ m: ORDERED });
    const [first, second, third] = [1, 2, 3].map((x) => world.send("m", { x }));
    world.turn();
    world.running[1].finish();
    world.running[1].finish();
    const held = world.liveTensors;
    second.call.cancel();
    second.call.cancel();
    expect([second.heard, held - world.liveTensors]).toEqual([[CANCELLED], 1]);
    world.drain();
    third.call.cancel();
    expect(world.endings).toEqual([second, first, third]);
    expect(third.heard).toEqual([{ y: 3 }]);
  });

  test("does not keep a model's call to itself behind the request that made it", async () => {
    const world = await start({ m: ORDERED });
    world.send("m", { x: 1 });
    const inner = world.send("m", { x: 2 }, { from: world.batchOf("m") });
    world.turn();
    world.running[1].finish();
    expect(inner.heard).toEqual([{ y: 2 }]);
  });

  test("holds for the steps of clients' requests to an ensemble", async () => {
    const world = await start({ m: ORDERED, e: steps(["m x=x -> y=y"]) });
    const clients = [1, 2].map((x) => world.send("e", { x }));
    world.turn();
    world.running[1].finish();
    world.drain();
    expect(world.endings).toEqual(clients);
  });
});

describe("max_inflight_requests", () => {
  const GATED = steps(["inner x=x -> y=y"], "max_inflight_requests: 1");

  test("does not keep a model's call behind a request that needs that model's resources", async () => {
    const world = await start({ outer: LIMITED, inner: LIMITED, e: GATED }, { resources: {} });
    world.send("outer", { x: 1 });
    const from = world.batchOf("outer");
    world.send("e", { x: 2 });
    const call = world.send("e", { x: 3 }, { from });
    for (let runs = 0; runs < 2; runs++) world.batchOf("inner").finish();
    expect(call.heard).toEqual([{ y: 3 }]);
  });

  test("does not keep a sequence's request behind one that may be waiting for its slot", async () => {
    const world = await start({ inner: "instance_group { count: 2 }", e: GATED });
    for (const sequence_id of [1n, 2n]) world.send("e", { x: 1 }, { parameters: { sequence_id } });
    expect(world.turn()).toEqual(["inner", "inner"]);
  });
});

test.each(["inner", "e"])("a stream's call to '%s' may borrow from the stream's reader", async (callee) => {
  const world = await start(
    { outer: LIMITED, stream: DECOUPLED, inner: LIMITED, e: steps(["inner x=x -> y=y"]) },
    { resources: {} },
  );
  world.send("outer", { x: 1 });
  world.send("stream", { x: 2 }, { from: world.batchOf("outer") });
  const stream = world.batchOf("stream");
  stream.release();
  const call = world.send(callee, { x: 3 }, { from: { model: "stream", tasks: [] } });
  expect(world.turn()).toEqual(["outer", "inner"]);
  world.batchOf("inner").finish();
  stream.respond(undefined, true);
  expect(call.heard).toEqual([{ y: 3 }]);
});

describe("latency_target_ms", () => {
  const TARGET = `max_batch_size: 4 ${parameter("latency_target_ms", 50)}`;

  test("does not refuse requests for a delay that the config asks for", async () => {
    const world = await start({ m: `${TARGET} dynamic_batching { max_queue_delay_microseconds: 60000 }` });
    const clients = [world.send("m", { x: 1 })];
    world.turn();
    world.clock.advanceTo(60);
    clients.push(world.send("m", { x: 2 }), world.send("m", { x: 3 }));
    world.drain();
    world.clock.advanceTo(120);
    world.drain();
    expect(clients.map(({ heard }) => heard)).toEqual([[{ y: 1 }], [{ y: 2 }], [{ y: 3 }]]);
  });

  test("serves a request that found an instance free, however late the loop gets to it", async () => {
    const world = await start({ m: TARGET });
    const client = world.send("m", { x: 1 });
    world.clock.advanceTo(100);
    world.drain();
    expect(client.heard).toEqual([{ y: 1 }]);
  });
});

test("a filler row does not keep alive the calls of a batch whose requests are all cancelled", () => {
  const real = { inputs: [], cancelled: false };
  const batch = [new Filler(real, []), real];
  const inference = { cancel: vi.fn() };
  const calls = new OutgoingCalls({}, { infer: () => inference }, () => {});
  const wire = { model: "m", parameters: "", controls: "", inputs: [], outputs: [], holds: [1] };
  calls.start(1, wire, { bytes: new Uint8Array() }, { tasksOf: () => batch });
  calls.cancelAbandoned();
  expect(inference.cancel).not.toHaveBeenCalled();
  real.cancelled = true;
  calls.cancelAbandoned();
  expect(inference.cancel).toHaveBeenCalledOnce();
});

test.each([
  ["of other shapes", undefined],
  ["that can be padded", ";"],
])("a step before a stateful model keeps each sequence's order, among requests %s", (_, padKey) => {
  const { batcher, clock, finish, running, ran } = createRig();
  const requests = [
    ["a", 100],
    ["a", 50],
    ["a", 100],
    ["b", 100],
  ];
  for (const [id, [sequenceId, rowSize]] of requests.entries()) {
    const shape = { rows: 1, rowSize, batchKey: `${rowSize};`, padKey };
    batcher.enqueue({ id, sequenceId, ...shape, arrival: 0, started() {}, executed: () => false });
  }
  for (clock.endTurn(); running.length > 0; ) finish();
  expect(ran()).toEqual([[0, 3], [1], [2]]);
});

test("the steps of an ensemble's request know its sequence", async () => {
  const world = await start({ m: "", e: steps(["m x=x -> y=y"]) });
  for (const sequence_id of [7n, 0n]) world.send("e", { x: 1 }, { parameters: { sequence_id } });
  world.drain();
  expect(world.started.map(({ tasks }) => tasks[0].sequenceId)).toEqual([7n, undefined]);
});
