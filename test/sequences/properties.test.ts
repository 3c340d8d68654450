import fc from "fast-check";
import { expect, test } from "vitest";
import { NesoError } from "../../src/core/error.js";
import { toTensorValue } from "../../src/core/values.js";
import { createRig, FLAGS, idOf, int32, read, refuse, state } from "./rig.js";

const IDLE_MS = 8;
/** Large enough to come from the pool, which poisons what is released and throws at a second release. */
const STATE_LENGTH = 1100;

const settings = fc.record({
  strategy: fc.constantFrom(
    "direct { }",
    "direct { max_queue_delay_microseconds: 1000 minimum_slot_utilization: 0.7 }",
    "oldest { max_candidate_sequences: 4 }",
    "oldest { max_queue_delay_microseconds: 1000 }",
  ),
  implicit: fc.boolean(),
  max: fc.integer({ min: 1, max: 3 }),
  instances: fc.integer({ min: 1, max: 2 }),
  concurrency: fc.integer({ min: 1, max: 2 }),
  maxQueueSize: fc.constantFrom(0, 4),
});

const rarely = fc.constantFrom(false, false, false, true);
const request = fc.record({
  id: fc.constantFrom(1, 2, 3, "1", "b"),
  restart: rarely,
  end: rarely,
  wide: rarely,
  timeoutMs: fc.constantFrom(0, 0, 2),
});
const action = fc.oneof(
  { weight: 24, arbitrary: fc.record({ send: request }) },
  { weight: 16, arbitrary: fc.record({ finish: fc.nat(), early: fc.boolean(), odd: fc.nat(12) }) },
  { weight: 8, arbitrary: fc.record({ wait: fc.constantFrom(0, 0, 0.5, 1, IDLE_MS) }) },
  { weight: 2, arbitrary: fc.record({ cancel: fc.nat() }) },
  { weight: 1, arbitrary: fc.record({ crash: fc.nat() }) },
  { weight: 1, arbitrary: fc.record({ replace: fc.nat() }) },
);

const mix = (hash, value) => (hash * 31 + value) % 1_000_003;

/**
 * Each answer is a hash of the inputs that its sequence has had, in order. The model keeps that hash in
 * implicit state, or else in its instance: by row under direct and by id under oldest.
 */
async function play({ strategy, implicit, ...options }, actions) {
  const byRow = strategy.startsWith("direct");
  const inFlight = new Set();
  const retiring = new Map();
  const gone = new Set();
  function started({ tasks, instance }) {
    expect(tasks.length).toBeLessThanOrEqual(options.max);
    expect(gone.has(instance)).toBe(false);
    expect(rig.running.filter((batch) => batch.instance === instance).length).toBeLessThanOrEqual(
      options.concurrency,
    );
    expect(new Set(tasks.map((task) => task.inputs.map(({ shape }) => shape).join(";"))).size).toBe(1);
    for (const id of tasks.map(idOf).filter(Boolean)) {
      expect(inFlight.has(id)).toBe(false);
      inFlight.add(id);
    }
  }
  const held = implicit ? state("", `[${STATE_LENGTH}]`) : "";
  const batching = `${strategy} ${FLAGS} ${held} max_sequence_idle_microseconds: ${IDLE_MS * 1000}`;
  const rig = await createRig(batching, { ...options, started });
  const memories = [];
  const tookEffect = new Set();

  /** Gives the key of the task's memory, which START clears. */
  function recall(task, row, instance) {
    memories[instance] ??= new Map();
    const key = byRow ? row : idOf(task);
    if (read(task, "START")[0]) memories[instance].set(key, 0);
    return key;
  }

  function compute(task, row, instance) {
    if (read(task, "READY")[0] === 0) return [int32("Y", [-1]), int32("S_OUT", [-1])];
    const key = recall(task, row, instance);
    const kept = memories[instance].get(key) ?? -1;
    const hash = mix(implicit ? toTensorValue(task.inputs[1]).data.at(-1) : kept, read(task, "X")[0]);
    memories[instance].set(key, hash);
    if (!task.cancelled) tookEffect.add(read(task, "X")[0]);
    return [int32("Y", [hash]), int32("S_OUT", new Array(STATE_LENGTH).fill(hash))];
  }

  /** The row `odd` fails, and the row `odd - 3` is handed back. */
  function finish(index, early, odd) {
    const [{ tasks, finished, instance }] = rig.running.splice(index, 1);
    for (const task of tasks) inFlight.delete(idOf(task));
    const answers = tasks.map((task, row) => {
      if (row === odd - 3) {
        recall(task, row, instance);
        return task.reschedule();
      }
      const outputs = row === odd ? undefined : compute(task, row, instance);
      return () => (outputs ? task.respond(outputs, true) : refuse(task));
    });
    if (early) finished();
    for (const answer of answers) answer?.();
    if (!early) finished();
  }

  const sent = [];
  const newest = new Map();
  function send({ id, restart, end, wide, timeoutMs }) {
    const start = restart || !rig.model.sequences.has(typeof id === "number" ? BigInt(id) : id);
    const value = sent.length + 1;
    try {
      const call = rig.send(id, wide ? [value, 0] : value, { start, end, timeoutMs });
      expect(call.heard).toEqual([]);
      if (start) newest.set(id, { hash: 0 });
      sent.push(Object.assign(call, { value, sequence: newest.get(id) }));
    } catch (error) {
      if (!(error instanceof NesoError)) throw error;
      expect(error.message).toBe("Exceeds maximum queue size of 4 requests");
    }
  }

  function crash(instance) {
    rig.runners[instance].restarts++;
    memories[instance] = undefined;
    for (const batch of rig.running.filter((batch) => batch.instance === instance)) {
      rig.running.splice(rig.running.indexOf(batch), 1);
      for (const task of batch.tasks) inFlight.delete(idOf(task));
      batch.tasks.forEach(refuse);
      batch.finished();
    }
  }

  for (const step of actions) {
    const instance = (step.crash ?? step.replace) % rig.runners.length;
    if (step.send) send(step.send);
    if (step.wait !== undefined) rig.wait(step.wait);
    if (step.cancel !== undefined) sent.at(-1 - (step.cancel % 8))?.cancel();
    if (step.crash !== undefined) crash(instance);
    if (step.finish !== undefined && rig.turn().length > 0) {
      finish(step.finish % rig.running.length, step.early, step.odd);
    }
    if (step.replace !== undefined && !retiring.has(instance)) {
      rig.addRunner();
      const retired = rig.scheduler.retire(rig.runners[instance]).then(() => gone.add(instance));
      retiring.set(instance, retired);
    }
    await undefined;
  }
  while (rig.turn().length > 0 || rig.clock.alarms.size > 0) {
    if (rig.running.length > 0) finish(0, true, -1);
    else rig.wait(1);
  }

  for (const { ends, heard, value, sequence } of sent) {
    expect([ends, heard.length, typeof heard[0]]).toEqual([
      1,
      1,
      tookEffect.has(value) ? "number" : "string",
    ]);
    if (!tookEffect.has(value)) continue;
    sequence.hash = mix(sequence.hash, value);
    expect(heard[0]).toBe(sequence.hash);
  }
  expect([rig.model.isIdle, rig.queueBudget.used, rig.model.stats.pending]).toEqual([true, 0, 0]);
  expect([...rig.scheduler.sequences.lanes].map((lane) => [lane.isEmpty, lane.freeSlot])).toEqual(
    new Array(options.instances).fill([true, 0]),
  );
  await Promise.all([rig.model.sequences.ended(), ...retiring.values()]);
  return tookEffect.size;
}

test("whatever happens, each request ends once, with the state of its own sequence, and nothing is left", async () => {
  let answered = 0;
  const actions = fc.array(action, { maxLength: 120, size: "max" });
  const property = fc.asyncProperty(settings, actions, async (...given) => {
    answered += await play(...given);
  });
  await fc.assert(property, { seed: 20_250, numRuns: 400 });
  expect(answered).toBeGreaterThan(4000);
});
