import type { ComputeTimes, Task, TaskListener } from "../backends/contract.js";
import type { NesoError } from "../core/error.js";
import type { Tensor } from "../core/tensor.js";

/** One row of a warm-up sample. Its answers are dropped. */
export class WarmUpTask implements Task {
  readonly id = "";
  readonly parameters = undefined;
  readonly controls = undefined;
  readonly rows = 1;
  readonly inputs: readonly Tensor[];
  readonly outputNames: readonly string[];
  listener: TaskListener | undefined = undefined;
  cancelled = false;
  wasRescheduled = false;
  /** Over all the executions that it was in. */
  readonly times = { input: 0, infer: 0, output: 0 };
  readonly ended: Promise<void>;
  readonly #failed: (error: NesoError) => void;
  #end!: () => void;
  #hasEnded = false;
  #rescheduling = false;

  constructor(inputs: readonly Tensor[], outputNames: readonly string[], failed: (error: NesoError) => void) {
    this.inputs = inputs;
    this.outputNames = outputNames;
    this.#failed = failed;
    this.ended = new Promise((resolve) => {
      this.#end = () => {
        this.#hasEnded = true;
        resolve();
      };
    });
  }

  respond(_outputs: readonly Tensor[] | undefined, final: boolean): boolean {
    if (final) this.#end();
    return true;
  }

  fail(error: NesoError, final: boolean): boolean {
    if (final) this.#end();
    this.#failed(error);
    return true;
  }

  reschedule(): void {
    this.#rescheduling = true;
  }

  cancel(): void {
    if (this.cancelled || this.#hasEnded) return;
    this.cancelled = true;
    this.listener?.cancelled();
  }

  /** Its batch has finished. True if it must go round again. */
  executed({ input, infer, output }: ComputeTimes): boolean {
    this.times.input += input;
    this.times.infer += infer;
    this.times.output += output;
    if (!this.#rescheduling) return false;
    this.#rescheduling = false;
    this.wasRescheduled = true;
    if (this.cancelled) this.#end();
    return !this.#hasEnded;
  }
}
