import { performance } from "node:perf_hooks";
import type { ModelSignature } from "../config/signature.js";
import type { ModelConfig } from "../config/types.js";
import { NesoError, toNesoError } from "../core/error.js";
import type { Log } from "../core/log.js";
import { releaseAll } from "../core/owner.js";
import { formatShape, type Tensor } from "../core/tensor.js";
import type { ComputeTimes, Instance, Task } from "./contract.js";
import { type JoinedInputs, joinInputs, joinOutputNames, splitOutputs } from "./join.js";
import { PaddedLayout } from "./padded-layout.js";
import { RaggedLayout } from "./ragged-layout.js";

/** The receiver takes over the outputs, and releases them. They never share memory with the inputs. */
export type RunCallback = (error: NesoError | undefined, outputs: readonly Tensor[]) => void;

/** A runtime that takes one set of tensors. */
export interface TensorRunner {
  /** Calls `done` exactly once, now or later, and never throws. */
  run(inputs: JoinedInputs, outputNames: readonly string[], done: RunCallback): void;
}

/** What became of some of a batch's tasks. */
interface Outcome {
  readonly tasks: readonly Task[];
  readonly error: NesoError | undefined;
  readonly outputs: readonly Tensor[];
  /** Present if they were padded to one length. */
  readonly padding: PaddedLayout | undefined;
}

interface Batch {
  /** Groups still to run, last first. It starts as the whole batch. */
  readonly groups: (readonly Task[])[];
  readonly outcomes: Outcome[];
  readonly times: { input: number; infer: number; output: number };
  readonly finished: (times: ComputeTimes) => void;
}

/** Adapts a runtime that takes joined tensors to the instance contract. Instances can share one. */
export class JoinedInstance implements Instance {
  readonly #runner: TensorRunner;
  readonly #modelName: string;
  readonly #log: Log;
  readonly #ragged: RaggedLayout | undefined;
  readonly #padding: PaddedLayout | undefined;
  #joinable = true;

  /**
   * Takes a validated config, and throws if batches cannot be joined or split as it asks. The signature
   * tells which dims of the outputs to trim after padding.
   */
  constructor(runner: TensorRunner, config: ModelConfig, log: Log, signature?: ModelSignature) {
    this.#runner = runner;
    this.#modelName = config.name;
    this.#log = log;
    this.#ragged = RaggedLayout.of(config);
    this.#padding = PaddedLayout.of(config, signature, (why) => log.warn(`model '${config.name}' ${why}`));
  }

  execute(tasks: readonly Task[], finished: (times: ComputeTimes) => void): void {
    const groups = this.#joinable ? [tasks] : tasks.map((task) => [task]).reverse();
    this.#runNext({ groups, outcomes: [], times: { input: 0, infer: 0, output: 0 }, finished });
  }

  /** From now on each request of a batch runs alone. `why` follows the model's name in a warning. */
  stopJoining(why: string): void {
    this.#joinable = false;
    this.#log.warn(`model '${this.#modelName}' ${why}`);
  }

  #runNext(batch: Batch): void {
    const tasks = batch.groups.pop()!;
    const began = performance.now();
    const padding = this.#padding?.isMixed(tasks) ? this.#padding : undefined;
    if (padding && !padding.canPad(tasks)) {
      batch.groups.push(...padding.byLength(tasks).reverse());
      this.#runNext(batch);
      return;
    }
    const layout = padding ?? this.#ragged;
    let rows = 0;
    for (const task of tasks) rows += task.rows;
    let inputs: JoinedInputs;
    try {
      inputs = layout ? layout.join(tasks, rows) : joinInputs(tasks, rows);
    } catch (thrown) {
      this.#record(batch, { tasks, error: toNesoError(thrown), outputs: [], padding }, rows);
      return;
    }
    const joined = performance.now();
    batch.times.input += joined - began;
    this.#runner.run(inputs, joinOutputNames(tasks), (error, outputs) => {
      batch.times.infer += performance.now() - joined;
      releaseAll(inputs.tensors);
      const fault = error ?? (this.#ragged && this.#raggedFault(this.#ragged, outputs, tasks, rows));
      this.#record(batch, { tasks, error: fault, outputs, padding }, rows);
    });
  }

  #record(batch: Batch, outcome: Outcome, rows: number): void {
    const { tasks, error, outputs, padding } = outcome;
    if (error === undefined && padding && !padding.canTrim(outputs, tasks)) {
      // The next try runs each length by itself.
      releaseAll(outputs);
      batch.groups.push(tasks);
    } else if (tasks.length === 1 || (error === undefined && this.#splittable(outputs, rows))) {
      batch.outcomes.push(outcome);
    } else {
      // One request's values can fail a whole run, as a token id outside the vocabulary does.
      // Halving finds it, so that it fails alone.
      releaseAll(outputs);
      const half = tasks.length >> 1;
      batch.groups.push(tasks.slice(half), tasks.slice(0, half));
    }
    if (batch.groups.length > 0) setImmediate(() => this.#runNext(batch));
    else answer(batch, this.#ragged);
  }

  #raggedFault(
    layout: RaggedLayout,
    outputs: readonly Tensor[],
    tasks: readonly Task[],
    rows: number,
  ): NesoError | undefined {
    const misfit = layout.findMisfit(outputs, tasks, rows);
    if (misfit === undefined) return undefined;
    const { why, rowPerRequest } = misfit;
    // In a later batch one request's surplus could hide another's shortfall, and the sum would look right.
    if (!rowPerRequest && this.#joinable) this.stopJoining(`${why}. Its requests now run one at a time`);
    return new NesoError(
      rowPerRequest ? "invalid_argument" : "internal",
      `model '${this.#modelName}' ${why}`,
    );
  }

  #splittable(outputs: readonly Tensor[], rows: number): boolean {
    if (this.#ragged) return this.#joinable;
    const odd = outputs.find((output) => output.shape[0] !== rows);
    if (odd && this.#joinable) {
      this.stopJoining(
        `gave output '${odd.name}' the shape ${formatShape(odd.shape)} for a batch of ${rows} rows, so ` +
          "its requests now run one at a time; its config should list its inputs and outputs with " +
          "max_batch_size: 0",
      );
    }
    return this.#joinable;
  }
}

function answer({ outcomes, times, finished }: Batch, ragged: RaggedLayout | undefined): void {
  const began = performance.now();
  const answers = outcomes.map(({ tasks, error, outputs, padding }) => {
    if (error) return [];
    if (padding) return padding.split(outputs, tasks);
    if (ragged) return ragged.split(outputs, tasks);
    return tasks.length === 1 ? [outputs] : splitOutputs(outputs, tasks);
  });
  times.output = performance.now() - began;
  finished(times);
  outcomes.forEach(({ tasks, error, outputs, padding }, group) => {
    for (let i = 0; i < tasks.length; i++) {
      if (error) tasks[i]!.fail(error, true);
      else tasks[i]!.respond(answers[group]![i], true);
    }
    if (padding) answers[group]!.forEach(releaseAll);
    releaseAll(outputs);
  });
}
