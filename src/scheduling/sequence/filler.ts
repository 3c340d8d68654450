import type { Task, TaskListener } from "../../backends/contract.js";
import { releaseAll, retainAll } from "../../core/owner.js";
import type { Parameters } from "../../core/request.js";
import type { Tensor } from "../../core/tensor.js";

const NO_SEQUENCE: Parameters = new Map([["sequence_id", 0n]]);

/**
 * Keeps the row of a slot that has nothing to run. It repeats a real row's data, because zeros could make
 * the model fail the whole batch. Whatever it is answered is dropped.
 */
export class Filler implements Task {
  readonly id = "";
  readonly parameters: Parameters | undefined;
  readonly controls = NO_SEQUENCE;
  readonly inputs: readonly Tensor[];
  readonly outputNames: readonly string[];
  readonly rows = 1;
  readonly cancelled = false;
  readonly isFiller = true;
  readonly wasRescheduled = false;
  listener: TaskListener | undefined = undefined;
  /** The inputs must last until both its end and that of its batch. */
  #awaited = 2;

  /** `controlInputs` take the place of the real row's, which come last. */
  constructor(real: Task, controlInputs: readonly Tensor[]) {
    this.parameters = real.parameters;
    this.inputs = [...real.inputs.slice(0, real.inputs.length - controlInputs.length), ...controlInputs];
    this.outputNames = real.outputNames;
    retainAll(this.inputs);
  }

  respond(_outputs: unknown, final: boolean): boolean {
    if (final) this.#countDown();
    return true;
  }

  fail(_error: unknown, final: boolean): boolean {
    return this.respond(undefined, final);
  }

  reschedule(): void {
    this.#countDown();
  }

  executed(): void {
    this.#countDown();
  }

  #countDown(): void {
    if (--this.#awaited === 0) releaseAll(this.inputs);
  }
}
