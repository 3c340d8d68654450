import { describe, expect, test } from "vitest";
import { NesoError } from "../../src/core/error.js";
import { Owner } from "../../src/core/owner.js";
import { CROWDED_REQUESTS, CROWDED_WAIT_MS } from "../../src/scheduling/queue-bound.js";
import { BOTH, corrid, createRig, END, FLAGS, flag, int32, read, refuse, START, state } from "./rig.js";

const DECOUPLED = "model_transaction_policy { decoupled: true }";
const NO_START = "must specify the START flag on the first request";
const flagsOf = ({ tasks }) =>
  tasks.map((task) => ["START", "END", "READY"].map((n) => read(task, n)).join(""));

describe("admission", () => {
  test("needs one row, an id and START", async () => {
    const { send } = await createRig();
    expect(() => send(1, [1, 2], { ...START, shape: [2, 1] })).toThrow("must specify batch-size 1");
    expect(() => send(0, 1, START)).toThrow("must specify a non-zero or non-empty correlation ID");
    expect(() => send("", 1, START)).toThrow("must specify a non-zero or non-empty correlation ID");
    expect(() => send("a".repeat(257), 1, START)).toThrow("257 characters, and the most is 256");
    expect(() => send(5, 1)).toThrow(`inference request for sequence 5 to model 'a' ${NO_START}`);
    send(5, 1, START);
    expect(() => send("5", 1)).toThrow(NO_START);
    send(5, 1, END);
    expect(() => send(5, 1)).toThrow(NO_START);
  });

  test("needs an id that suits the CORRID control", async () => {
    const text = await createRig(corrid("STRING"));
    expect(() => text.send(7, 1, START)).toThrow("its CORRID control needs a string");
    const { send, turn, running } = await createRig(corrid("INT32"));
    expect(() => send("7", 1, START)).toThrow("its CORRID control needs an integer");
    send(2 ** 32 + 7, 1, START);
    expect(() => send(7, 1, START)).toThrow("in its 32-bit CORRID control equals one in use");
    expect(() => send(7, 1)).toThrow(NO_START);
    turn();
    expect(read(running[0].tasks[0], "CORRID")).toEqual([7]);
  });

  test("refuses new sequences first, then the backlog, and never a slot's next request", async () => {
    const { send, turn, drain } = await createRig(state(), { maxQueueSize: 3 });
    send(1, 1, START);
    send(2, 1, START);
    turn();
    for (const options of [START, {}, {}]) send(3, 1, options);
    expect(() => send(4, 1, START)).toThrow("Exceeds maximum queue size of 3");
    expect(() => send(3, 1)).toThrow("Exceeds maximum queue size of 3");
    for (let i = 0; i < 3; i++) send(1, 1);
    expect(() => send(1, 100, END)).toThrow("Exceeds maximum queue size of 3");
    send(2, 1);
    drain();
    const last = send(1, 1, END);
    drain();
    expect(last.heard).toEqual([5]);
  });

  test("by default refuses a new sequence once the backlog is long and slow", async () => {
    const { send, wait } = await createRig("", { max: 1 });
    for (let id = 1; id <= CROWDED_REQUESTS + 1; id++) send(id, 1, START);
    wait(CROWDED_WAIT_MS);
    expect(() => send("late", 1, START)).toThrow("the model is overloaded");
    expect([send(1, 1).heard, send(2, 1).heard]).toEqual([[], []]);
  });
});

describe("the direct strategy", () => {
  test("spreads sequences over instances, and keeps each in its row", async () => {
    const { send, turn, drain, finish, running } = await createRig(`${FLAGS} ${corrid("UINT64")}`, {
      max: 3,
      instances: 2,
    });
    for (const id of [1, 2, 3, 4, 5]) send(id, id, START);
    expect(turn()).toEqual(["1 3 5", "2 4"]);
    expect(flagsOf(running[1])).toEqual(["101", "101"]);
    drain();
    send(3, 30, END);
    expect(turn()).toEqual(["- 3"]);
    expect(flagsOf(running[0])).toEqual(["000", "011"]);
    expect(running[0].tasks.map((task) => read(task, "CORRID"))).toEqual([[0n], [3n]]);
    finish();
    send(6, 6, START);
    send(5, 5);
    expect(turn()).toEqual(["- 6 5"]);
  });

  test("gives other shapes a turn each", async () => {
    const { send, turn, finish } = await createRig();
    for (const options of [START, {}, {}]) send(1, 1, options);
    send(2, [1, 2], START);
    expect([turn(), finish(), finish()]).toEqual([["1"], ["- 2"], ["1"]]);
  });

  test("makes no filler for a model with implicit state and no READY", async () => {
    const { send, turn, drain } = await createRig(state());
    send(1, 1, START);
    send(2, 1, START);
    drain();
    send(2, 1);
    expect(turn()).toEqual(["2"]);
  });

  test("waits for the utilisation or the delay, if it has both", async () => {
    const direct = (text) => createRig(`direct { ${text} }`, { max: 5 });
    const both = await direct("max_queue_delay_microseconds: 2000 minimum_slot_utilization: 0.8");
    for (const id of [1, 2, 3]) both.send(id, 1, START);
    expect(both.wait(1)).toEqual([]);
    both.send(4, 1, START);
    expect(both.turn()).toEqual(["1 2 3 4"]);
    both.finish();
    both.send(1, 1);
    expect([both.wait(1.5), both.wait(0.5)]).toEqual([[], ["1"]]);

    for (const text of ["max_queue_delay_microseconds: 2000", "minimum_slot_utilization: 1"]) {
      const { send, turn } = await direct(text);
      send(1, 1, START);
      expect(turn()).toEqual(["1"]);
    }
  });

  test("gives controls the config's types and values, with no batch dimension if there is none", async () => {
    const controls = [
      flag("START", "fp32_false_true: [-1, 0.5]"),
      flag("END", "bool_false_true: [true, false]"),
    ];
    const { send, turn, running } = await createRig(`${controls.join(" ")} ${corrid("STRING")}`, { max: 0 });
    send("é", 1, START);
    turn();
    const [task] = running[0].tasks;
    expect(task.inputs.map(({ shape }) => shape)).toEqual([[1], [1], [1], [1]]);
    expect([read(task, "START"), read(task, "END")]).toEqual([[0.5], [1]]);
    expect(Buffer.from(read(task, "CORRID")[0]).toString()).toBe("é");
  });
});

describe("the oldest strategy", () => {
  test("batches one request of each candidate, longest ready first", async () => {
    const { send, turn, finish } = await createRig("oldest { max_candidate_sequences: 3 }");
    for (const id of [1, 2, 3, 4]) for (const options of [START, END]) send(id, 1, options);
    expect([turn(), finish(), finish(), finish(), finish()]).toEqual([
      ["1 2"],
      ["3 1"],
      ["2 3"],
      ["4"],
      ["4"],
    ]);
  });

  test("waits for a fuller batch only while one could form", async () => {
    const oldest = "oldest { max_candidate_sequences: 2 max_queue_delay_microseconds: 1000 }";
    const { send, turn, wait, finish, scheduler } = await createRig(oldest, { max: 4 });
    send(1, 1, START);
    expect([wait(0.5), wait(0.5), finish()]).toEqual([[], ["1"], []]);
    send(1, 1);
    send(2, 1, START);
    expect([turn(), finish()]).toEqual([["1 2"], []]);
    send(1, 1);
    scheduler.flush();
    expect(turn()).toEqual(["1"]);
  });
});

describe("the backlog", () => {
  test("hands slots on in order, and a reused id waits its turn", async () => {
    const { send, turn, finish } = await createRig("", { max: 1 });
    for (const id of [1, 1, 2, 3]) send(id, 1, BOTH);
    expect([turn(), finish(), finish(), finish()]).toEqual([["1"], ["2"], ["3"], ["1"]]);
  });

  test("fails a whole sequence at its earliest timeout, which counts nowhere else", async () => {
    const { send, wait, drain } = await createRig("", { max: 1 });
    const seated = [send(1, 1, START), send(1, 2, { ...END, timeoutMs: 1 })];
    const late = [send(2, 1, { ...START, timeoutMs: 9 }), send(2, 1, { timeoutMs: 5 }), send(2, 1)];
    const patient = send(3, 3, { ...START, timeoutMs: 6 });
    wait(4);
    expect(late[0].heard).toEqual([]);
    wait(1);
    for (const { heard } of late) {
      expect(heard.join()).toMatch("unavailable: timeout of the corresponding sequence has been expired");
    }
    expect(() => send(2, 1)).toThrow("ended because it timed out");
    drain();
    wait(5);
    expect([...seated, patient, send(3, 1)].map(({ heard }) => heard)).toEqual([[1], [2], [3], []]);
  });
});

describe("the end of a sequence", () => {
  test("comes once it has had nothing to do for the idle time", async () => {
    const { send, wait, finish, model } = await createRig("max_sequence_idle_microseconds: 10000", {
      max: 1,
    });
    send(1, 1, START);
    send(2, 1, START);
    wait(50);
    finish();
    wait(9);
    send(1, 1);
    expect([wait(50), finish(), wait(9), wait(1)]).toEqual([["1"], [], [], ["2"]]);
    expect([model.sequences.has(1n), model.sequences.has(2n)]).toEqual([false, true]);
    expect(() => send(1, 1)).toThrow(/START flag.*idle for 10 ms/);
  });

  test("comes with START on its id, which keeps the slot and resets the state", async () => {
    const { send, drain, logged } = await createRig(state(), { max: 1 });
    const sent = [send(1, 1, START), send(2, 9, START), send(1, 2), send(1, 10, START), send(1, 20)];
    drain();
    expect(sent.map(({ heard }) => heard)).toEqual([[1], [], [3], [10], [30]]);
    expect(logged.warn).toEqual(["sequence 1 of model 'a' was started again before its end"]);
  });

  test.for([0, 2])("comes with the cancellation of request %i, once the model has let go", async (index) => {
    const { send, turn, finish, drain } = await createRig(state(), { max: 1 });
    const sent = [send(1, 1, START), send(1, 1), send(1, 1)];
    const next = send(2, 7, START);
    turn();
    sent[index].cancel();
    expect(sent.slice(1).map(({ heard }) => heard.join().split(":")[0])).toEqual(["cancelled", "cancelled"]);
    expect(() => send(1, 1)).toThrow("ended because one of its requests was cancelled");
    expect([turn(), finish()]).toEqual([["1"], ["2"]]);
    drain();
    expect(next.heard).toEqual([7]);
  });

  test("is awaited by a model that stops, and hurried once it is abandoned", async () => {
    const { send, drain, model, clock } = await createRig();
    send(1, 1, START);
    send(2, 1, START);
    drain();
    model.sequences.refuseNew(new NesoError("unavailable", "stopping"));
    expect(() => send(3, 1, START)).toThrow("stopping");
    const last = send(1, 5);
    const ended = model.sequences.ended();
    model.sequences.abandon();
    expect([model.sequences.has(1n), model.sequences.has(2n)]).toEqual([true, false]);
    drain();
    await ended;
    expect([last.heard, clock.alarms.size]).toEqual([[5], 0]);
  });
});

describe("implicit state", () => {
  test("starts from a file, may change its shape, and is never shown", async () => {
    const initial = 'initial_state { data_type: TYPE_INT32 dims: 2 data_file: "s" }';
    const files = { "initial_state/s": int32("", [7, 8]).bytes };
    const { send, turn, finish, running } = await createRig(state(initial, "[-1]"), { files });
    const first = send(1, 1, START);
    send(1, 1);
    turn();
    send(2, 1, START);
    const grow = (task) => task.respond([int32("S_OUT", [...read(task, "S_IN"), 9]), int32("Y", [0])], true);
    const seen = () => read(running[0].tasks[0], "S_IN");
    expect([finish(grow), seen(), finish(grow), seen()]).toEqual([["2"], [7, 8], ["1"], [7, 8, 9]]);
    expect(first.heard).toEqual([0]);
  });

  test("is untouched by a request that fails, leaves it out or gets it wrong", async () => {
    const { send, turn, finish, drain } = await createRig(state());
    const sent = [send(1, 1, START), send(1, 10), send(1, 20), send(1, 30), send(1, 2)];
    turn();
    finish();
    finish(refuse);
    finish((task) => task.respond([int32("Y", [0])], true));
    finish((task) => task.respond([int32("Y", [0]), int32("S_OUT", [5, 5])], true));
    drain();
    expect(sent[3].heard[0]).toMatch("the state 'S_OUT' as INT32 [1,2], but its config says INT32 [1,1]");
    expect(sent[4].heard).toEqual([3]);
  });

  test("does not hold on to the batch's memory", async () => {
    const { send, turn, finish, drain } = await createRig(state());
    send(1, 1, START);
    turn();
    const output = int32("S_OUT", [40]);
    const owner = new Owner(() => output.bytes.fill(0xdb));
    finish((task) => task.respond([int32("Y", [0]), { ...output, owner }], true));
    owner.release();
    const next = send(1, 2);
    drain();
    expect([output.bytes[0], next.heard]).toEqual([0xdb, [42]]);
  });
});

test("START is shown again if the first request fails", async () => {
  const { send, turn, finish, running } = await createRig(FLAGS);
  for (const options of [START, {}, {}, {}]) send(1, 1, options);
  turn();
  const next = (answer) => finish(answer) && flagsOf(running[0])[0];
  expect([next(refuse), next(), next(refuse)]).toEqual(["101", "001", "001"]);
});

describe("instances", () => {
  test("that retire finish their sequences, and take no others", async () => {
    const { send, turn, drain, scheduler, runners, running, addRunner } = await createRig();
    send(1, 1, START);
    drain();
    const retired = scheduler.retire(runners[0]);
    send(2, 1, START);
    send(1, 1, END);
    expect(turn()).toEqual(["1"]);
    addRunner();
    expect([turn(), running.map(({ instance }) => instance)]).toEqual([
      ["1", "2"],
      [0, 1],
    ]);
    drain();
    await retired;
  });

  test("wait for the rate limiter, and are asked only with a batch ready", async () => {
    const { send, turn, scheduler, runners, running } = await createRig();
    const asked = [];
    runners[0].claim = () => asked.push(true) > 1;
    turn();
    send(1, 1, START);
    expect([turn(), asked.length]).toEqual([[], 1]);
    scheduler.wake();
    expect(running).toHaveLength(1);
  });

  test("that restart end the sequences whose state they held", async () => {
    const { send, drain, runners } = await createRig();
    send(1, 1, START);
    send(2, 1, START);
    drain();
    runners[0].restarts++;
    const [lost, again] = [send(1, 1), send(2, 4, START)];
    drain();
    expect(lost.heard[0]).toMatch(
      /^unavailable: sequence 1 of model 'a' has ended because its instance was re/,
    );
    expect(() => send(1, 1)).toThrow("its instance was restarted");
    expect(again.heard).toEqual([4]);
  });

  test("that are down give up sequences with implicit state to the others", async () => {
    const { send, drain, runners } = await createRig(state(), { instances: 2 });
    send(1, 1, START);
    drain();
    Object.assign(runners[0], { restarts: 1, available: false });
    const sent = [send(1, 2), send(2, 5, START)];
    drain();
    expect(sent.map(({ heard }) => heard)).toEqual([[3], [5]]);
  });
});

describe("a decoupled model", () => {
  test("sees a sequence's next request while it still answers the last", async () => {
    const { send, turn, finish, wait, running } = await createRig("", { more: DECOUPLED });
    const first = send(1, 1, START);
    send(1, 2);
    turn();
    const [held] = running[0].tasks;
    expect([finish(() => {}), finish()]).toEqual([["1"], []]);
    wait(5000);
    send(1, 3);
    held.respond([int32("Y", [8])], true);
    expect(first.heard).toEqual([8]);
  });

  test("with implicit state does not, and the last state that it sends counts", async () => {
    const { send, turn, finish, drain, running } = await createRig(state(), { more: DECOUPLED });
    send(1, 1, START);
    const second = send(1, 2);
    turn();
    const [held] = running[0].tasks;
    expect(finish(() => {})).toEqual([]);
    for (const value of [10, 20]) held.respond([int32("Y", [0]), int32("S_OUT", [value])], false);
    held.respond(undefined, true);
    drain();
    expect(second.heard).toEqual([22]);
  });
});

test("an iterative sequence gets an id, goes round with newcomers, and ends with its request", async () => {
  const { send, turn, running, clock } = await createRig(`iterative_sequence: true ${FLAGS}`, {
    more: DECOUPLED,
  });
  function round(...again) {
    const [{ tasks, finished }] = running.splice(0);
    for (const [row, task] of tasks.entries()) {
      task.respond([int32("Y", [row])], !again.includes(row));
      if (again.includes(row)) task.reschedule();
    }
    finished();
    return turn();
  }
  const first = send(1, 1, START);
  turn();
  const [second, third] = [send(0, 1), send(0, 1)];
  expect([round(0), flagsOf(running[0])]).toEqual([["1 2"], ["001", "101"]]);
  expect(running[0].tasks.map((task) => task.wasRescheduled)).toEqual([true, false]);
  expect([round(1), round()]).toEqual([["3 2"], []]);
  expect([first.heard, second.heard, third.heard, clock.alarms.size]).toEqual([[0, 0], [1, 1], [0], 0]);
});
