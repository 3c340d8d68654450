import fc from "fast-check";
import { expect, test } from "vitest";
import { createRig } from "./rig.js";

const settings = fc.integer({ min: 1, max: 8 }).chain((max) =>
  fc.record({
    max: fc.constant(max),
    preferred: fc.uniqueArray(fc.integer({ min: 1, max }), { minLength: 1 }).map((sizes) => sizes.sort()),
    delay: fc.constantFrom(0, 0.125, 2),
    instances: fc.integer({ min: 1, max: 3 }),
  }),
);

const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ add: fc.nat(), shape: fc.constantFrom("a", "a", "a", "b", "c") }) },
  { weight: 1, arbitrary: fc.record({ withdraw: fc.nat() }) },
  { weight: 2, arbitrary: fc.record({ finish: fc.nat(), took: fc.constantFrom(0.001, 1) }) },
  { weight: 2, arbitrary: fc.record({ wait: fc.constantFrom(0, 0.0625, 1) }) },
);

/** Plays random traffic, then lets the queue drain. `settled` is called whenever the loop would sleep. */
function play(limits, steps, settled = () => {}) {
  const rig = createRig(limits);
  const { clock, running } = rig;
  const kept = [];
  const waiting = () => kept.filter((job) => job.events.length === 0);
  const wait = (ms) => {
    clock.endTurn();
    clock.advanceTo(clock.time + ms);
    settled(waiting(), rig);
  };
  for (const { add, shape, withdraw, finish, took, wait: ms } of steps) {
    if (add !== undefined) {
      kept.push(rig.add(1 + (add % limits.max), shape));
      clock.endCallback();
    } else if (withdraw !== undefined && kept.length > 0) {
      if (rig.batcher.withdraw(kept[withdraw % kept.length])) kept.splice(withdraw % kept.length, 1);
    } else if (finish !== undefined && running.length > 0) {
      rig.finish(finish % running.length, took);
    } else if (ms !== undefined) {
      wait(ms);
    }
  }
  wait(limits.delay);
  while (running.length > 0) rig.finish();
  return { ...rig, kept };
}

function property(name, check) {
  test(name, () => {
    fc.assert(fc.property(settings, fc.array(step, { maxLength: 80, size: "max" }), check), {
      seed: 20_260_131,
      numRuns: 300,
    });
  });
}

property("each request that was not withdrawn runs exactly once, and no alarm is left", (limits, steps) => {
  const { ran, kept, clock } = play(limits, steps);
  const ids = ran().flat();
  expect(ids.sort((a, b) => a - b)).toEqual(kept.map(({ id }) => id));
  expect(kept.every(({ events }) => events.length === 2)).toBe(true);
  expect(clock.alarms.size).toBe(0);
});

property("no batch is empty, passes its limit or mixes shapes", (limits, steps) => {
  for (const { jobs } of play(limits, steps).batches) {
    expect(jobs.reduce((rows, job) => rows + job.rows, 0)).toBeLessThanOrEqual(limits.max);
    expect(new Set(jobs.map(({ batchKey }) => batchKey)).size).toBe(1);
  }
});

property("none starves: the oldest leads each batch, and each shape keeps its order", (limits, steps) => {
  const { batches, kept } = play(limits, steps);
  let left = kept;
  for (const { jobs } of batches) {
    const ofShape = left.filter(({ batchKey }) => batchKey === left[0].batchKey);
    expect(jobs.map(({ id }) => id)).toEqual(ofShape.slice(0, jobs.length).map(({ id }) => id));
    left = left.filter((job) => !jobs.includes(job));
  }
});

property("no instance has two batches, or idles while a request is overdue", (limits, steps) => {
  play(limits, steps, (waiting, { running, clock }) => {
    expect(new Set(running.map(({ instance }) => instance)).size).toBe(running.length);
    const overdue = waiting.some(({ arrival }) => arrival + limits.delay <= clock.time);
    if (overdue) expect(running).toHaveLength(limits.instances);
  });
});
