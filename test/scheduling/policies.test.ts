import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { NesoError } from "../../src/core/error.js";
import { Batcher } from "../../src/scheduling/batcher.js";
import { Deadlines } from "../../src/scheduling/deadlines.js";
import { FakeClock } from "./rig.js";
import { createWorld, DECOUPLED, NOTHING, parseConfig, ports } from "./world.js";

const EXPIRED = "unavailable: Request timeout expired";

async function start(batching, { rest = "max_batch_size: 1", ...options } = {}) {
  const world = createWorld(options);
  const model = await world.add(
    "m",
    `${ports("x", "y")} ${rest} dynamic_batching { ${batching} }`,
    ({ x }) => ({ y: x }),
  );
  const send = (x, priority = 0, timeoutMs = 0) =>
    world.send("m", { x }, { parameters: { priority: BigInt(priority), timeout: BigInt(timeoutMs * 1000) } });
  const ran = () => {
    world.drain();
    return world.started.map(({ inputs }) => inputs.map(({ x }) => x).join());
  };
  return { world, model, send, ran, clock: world.clock };
}

/** With request 0 running, so that the rest wait. */
async function startBusy(batching, options) {
  const rig = await start(batching, options);
  rig.send(0);
  rig.world.turn();
  return rig;
}

describe("priorities", () => {
  const LEVELS = "priority_levels: 3 default_priority_level: 2";

  test("are strict, and 0 or a level that does not exist means the default", async () => {
    const { send, ran } = await startBusy(LEVELS);
    for (const [x, priority] of [3, 0, 1, 9, 2, 1].entries()) send(x + 1, priority);
    expect(ran()).toEqual(["0", "3", "6", "2", "4", "5", "1"]);
  });

  test("share a batch, whose delay counts from its oldest request", async () => {
    const { send, ran, clock, world } = await start(`${LEVELS} max_queue_delay_microseconds: 10000`, {
      rest: "max_batch_size: 4",
    });
    send(1, 3);
    world.turn();
    clock.advanceTo(6);
    send(2, 1);
    expect(world.turn()).toEqual([]);
    clock.advanceTo(10);
    expect(world.running).toHaveLength(1);
    expect(ran()).toEqual(["2,1"]);
  });

  test("each have their own bound and policy", async () => {
    const { send, clock, model } = await startBusy(`${LEVELS} default_queue_policy { max_queue_size: 1 }
      priority_queue_policy { key: 3 value { max_queue_size: 2 default_timeout_microseconds: 5000 } }`);
    const clients = [send(1, 1), send(2, 2), send(3, 3), send(4, 3)];
    expect(() => send(5, 1)).toThrow("Exceeds maximum queue size of 1");
    expect(() => send(5, 3)).toThrow("Exceeds maximum queue size of 2");
    clock.advanceTo(5);
    expect(clients.map(({ heard }) => heard)).toEqual([[], [], [EXPIRED], [EXPIRED]]);
    expect(model.stats).toMatchObject({ pending: 2, failures: { REJECTED: 4 } });
  });
});

test("a fault in a scheduler reaches the sender as it is, and counts as a rejection", async () => {
  const { send, model, ran } = await start("");
  const fault = new TypeError("a bug");
  vi.spyOn(Batcher.prototype, "enqueue").mockImplementationOnce(() => {
    throw fault;
  });
  onTestFinished(() => vi.restoreAllMocks());
  expect(() => send(1)).toThrow(fault);
  expect(model.stats).toMatchObject({ pending: 0, failures: { REJECTED: 1 } });
  send(2);
  expect(ran()).toEqual(["2"]);
});

describe("a timeout", () => {
  const policy = (text) => `default_queue_policy { ${text} }`;

  test("fires on time while the model is busy, and only for requests that are still queued", async () => {
    const { send, clock, world, ran } = await startBusy(policy("default_timeout_microseconds: 2500"));
    clock.advanceTo(1);
    const client = send(1);
    clock.advanceTo(3.49);
    expect(client.heard).toEqual([]);
    clock.advanceTo(3.5);
    expect([client.heard, ran(), world.leftovers()]).toEqual([[EXPIRED], ["0"], NOTHING]);
  });

  test("holds even if the instance comes free before the alarm has rung", async () => {
    const { send, clock, ran } = await startBusy(policy("default_timeout_microseconds: 1000"));
    const client = send(1);
    clock.time = 2;
    expect([ran(), client.heard]).toEqual([["0"], [EXPIRED]]);
  });

  test.for([
    ["default_timeout_microseconds: 10000", 4, 10],
    ["default_timeout_microseconds: 10000 allow_timeout_override: true", 4, 4],
    ["default_timeout_microseconds: 10000 allow_timeout_override: true", 40, 10],
    ["allow_timeout_override: true", 4, 4],
  ])("under %s, asked to be %d ms, is %d", async ([text, asked, actual]) => {
    const { send, clock } = await startBusy(policy(text));
    const client = send(1, 0, asked);
    clock.advanceTo(actual - 0.01);
    expect(client.heard).toEqual([]);
    clock.advanceTo(actual);
    expect(client.heard).toEqual([EXPIRED]);
  });

  test("with DELAY moves a request behind its level, ahead of lower ones, and it still counts", async () => {
    const delays = policy("timeout_action: DELAY default_timeout_microseconds: 5000 max_queue_size: 2");
    const { send, clock, ran } = await startBusy(`priority_levels: 2 default_priority_level: 1 ${delays}`);
    send(1);
    clock.advanceTo(6);
    send(2, 2);
    send(3);
    expect(() => send(4)).toThrow("Exceeds maximum queue size");
    expect(ran()).toEqual(["0", "3", "1", "2"]);
  });
});

describe("the default bound", () => {
  test("lets a burst in, and refuses once a long queue is also a slow one", async () => {
    const { send, clock, world } = await startBusy("");
    for (let x = 0; x < 1030; x++) send(x);
    clock.advanceTo(250);
    expect(() => send(1)).toThrow(/^Exceeds maximum queue size: the model is overloaded, with 1030 /);
    for (let x = 0; x < 7; x++) world.running[0].finish();
    send(1);
    expect(() => send(1)).toThrow("overloaded");
  });

  test("does not hold a flood of low priority against a high one", async () => {
    const { send, clock } = await startBusy("priority_levels: 2 default_priority_level: 2");
    for (let x = 0; x < 1024; x++) send(x);
    clock.advanceTo(250);
    expect(() => send(1)).toThrow("overloaded");
    expect(() => send(1, 1)).not.toThrow();
  });

  test.for([
    ["", { maxQueueSize: 2000 }],
    ["default_queue_policy { max_queue_size: 2000 }", { maxQueueSize: 5 }],
  ])("gives way to the user's: %s %j", async ([batching, options]) => {
    const { send, clock } = await startBusy(batching, options);
    for (; clock.time < 2000; clock.time++) send(1);
    expect(() => send(1)).toThrow("Exceeds maximum queue size of 2000 requests");
  });
});

describe("preserve_ordering", () => {
  const rest = "max_batch_size: 1 instance_group { count: 3 }";

  test("holds a quick answer until those before it have left", async () => {
    const { send, world } = await start("preserve_ordering: true", { rest });
    const clients = [send(1), send(2), send(3)];
    world.turn();
    const [first, second, third] = world.running;
    third.finish();
    second.release();
    second.tasks[0].fail(new NesoError("internal", "broken"), true);
    expect(world.endings).toEqual([]);
    first.finish();
    expect(world.endings).toEqual(clients);
    expect([clients.map(({ heard }) => heard), world.leftovers()]).toEqual([
      [[{ y: 1 }], ["internal: broken"], [{ y: 3 }]],
      NOTHING,
    ]);
  });

  test("holds a stream back, and lets it go on when the one before it is cancelled", async () => {
    const { send, world } = await start("preserve_ordering: true", { rest: `${rest} ${DECOUPLED}` });
    const [first, second] = [send(1), send(2)];
    world.turn();
    const stream = world.running[1];
    let [sent, resumed] = [1, 0];
    stream.tasks[0].listener = { resumed: () => resumed++ };
    while (stream.respond({ y: sent })) sent++;
    expect([sent, second.heard]).toEqual([256, []]);
    first.call.cancel();
    expect([second.heard.length, second.heard.at(-1), resumed]).toEqual([256, { y: 256 }, 1]);
  });
});

describe("instances", () => {
  const groups = (text) => parseConfig("m", `${ports("x", "y")} instance_group { ${text} }`).instance_group;

  test("that are added take waiting work, and those that are removed finish theirs first", async () => {
    const { send, world, model } = await startBusy("");
    const clients = [send(1), send(2), send(3)];
    await model.setInstanceGroups(groups('name: "m" count: 3'));
    expect([world.turn(), model.slots]).toEqual([["m", "m", "m"], 3]);

    await model.setInstanceGroups(groups('name: "m" count: 1'));
    world.running[2].finish();
    await new Promise(setImmediate);
    expect([world.turn(), world.closed]).toEqual([["m", "m"], ["m_2"]]);
    world.drain();
    expect(world.started.map(({ instance }) => instance)).toEqual(["m_0", "m_1", "m_2", "m_0"]);
    expect(clients.map(({ heard }) => heard)).toEqual([[{ y: 1 }], [{ y: 2 }], [{ y: 3 }]]);
  });

  test("that are removed see their rescheduled requests through", async () => {
    const { world, model } = await startBusy("");
    await model.setInstanceGroups(groups('name: "other" count: 1'));
    world.running[0].tasks[0].reschedule();
    world.running[0].release();
    await new Promise(setImmediate);
    expect([world.batchOf("m").instance, world.closed]).toEqual(["m_0", []]);
    world.drain();
    await new Promise(setImmediate);
    expect(world.closed).toEqual(["m_0"]);
  });
});

test("under any policy and order of events, each request ends once, rightly and on time", async () => {
  const settings = fc.record({
    max: fc.integer({ min: 1, max: 4 }),
    count: fc.integer({ min: 1, max: 3 }),
    mode: fc.constantFrom("REJECT", "DELAY", "ordered"),
  });
  const event = fc.oneof(
    { weight: 5, arbitrary: fc.record({ priority: fc.nat(4), timeout: fc.nat(6) }) },
    { weight: 2, arbitrary: fc.record({ finish: fc.nat() }) },
    { weight: 1, arbitrary: fc.record({ cancel: fc.nat() }) },
    { weight: 2, arbitrary: fc.record({ wait: fc.nat(3) }) },
  );
  const check = async ({ max, count, mode }, events) => {
    const { send, world, clock } = await start(
      `${mode === "ordered" ? "preserve_ordering: true" : "priority_levels: 3 default_priority_level: 2"}
       default_queue_policy { timeout_action: ${mode === "DELAY" ? mode : "REJECT"} allow_timeout_override: true }`,
      { rest: `max_batch_size: ${max} instance_group { count: ${count} }` },
    );
    const clients = [];
    for (const { priority, timeout, finish, cancel, wait } of events) {
      if (priority !== undefined) {
        const x = clients.length;
        clients.push(
          Object.assign(send(x, priority, timeout), { x, deadline: clock.time + (timeout || Infinity) }),
        );
      } else if (cancel !== undefined) clients[cancel % clients.length]?.call.cancel();
      else if (finish !== undefined) world.running[finish % world.turn().length]?.finish();
      else clock.advanceTo(clock.time + wait);
      for (const { call, heard, deadline } of clients) {
        if (deadline > clock.time || mode === "DELAY") expect(heard).not.toContain(EXPIRED);
        else expect(call.isQueued).toBe(false);
      }
    }
    world.drain();
    for (const { heard, x } of clients) {
      expect([[{ y: x }], [EXPIRED], ["cancelled: the request was cancelled"]]).toContainEqual(heard);
    }
    expect(world.started.filter(({ tasks }) => tasks.length > max)).toEqual([]);
    const answered = world.endings.filter(({ heard }) => heard[0].y !== undefined).map(({ x }) => x);
    if (mode === "ordered") expect(answered).toEqual(answered.toSorted((a, b) => a - b));
    expect(world.leftovers()).toEqual(NOTHING);
  };
  await fc.assert(fc.asyncProperty(settings, fc.array(event, { maxLength: 60, size: "max" }), check), {
    seed: 20_260_131,
    numRuns: 200,
  });
});

test("deadlines that are set, moved and deleted in any order each expire at their time", () => {
  const change = fc.tuple(fc.nat(20), fc.option(fc.integer({ min: 1, max: 50 })));
  const check = (changes) => {
    const clock = new FakeClock();
    const [expired, wanted] = [new Map(), new Map()];
    const deadlines = new Deadlines(clock, (item) => expired.set(item, clock.time));
    for (const [item, deadline] of changes) {
      for (const target of [deadlines, wanted])
        deadline === null ? target.delete(item) : target.set(item, deadline);
    }
    clock.advanceTo(50);
    expect([expired, clock.alarms.size]).toEqual([wanted, 0]);
  };
  fc.assert(fc.property(fc.array(change, { maxLength: 80, size: "max" }), check), { seed: 20_260_131 });
});

describe("with 64 requests at a time", () => {
  async function sizesAfterLearning(batching, batchMs) {
    const { send, world } = await start(batching, { rest: "max_batch_size: 64", batchMs });
    for (let round = 0; round < 20; round++) {
      world.started.length = 0;
      for (let x = 0; x < 64; x++) send(x);
      world.drain();
    }
    return world.started.map(({ tasks }) => tasks.length);
  }

  test("a quick model takes half, so that it computes while the other half is in the sockets", async () => {
    expect(await sizesAfterLearning("", 1)).toEqual([32, 32]);
  });

  test.for([
    ["", 5],
    ["preferred_batch_size: 64", 1],
    ["max_queue_delay_microseconds: 100", 1],
  ])("a model with the settings '%s' and batches of %d ms takes them all", async ([batching, batchMs]) => {
    expect(await sizesAfterLearning(batching, batchMs)).toEqual([64]);
  });
});
