// A batcher whose time, event loop and instances all move only when a test says so.
import { Batcher } from "../../src/scheduling/batcher.js";
import { queueRules } from "../../src/scheduling/job-queue.js";

export class FakeClock {
  time = 0;
  alarms = new Map();
  #beforeIo = [];
  #afterIo = [];

  now() {
    return this.time;
  }

  createAlarm(ring) {
    return { set: (deadline) => this.alarms.set(ring, deadline), clear: () => this.alarms.delete(ring) };
  }

  beforeIo(callback) {
    this.#beforeIo.push(callback);
  }

  afterIo(callback) {
    this.#afterIo.push(callback);
  }

  /** The callback that read one socket has returned. */
  endCallback() {
    for (const callback of this.#beforeIo.splice(0)) callback();
  }

  endTurn() {
    this.endCallback();
    for (const callback of this.#afterIo.splice(0)) callback();
  }

  /** Rings each alarm at its own deadline on the way. */
  advanceTo(time) {
    for (;;) {
      const [ring, deadline] = [...this.alarms].sort((a, b) => a[1] - b[1])[0] ?? [];
      if (!(deadline <= time)) break;
      this.time = Math.max(this.time, deadline);
      this.alarms.delete(ring);
      ring();
    }
    this.time = time;
  }
}

/** With `inlineMs`, a batch takes that long and finishes within `execute`. */
export function createRig({ instances = 1, max = 8, preferred = [max], delay = 0, inlineMs } = {}) {
  const clock = new FakeClock();
  const batches = [];
  const running = [];
  const observed = [];
  const fakes = Array.from({ length: instances }, (_, instance) => ({
    execute(jobs, finished) {
      const batch = { instance, jobs, at: clock.time, finished };
      batches.push(batch);
      running.push(batch);
      if (inlineMs === undefined) return;
      clock.time += inlineMs;
      finish(running.length - 1, inlineMs);
    },
  }));
  const limits = { maxRows: max, preferredRows: preferred, maxDelayMs: delay };
  const observer = { recordBatch: (rows) => observed.push(rows) };
  const batcher = new Batcher(limits, queueRules(undefined, 0), clock, observer);
  for (const fake of fakes) batcher.add(fake);

  function finish(index = 0, infer = 1) {
    running.splice(index, 1)[0].finished({ input: 0, infer, output: 0 });
  }

  let nextId = 0;
  function add(rows = 1, batchKey = "") {
    const events = [];
    const job = {
      id: nextId++,
      rows,
      rowSize: 1,
      batchKey,
      arrival: clock.time,
      events,
      started: (now) => events.push(`started at ${now}`),
      executed() {
        events.push("executed");
        return job.reschedules-- > 0;
      },
      reschedules: 0,
    };
    batcher.enqueue(job);
    return job;
  }

  const ran = () => batches.map(({ jobs }) => jobs.map(({ id }) => id));
  return { batcher, clock, batches, running, observed, add, finish, ran };
}
