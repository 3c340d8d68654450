import { describe, expect, test } from "vitest";
import { MAX_QUEUED_REQUESTS } from "../../src/scheduling/queue-bound.js";
import { createRig } from "./rig.js";

describe("forming batches", () => {
  test("requests of one turn share a batch, with no delay configured", () => {
    const { add, clock, ran, finish, observed } = createRig();
    const [first] = [add(1), add(2), add(3)];
    clock.endCallback();
    expect(ran()).toEqual([]);
    clock.endTurn();
    expect(ran()).toEqual([[0, 1, 2]]);
    finish();
    expect(observed).toEqual([6]);
    expect(first.events).toEqual(["started at 0", "executed"]);
  });

  test("a batch grows while the instance is busy, and starts as soon as it is free", () => {
    const { add, clock, ran, finish } = createRig();
    for (let turn = 0; turn < 4; turn++) {
      add();
      clock.endTurn();
    }
    expect(ran()).toEqual([[0]]);
    finish();
    expect(ran()).toEqual([[0], [1, 2, 3]]);
  });

  test("every free instance pulls one, and whichever finishes pulls the next", () => {
    const { add, clock, ran, finish, batches } = createRig({ instances: 3, max: 2 });
    for (let i = 0; i < 8; i++) add();
    clock.endTurn();
    expect(new Set(batches.map(({ instance }) => instance)).size).toBe(3);
    expect(batches).toHaveLength(3);
    finish(1);
    expect(ran()[3]).toEqual([6, 7]);
    expect(batches[3].instance).toBe(batches[1].instance);
  });

  test("without batching, requests run one by one in order of arrival", () => {
    const { add, clock, ran } = createRig({ max: 0, inlineMs: 0 });
    for (const key of ["a", "b", "a"]) add(1, key);
    clock.endTurn();
    expect(ran()).toEqual([[0], [1], [2]]);
  });
});

describe("a delay of 50 microseconds", () => {
  const delay = 0.05;

  test("is kept exactly, and later arrivals do not extend it", () => {
    const { add, clock, batches, ran } = createRig({ delay });
    add();
    clock.endTurn();
    clock.advanceTo(0.04);
    add();
    clock.endTurn();
    clock.advanceTo(1);
    expect(ran()).toEqual([[0, 1]]);
    expect(batches[0].at).toBe(delay);
  });

  test("ends when the batch fills, and leaves no alarm behind", () => {
    const { add, clock, ran } = createRig({ delay, max: 2 });
    add();
    clock.endTurn();
    add();
    clock.endTurn();
    expect(ran()).toEqual([[0, 1]]);
    expect(clock.alarms.size).toBe(0);
  });

  test("includes the time spent waiting for an instance", () => {
    const { add, clock, finish, ran } = createRig({ delay });
    add(8);
    add(1);
    clock.endTurn();
    clock.advanceTo(1);
    finish();
    expect(ran()).toEqual([[0], [1]]);
  });

  test("is dropped by a flush, for later requests too", () => {
    const { add, clock, batcher, ran } = createRig({ delay, instances: 2 });
    add();
    clock.endTurn();
    batcher.flush();
    expect(ran()).toEqual([[0]]);
    add();
    clock.endTurn();
    expect(ran()).toEqual([[0], [1]]);
    expect(clock.alarms.size).toBe(0);
  });
});

describe("withdrawing", () => {
  test("takes back a waiting request once, and never a running one", () => {
    const { add, clock, batcher, finish, ran } = createRig({ max: 1 });
    const [running, waiting] = [add(), add(), add()];
    clock.endTurn();
    expect([running, waiting, waiting].map((job) => batcher.withdraw(job))).toEqual([false, true, false]);
    finish();
    expect(ran()).toEqual([[0], [2]]);
    expect(waiting.events).toEqual([]);
  });

  test("the last request clears the alarm", () => {
    const { add, clock, batcher } = createRig({ delay: 10 });
    const job = add();
    clock.endTurn();
    expect(clock.alarms.size).toBe(1);
    batcher.withdraw(job);
    expect(clock.alarms.size).toBe(0);
  });

  test("the oldest request leaves the next its own delay", () => {
    const { add, clock, batcher, batches } = createRig({ delay: 10 });
    const oldest = add();
    clock.advanceTo(4);
    add();
    clock.endTurn();
    batcher.withdraw(oldest);
    clock.advanceTo(100);
    expect(batches.map(({ at }) => at)).toEqual([14]);
  });

  test("sends the rest at once if they now have a preferred size", () => {
    const { add, clock, batcher, ran } = createRig({ delay: 10, preferred: [2, 8] });
    const [oldest] = [add(1), add(2)];
    clock.endTurn();
    batcher.withdraw(oldest);
    clock.endTurn();
    expect(ran()).toEqual([[1]]);
  });
});

describe("runs on the event loop", () => {
  test("yield to the sockets before a long queue is done", () => {
    const { add, clock, batches } = createRig({ max: 1, inlineMs: 1 });
    for (let i = 0; i < 100; i++) add();
    clock.endTurn();
    expect(batches.length).toBeLessThan(10);
    for (let turn = 0; turn < 100; turn++) clock.endTurn();
    expect(batches).toHaveLength(100);
  });

  test("skip the wait for other sockets while quick requests come alone, but not once they crowd", () => {
    const { add, clock, ran } = createRig({ inlineMs: 0.001 });
    for (const crowd of [1, 3, 3]) {
      for (let i = 0; i < crowd; i++) {
        add();
        clock.endCallback();
      }
      clock.endTurn();
    }
    expect(ran()).toEqual([[0], [1], [2, 3], [4, 5, 6]]);
  });

  test.each([16, 25, 33, 100])("after %i lone requests, at most 17 of a crowd run alone", (lone) => {
    const { add, clock, ran } = createRig({ inlineMs: 0.001 });
    let turnsAwaited = 0;
    const afterIo = clock.afterIo.bind(clock);
    clock.afterIo = (callback) => afterIo(callback, turnsAwaited++);
    for (let i = 0; i < lone; i++) {
      add();
      clock.endTurn();
      expect(ran()).toHaveLength(i + 1);
    }
    expect(turnsAwaited).toBe(16 + Math.floor((lone - 16) / 17));

    for (let i = 0; i < 24; i++) {
      add();
      clock.endCallback();
    }
    clock.endTurn();
    expect(ran().flat()).toHaveLength(lone + 24);
    expect(ran().filter((batch) => batch.length === 1).length - lone).toBeLessThanOrEqual(17);
  });
});

test("a full queue refuses more, recovers, and drains without deep recursion", () => {
  const { add, clock, batcher, batches } = createRig({ max: 1, inlineMs: 0 });
  const jobs = Array.from({ length: MAX_QUEUED_REQUESTS }, () => add());
  expect(add).toThrow(
    expect.objectContaining({
      code: "unavailable",
      message: expect.stringMatching(/^Exceeds maximum queue size/),
    }),
  );
  batcher.withdraw(jobs[7]);
  add();
  clock.endTurn();
  expect(batches.length).toBe(MAX_QUEUED_REQUESTS);
});

test("a rescheduled request goes back to its own instance, behind those that came meanwhile", () => {
  const { add, clock, ran, finish, batches } = createRig({ instances: 2, max: 1 });
  const [again] = [add(), add(), add()];
  again.reschedules = 1;
  clock.endTurn();
  finish(0);
  finish(0);
  expect(ran()).toEqual([[0], [1], [2]]);
  finish(0);
  expect(ran()[3]).toEqual([0]);
  expect(batches[3].instance).toBe(batches[0].instance);
});
