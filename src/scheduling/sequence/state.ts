// Implicit state: tensors that the server carries from each request of a sequence to the next.
import { NesoError } from "../../core/error.js";
import { releaseAll } from "../../core/owner.js";
import { createTensor, elementCount, formatShape, shapeFits, type Tensor } from "../../core/tensor.js";
import { allocate } from "../../platform/buffer-pool.js";

export interface StateSpec {
  readonly outputName: string;
  /** With the batch dimension of 1, if the model batches. */
  readonly pattern: readonly number[];
  /** Named as the input. All sequences share it, and nothing writes to it. */
  readonly initial: Tensor;
}

/** As with any output, a model may leave out the dimension of its one row, or all those of a single value. */
function fullShape(shape: readonly number[], pattern: readonly number[]): readonly number[] | undefined {
  if (shapeFits(shape, pattern)) return shape;
  if (pattern[0] === 1 && shapeFits([1, ...shape], pattern)) return [1, ...shape];
  const isSingle = elementCount(shape) === 1 && pattern.every((dim) => Math.abs(dim) === 1);
  return isSingle ? pattern.map(Math.abs) : undefined;
}

/** A copy, because a view would keep its whole batch in memory for as long as the sequence is idle. */
function toInput(output: Tensor, { pattern, initial }: StateSpec, modelName: string): Tensor {
  const shape = fullShape(output.shape, pattern);
  if (shape === undefined || output.datatype !== initial.datatype) {
    throw new NesoError(
      "internal",
      `model '${modelName}' returned the state '${output.name}' as ${output.datatype} ` +
        `${formatShape(output.shape)}, but its config says ${initial.datatype} ${formatShape(pattern)}`,
    );
  }
  const { bytes, owner } = allocate(output.bytes.length);
  bytes.set(output.bytes);
  return createTensor(initial.name, initial.datatype, shape, bytes, owner);
}

/** One sequence's state. What a request returns is only staged, since the request can still fail. */
export class HeldState {
  readonly inputs: Tensor[];
  readonly #specs: readonly StateSpec[];
  readonly #modelName: string;
  readonly #staged: (Tensor | undefined)[] = [];

  constructor(specs: readonly StateSpec[], modelName: string) {
    this.inputs = specs.map(({ initial }) => initial);
    this.#specs = specs;
    this.#modelName = modelName;
  }

  /** Equal for two sequences whose states can be joined. */
  get batchKey(): string {
    let key = "";
    for (const [index, { pattern }] of this.#specs.entries()) {
      if (pattern.includes(-1)) key += `|${this.inputs[index]!.shape.join()}`;
    }
    return key;
  }

  /** Throws if a state is not what the config says. One that is left out stays as it was. */
  stage(outputs: readonly Tensor[]): void {
    for (const [index, spec] of this.#specs.entries()) {
      const output = outputs.find(({ name }) => name === spec.outputName);
      if (output === undefined) continue;
      const input = toInput(output, spec, this.#modelName);
      this.#staged[index]?.owner?.release();
      this.#staged[index] = input;
    }
  }

  commit(): void {
    for (const [index, staged] of this.#staged.splice(0).entries()) {
      if (staged === undefined) continue;
      this.inputs[index]!.owner?.release();
      this.inputs[index] = staged;
    }
  }

  discard(): void {
    for (const staged of this.#staged.splice(0)) staged?.owner?.release();
  }

  release(): void {
    this.discard();
    releaseAll(this.inputs.splice(0));
  }
}
