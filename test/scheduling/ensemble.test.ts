import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { NesoError } from "../../src/core/error.js";
import { createWorld, DECOUPLED, NOTHING, ports, steps } from "./world.js";

const BATCHING = "max_batch_size: 4 dynamic_batching {}";
const BAD = 13;
const refusal = new NesoError("invalid_argument", "unlucky");
const countTo = (n) => Array.from({ length: n }, (_, index) => ({ y: index + 1 }));

async function worldOf(ensembles, options) {
  const world = createWorld(options);
  await world.add("inc", `${ports("x", "y")} ${BATCHING}`, ({ x }) => (x === BAD ? refusal : { y: x + 1 }));
  await world.add("double", `${ports("x", "y")} instance_group { count: 2 }`, ({ x }) => ({ y: 2 * x }));
  await world.add("add", `${ports("a b?", "sum")} ${BATCHING}`, ({ a, b = 100 }) => ({ sum: a + b }));
  await world.add("split", ports("x", "odd even"), ({ x }) => (x % 2 ? { odd: x } : { even: x }));
  await world.add("count", `${ports("x", "y")} ${DECOUPLED}`, ({ x }) => countTo(x % 5));
  await world.add("count2", `${ports("x", "y")} ${DECOUPLED}`, ({ x }) => countTo(x % 5));
  for (const [name, text] of Object.entries(ensembles)) await world.add(name, text);
  return world;
}

/** Checks at the test's end that no tensor, byte, alarm or hold on a model is left. */
async function start(text, more = {}, options = {}) {
  const world = await worldOf({ ...more, e: text }, options);
  onTestFinished(() => {
    world.drain();
    expect(world.leftovers()).toEqual(NOTHING);
  });
  return world;
}

const DIAMOND =
  ports("in", "out left") +
  steps(["add a=left b=right -> sum=out", "inc x=in -> y=left", "double x=in -> y=right"]);
const STREAM = ports("in", "out") + steps(["count x=in -> y=n", "double x=n -> y=out"]);

function answerTo(world, values, options) {
  const client = world.send("e", values, options);
  world.drain();
  return client.heard;
}

describe("a graph", () => {
  test("runs its branches side by side, whatever the order of the list", async () => {
    const world = await start(DIAMOND);
    const client = world.send("e", { in: 5 });
    expect(world.turn()).toEqual(["inc", "double"]);
    world.batchOf("double").finish();
    expect(world.turn()).toEqual(["inc"]);
    world.drain();
    expect(client.heard).toEqual([{ out: 16, left: 6 }]);
    expect(world.models.get("e").stats).toMatchObject({ successes: 1, executions: 1 });
  });

  test("skips the steps that no requested output needs", async () => {
    const world = await start(DIAMOND);
    expect(answerTo(world, { in: 5 }, { outputs: ["left"] })).toEqual([{ left: 6 }]);
    expect(world.started.map(({ model }) => model)).toEqual(["inc"]);
  });

  test("passes the very bytes from step to step, and adds or removes a batch of one", async () => {
    const world = await start(DIAMOND);
    const client = world.send("e", { in: 5 });
    world.drain();
    const [inc, double, add] = world.started.map(({ tasks }) => tasks[0].inputs[0]);
    expect(inc.bytes).toBe(double.bytes);
    expect(add.bytes).toBe(client.response.outputs[1].bytes);
    expect([inc.shape, double.shape, client.response.outputs[0].shape]).toEqual([[1, 1], [1], [1]]);
  });

  test("frees a tensor as soon as the steps that take it have finished", async () => {
    const world = await start(
      ports("in", "c") + steps(["inc x=in -> y=a", "inc x=a -> y=b", "inc x=b -> y=c"]),
    );
    world.send("e", { in: 1 });
    for (const _ of ["a", "b"]) world.batchOf("inc").finish();
    // The request's own input, and `b`.
    expect(world.liveTensors).toBe(2);
  });

  test("batches the steps of many requests", async () => {
    const world = await start(DIAMOND);
    const clients = [1, 2, 3].map((n) => world.send("e", { in: n }, { outputs: ["left"] }));
    world.drain();
    expect(world.started.map(({ inputs }) => inputs)).toEqual([[{ x: 1 }, { x: 2 }, { x: 3 }]]);
    expect(clients.map(({ heard }) => heard[0].left)).toEqual([2, 3, 4]);
  });

  test("lets absent inputs and outputs flow on", async () => {
    const world = await start(
      ports("in extra?", "out odd more") +
        steps([
          "split x=in -> odd=odd even=even",
          "add a=in b=even -> sum=out",
          "add a=in b=extra -> sum=more",
        ]),
    );
    expect(answerTo(world, { in: 2, extra: 1 })).toEqual([{ out: 4, more: 3 }]);
    expect(answerTo(world, { in: 3 })).toEqual([{ out: 103, odd: 3, more: 103 }]);
  });

  test("may give an input back as an output, but never before the call has returned", async () => {
    const world = await start(ports("in", "in out") + steps(["inc x=in -> y=out"]));
    const client = world.send("e", { in: 4 }, { outputs: ["in"] });
    expect(client.heard).toEqual([]);
    world.turn();
    expect(client.heard).toEqual([{ in: 4 }]);
  });

  test("nests", async () => {
    const outer = ports("in", "out") + steps(["inner in=in -> out=a", "inner in=a -> left=out"]);
    expect(answerTo(await start(outer, { inner: DIAMOND }), { in: 5 })).toEqual([{ out: 17 }]);
  });

  test("hands its id, parameters and controls to each step, and a step may change the sequence", async () => {
    const world = await start(
      ports("in", "c") + steps(["inc x=in -> y=a", "double x=a -> y=b", "inc x=b -> y=c"]),
    );
    world.send("e", { in: 1 }, { parameters: { mood: "good", priority: 2n, sequence_id: 7n } });
    const first = world.batchOf("inc");
    first.release();
    first.respond({ y: 1 }, true, { sequence_id: 8n, other: true });
    world.drain();
    const seen = world.started.map(({ tasks: [{ id, parameters, controls }] }) => ({
      id,
      ...Object.fromEntries([...parameters, ...controls]),
    }));
    expect(seen).toEqual(
      [7n, 8n, 8n].map((id) => ({ id: "id", mood: "good", priority: 2n, sequence_id: id })),
    );
  });
});

describe("failure", () => {
  test("keeps its code, starts no more steps, and waits for those that run", async () => {
    const world = await start(DIAMOND);
    const client = world.send("e", { in: BAD });
    world.batchOf("inc").finish();
    expect([client.heard, world.batchOf("double").tasks[0].cancelled]).toEqual([[], false]);
    world.drain();
    expect(client.heard).toEqual(["invalid_argument: in ensemble 'e', unlucky"]);
    expect(world.started).toHaveLength(2);
    expect(world.models.get("e").stats.failures).toMatchObject({ OTHER: 1, BACKEND: 0 });
  });

  test("of an absent tensor that a step needs names that step's model", async () => {
    const world = await start(ports("in", "out") + steps(["split x=in -> odd=odd", "inc x=odd -> y=out"]));
    expect(answerTo(world, { in: 2 })).toEqual([
      expect.stringMatching(/^invalid_argument: in ensemble 'e', .*'inc'/),
    ]);
  });

  test("to get into the first queue is immediate", async () => {
    const world = await start(ports("in", "out") + steps(["inc x=in -> y=out"]), {}, { maxQueueSize: 1 });
    world.send("inc", { x: 1 });
    expect(() => world.send("e", { in: 1 })).toThrow("in ensemble 'e', Exceeds maximum queue size");
  });

  test("is not caused by a step's model going while a request is on its way", async () => {
    const world = await start(DIAMOND);
    const client = world.send("e", { in: 5 });
    const unloaded = world.models.get("add").unload();
    world.models.delete("add");
    expect(() => world.send("e", { in: 5 })).toThrow("in ensemble 'e', 'add' is not found");
    await new Promise(setImmediate);
    expect(world.closed).toEqual([]);
    world.drain();
    await unloaded;
    expect([client.heard, world.closed]).toEqual([[{ out: 16, left: 6 }], ["add"]]);
  });

  test("ends a call from a model that the ensemble needs, where Triton would hang", async () => {
    const world = await start(ports("in", "out") + steps(["double x=in -> y=a", "inc x=a -> y=out"]));
    world.send("inc", { x: 1 });
    const client = world.send("e", { in: 1 }, { from: world.batchOf("inc") });
    world.batchOf("double").finish();
    expect(client.heard).toEqual([expect.stringContaining("could never finish")]);
  });
});

test("a cancellation reaches every step, queued or running, through nested ensembles", async () => {
  const world = await start(ports("in", "out") + steps(["inner in=in -> out=out"]), { inner: DIAMOND });
  world.send("inc", { x: 0 });
  world.turn();
  const client = world.send("e", { in: 5 });
  const running = world.batchOf("double");
  client.call.cancel();
  expect([client.heard, running.tasks[0].cancelled]).toEqual([
    ["cancelled: the request was cancelled"],
    true,
  ]);
  world.drain();
  expect(world.started.map(({ model }) => model)).toEqual(["inc", "double"]);
  expect(["e", "inner", "inc"].map((name) => world.models.get(name).stats.failures.CANCELED)).toEqual([
    1, 1, 1,
  ]);
});

test("an overloaded ensemble refuses at its door, and its steps refuse nothing that it accepted", async () => {
  const world = await start(ports("in", "out") + steps(["double x=in -> y=a", "split x=a -> even=out"]));
  const clients = Array.from({ length: 1500 }, () => world.send("e", { in: 1 }));
  world.clock.advanceTo(1000);
  expect(() => world.send("e", { in: 1 })).toThrow("overloaded");
  while (world.batchOf("double")) world.batchOf("double").finish();
  world.drain();
  expect(clients.map(({ heard }) => heard)).toEqual(clients.map(() => [{ out: 2 }]));
});

describe("a decoupled step", () => {
  test("runs the steps behind it for each response, and the answers keep their order", async () => {
    const world = await start(STREAM);
    const client = world.send("e", { in: 3 });
    world.batchOf("count").finish();
    while (world.turn().length > 0) world.running.at(-1).finish();
    expect(client.heard).toEqual([{ out: 2 }, { out: 4 }, { out: 6 }, "end"]);
    expect(answerTo(world, { in: 0 })).toEqual(["end"]);
  });

  test("shares what came from outside its stream with every response", async () => {
    const world = await start(
      ports("in", "out base") +
        steps(["count x=in -> y=n", "double x=in -> y=base", "add a=n b=base -> sum=out"]),
    );
    expect(answerTo(world, { in: 2 })).toEqual([{ out: 5, base: 4 }, { out: 6, base: 4 }, "end"]);
    expect(answerTo(world, { in: 5 })).toEqual([{ base: 10 }, "end"]);
    expect(answerTo(world, { in: 2 }, { outputs: ["base"] })).toEqual([{ base: 4 }, "end"]);
  });

  test("may feed another, or stand beside one", async () => {
    const world = await start(
      ports("in", "outer inner beside") +
        steps(["count x=in -> y=outer", "count2 x=outer -> y=inner", "count2 x=in -> y=beside"]),
    );
    expect(answerTo(world, { in: 2 }, { outputs: ["outer", "inner"] })).toEqual([
      { outer: 1, inner: 1 },
      { outer: 2, inner: 1 },
      { outer: 2, inner: 2 },
      "end",
    ]);
    expect(answerTo(world, { in: 1 }, { outputs: ["outer", "beside"] })).toEqual([
      { outer: 1 },
      { beside: 1 },
      "end",
    ]);
  });

  test("that fails still delivers what came before, and is then cancelled", async () => {
    const world = await start(STREAM);
    const client = world.send("e", { in: 0 });
    const stream = world.batchOf("count");
    stream.respond({ y: 1 });
    stream.tasks[0].fail(refusal, false);
    expect([client.heard, stream.tasks[0].cancelled]).toEqual([[], true]);
    world.drain();
    expect(client.heard).toEqual([{ out: 2 }, "invalid_argument: in ensemble 'e', unlucky", "end"]);
  });

  test("waits for a slow client", async () => {
    const world = await start(ports("in", "out") + steps(["count x=in -> y=out"]));
    const client = world.send("e", { in: 0 });
    const stream = world.batchOf("count");
    let resumed = 0;
    stream.tasks[0].listener = { resumed: () => resumed++ };
    expect(stream.respond({ y: 1 })).toBe(true);
    client.keepsUp = false;
    expect([stream.respond({ y: 2 }), resumed]).toEqual([false, 0]);
    client.call.resume();
    expect(resumed).toBe(1);
  });

  test("waits for a slow step, and max_inflight_requests bounds that step over all requests", async () => {
    const world = await start(STREAM.replace("ensemble_scheduling {", "$& max_inflight_requests: 2"));
    const [first, second] = [world.send("e", { in: 0 }), world.send("e", { in: 4 })];
    const stream = world.batchOf("count");
    let resumed = 0;
    stream.tasks[0].listener = { resumed: () => resumed++ };
    expect([stream.respond({ y: 1 }), stream.respond({ y: 2 })]).toEqual([true, false]);
    world.batchOf("double").finish();
    expect(resumed).toBe(1);
    stream.finish();
    world.batchOf("count").finish();
    expect([world.turn(), world.models.get("double").stats.pending]).toEqual([["double", "double"], 0]);
    world.drain();
    expect([first.heard.length, second.heard.length]).toEqual([3, 5]);
  });
});

test.for([
  [
    ["inc x=in -> y=mid", "inc x=mod -> y=out"],
    /:5:\d+: input 'x' of step 2 \(model 'inc'\) takes the tensor 'mod'.*did you mean 'mid'/,
  ],
  [["inc x=in -> y=outt"], /the ensemble's output 'out' takes the tensor 'out'.*did you mean 'outt'/],
  [["add aa=in -> sum=out"], /step 1 \(model 'add'\) has no input 'aa'; did you mean 'a'/],
  [["inc x=in -> out=y"], /has no output 'out'; .*swap them/],
  [["add b=in -> sum=out"], /step 1 \(model 'add'\) needs its input 'a'/],
  [
    ["inc x=in -> y=out", "double x=in -> y=out"],
    /'out' comes from both output 'y' of step 1 .* and output 'y' of step 2/,
  ],
  [
    ["inc x=in -> y=out", "double x=in -> y=spare"],
    /'spare', which is output 'y' of step 2 .* neither an output nor used/,
  ],
  [
    ["add a=in b=back -> sum=out", "inc x=out -> y=back"],
    /cycle: step 1 \(model 'add'\) needs step 2 \(model 'inc'\) needs step 1/,
  ],
  [["inc x=in -> "], /step 1 \(model 'inc'\) has no output_map/],
  [["gone x=in -> y=out"], /contains models that are not available: step 1 \(model 'gone'\)/],
  [
    ["count x=in -> y=a", "count2 x=in -> y=b", "add a=a b=b -> sum=out"],
    /step 3 .* different decoupled models, 'count' and 'count2'/,
  ],
  [[], /1 to 1024 steps, not 0/],
])("the steps %j are refused", async ([lines, message]) => {
  await expect(worldOf({ e: ports("in", "out") + steps(lines) })).rejects.toThrow(message);
});

test.for([
  [
    "TYPE_INT32",
    "TYPE_FP32",
    /'in' has an inconsistent data type: it is TYPE_FP32 as the ensemble's input 'in', but TYPE_INT32 as input 'x' of step 1/,
  ],
  ["dims: 1", "dims: 3", /'in' has an inconsistent shape: it is \[3\] .* but \[-1,1\]/],
  ["input {", "max_batch_size: 5 $&", /allows batches of 5, but step 1 \(model 'inc'\) only allows 4/],
  ["input {", 'input { name: "idle" data_type: TYPE_INT32 dims: 1 } $&', /input 'idle' is not used/],
  ["input {", "instance_group { count: 2 } $&", /an ensemble has no instance_group/],
  [/"inc" model_version: -1/, '"gone"', /no model_version means version 0; write -1/],
])("a config in which %s becomes %s is refused", async ([from, to, message]) => {
  const text = ports("in", "out") + steps(["inc x=in -> y=out"]);
  await expect(worldOf({ e: text.replace(from, to) })).rejects.toThrow(message);
});

test("under any order of events each request ends once, with its own answers, and leaves nothing", async () => {
  const ensembles = (settings) => ({
    inner: DIAMOND,
    e:
      ports("in", "out") +
      steps(
        [
          "inc x=in -> y=a",
          "count x=a -> y=n",
          "add a=n b=a -> sum=s",
          "count2 x=s -> y=m",
          "inner in=m -> out=out",
        ],
        settings,
      ),
  });
  const expected = (value) =>
    value === BAD
      ? ["invalid_argument: in ensemble 'e', unlucky"]
      : countTo((value + 1) % 5).flatMap(({ y }) =>
          countTo((y + value + 1) % 5).map(({ y: m }) => ({ out: 3 * m + 1 })),
        );
  const event = fc.oneof(
    { weight: 2, arbitrary: fc.record({ send: fc.nat(15) }) },
    { weight: 8, arbitrary: fc.record({ finish: fc.nat() }) },
    { weight: 1, arbitrary: fc.record({ cancel: fc.nat() }) },
  );
  const check = async (inflight, events) => {
    const world = await worldOf(ensembles(`max_inflight_requests: ${inflight}`));
    const clients = [];
    for (const { send, finish, cancel } of events) {
      if (send !== undefined) clients.push(Object.assign(world.send("e", { in: send }), { value: send }));
      else if (cancel !== undefined) clients[cancel % clients.length]?.call.cancel();
      else world.running[finish % world.turn().length]?.finish();
    }
    world.drain();
    for (const { heard, value } of clients) {
      expect(heard.pop()).toBe("end");
      const wasCancelled = heard.at(-1) === "cancelled: the request was cancelled" && heard.pop();
      expect(heard).toEqual(expected(value).slice(0, wasCancelled ? heard.length : undefined));
    }
    expect(world.leftovers()).toEqual(NOTHING);
  };
  await fc.assert(fc.asyncProperty(fc.nat(3), fc.array(event, { maxLength: 80, size: "max" }), check), {
    seed: 20_260_131,
    numRuns: 200,
  });
});
