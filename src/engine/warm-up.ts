import { performance } from "node:perf_hooks";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { ComputeTimes, Instance } from "../backends/contract.js";
import { placeOf } from "../config/location.js";
import { internalOutputs } from "../config/tensor-roles.js";
import type { ModelConfig } from "../config/types.js";
import { NesoError, quote } from "../core/error.js";
import type { Log } from "../core/log.js";
import type { ModelStats } from "../telemetry/model-stats.js";
import { readSamples, type Sample } from "./warm-up-samples.js";
import { WarmUpTask } from "./warm-up-task.js";

/** Runs a sample once, until the model has let go of every row. Gives its first error. */
async function runSample(
  instance: Instance,
  { written, inputs }: Sample,
  outputNames: readonly string[],
  stats: ModelStats,
): Promise<NesoError | undefined> {
  // A model that runs on the event loop would otherwise keep it for the whole warm-up.
  await nextTurn();
  const began = performance.now();
  let failure: NesoError | undefined;
  const failed = (error: NesoError) => {
    failure ??= error;
    // The load is lost, so a stream need not run to its end.
    for (const task of tasks) task.cancel();
  };
  const tasks = Array.from({ length: written.batch_size }, () => new WarmUpTask(inputs, outputNames, failed));

  for (let batch = tasks; batch.length > 0; ) {
    const times = await new Promise<ComputeTimes>((finished) => instance.execute(batch, finished));
    stats.recordBatch(batch.length, times);
    await nextTurn();
    batch = batch.filter((task) => task.executed(times));
  }
  await Promise.all(tasks.map((task) => task.ended));

  const now = performance.now();
  for (const task of tasks) {
    if (failure) stats.recordFailure("BACKEND", now - began, now);
    else stats.recordSuccess(task.rows, now - began, 0, task.times, now);
  }
  return failure;
}

function loadFailure(
  { written, subject, omitted }: Sample,
  instanceName: string,
  cause: NesoError,
): NesoError {
  const place = placeOf(written, undefined);
  const hint = omitted.length === 0 ? "" : `, which leaves out ${omitted.map(quote).join(", ")},`;
  const message = `${subject}${hint} failed on instance ${quote(instanceName)}: ${cause.message}`;
  return new NesoError(cause.code, place === undefined ? message : `${place}: ${message}`, { cause });
}

/** Reads the model's samples, and gives the function that runs them on an instance that is about to serve. */
export async function prepareWarmUp(
  config: ModelConfig,
  modelDirectory: string,
  stats: ModelStats,
  log: Log,
): Promise<(instance: Instance, instanceName: string) => Promise<void>> {
  const samples = await readSamples(config, modelDirectory, log);
  const outputNames = [...new Set([...config.output, ...internalOutputs(config)].map(({ name }) => name))];
  return async (instance, instanceName) => {
    for (const sample of samples) {
      log.debug(`model '${config.name}' runs ${sample.subject} on instance '${instanceName}'`);
      for (let run = 0; run < Math.max(1, sample.written.count); run++) {
        const failure = await runSample(instance, sample, outputNames, stats);
        if (failure) throw loadFailure(sample, instanceName, failure);
      }
    }
  };
}
