// Poisson traffic against a batcher whose instances take a known time, on a fake clock.
import { batchLimits } from "../../src/scheduling/batch-plan.js";
import { Batcher } from "../../src/scheduling/batcher.js";
import { queueRules } from "../../src/scheduling/job-queue.js";
import { FakeClock } from "./rig.js";
import { parseConfig, ports } from "./world.js";

export const target = (ms) => `parameters { key: "latency_target_ms" value { string_value: "${ms}" } }`;

function seeded(seed) {
  let state = seed;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/** Log-normal, with a mean of 17. */
function sentenceLength(random) {
  const normal = Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  return Math.max(2, Math.round(Math.exp(2.7 + 0.55 * normal)));
}

/**
 * `cost(elements, time)` is a batch's milliseconds, give or take a tenth, and `rate(time)` is in requests a
 * second. `lengths` is "equal", "mixed" or "padded". The figures leave out the time before `from`.
 * `burst` requests come together, a second after the end.
 */
export function simulate({
  config,
  cost,
  rate,
  instances = 1,
  lengths = "equal",
  from = 2000,
  until = 12_000,
  burst = 0,
  elements = 16,
}) {
  const random = seeded(7);
  const clock = new FakeClock();
  const parsed = parseConfig("m", `${ports("x", "y")} ${config}`);
  const batcher = new Batcher(batchLimits(parsed), queueRules(undefined, 0), clock, { recordBatch() {} });
  const batches = [];
  for (let n = 0; n < instances; n++) {
    batcher.add({
      execute(jobs, finished) {
        const longest = Math.max(...jobs.map(({ rowSize }) => rowSize));
        const infer = cost(jobs.length * longest, clock.time) * (0.9 + 0.2 * random());
        if (clock.time >= from) batches.push(jobs);
        clock.createAlarm(() => finished({ input: 0, infer, output: 0 })).set(clock.time + infer);
      },
    });
  }
  const jobs = [];
  function send(time) {
    clock.advanceTo(time);
    const rowSize = lengths === "equal" ? elements : sentenceLength(random);
    const job = {
      rows: 1,
      rowSize,
      batchKey: String(rowSize),
      padKey: lengths === "padded" ? "" : undefined,
      arrival: time,
      started: (now) => Object.assign(job, { waited: now - time }),
      executed: () => !Object.assign(job, { latency: clock.time - time }),
      refuse: () => Object.assign(job, { refusedAfter: clock.time - time }),
    };
    if (time >= from) jobs.push(job);
    try {
      batcher.enqueue(job);
    } catch {
      job.refusedAfter = 0;
    }
  }
  for (let time = 0; time < until; time += (-1000 * Math.log(random())) / rate(time)) {
    send(time);
    clock.endTurn();
  }
  for (let n = 0; n < burst; n++) send(until + 1000);
  clock.endTurn();
  clock.advanceTo(Number.MAX_VALUE);
  const latencies = jobs.flatMap(({ latency }) => latency ?? []).sort((a, b) => a - b);
  return {
    jobs,
    batches,
    p99: latencies[Math.floor(0.99 * latencies.length)],
    mean: latencies.reduce((sum, ms) => sum + ms, 0) / latencies.length,
    refused: jobs.filter(({ refusedAfter }) => refusedAfter !== undefined).length / jobs.length,
    goodput: (limitMs) => (1000 * latencies.filter((ms) => ms <= limitMs).length) / (until - from),
  };
}
