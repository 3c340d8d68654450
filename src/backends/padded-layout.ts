// Joins and splits a batch whose requests differ in the length of the inputs that `pad_inputs` lists.
import { readPadding } from "../config/padding.js";
import type { ModelSignature } from "../config/signature.js";
import { backendDims } from "../config/tensor-roles.js";
import type { ModelConfig } from "../config/types.js";
import { formatShape, type Tensor } from "../core/tensor.js";
import type { NativeCopy } from "../platform/native.js";
import type { Task } from "./contract.js";
import { type JoinedInputs, joinInput, joinOutputNames, splitOutputs } from "./join.js";
import { findLengthAxes } from "./length-axes.js";
import { joinPadded, type Pad, paddedSize, trim } from "./pad.js";

/** Padding happens on the event loop, and one long request can multiply the size of a batch. */
const MOST_PADDED_BYTES = 16 << 20;

export class PaddedLayout {
  readonly #pads = new Map<string, Pad>();
  readonly #lengthAxes: ReadonlyMap<string, readonly number[]>;
  readonly #warn: (why: string) => void;
  #trusted = true;

  /** Undefined for a model without `pad_inputs`. What `warn` is given follows the model's name. */
  static of(
    config: ModelConfig,
    signature: ModelSignature | undefined,
    warn: (why: string) => void,
  ): PaddedLayout | undefined {
    const padding = readPadding(config);
    return padding && new PaddedLayout(config, padding, signature, warn);
  }

  private constructor(
    config: ModelConfig,
    padding: ReadonlyMap<string, Uint8Array>,
    signature: ModelSignature | undefined,
    warn: (why: string) => void,
  ) {
    for (const input of config.input) {
      const element = padding.get(input.name);
      if (element) this.#pads.set(input.name, { axis: 1 + backendDims(input).indexOf(-1), element });
    }
    const paddedAxes = new Map([...this.#pads].map(([name, { axis }]) => [name, axis]));
    const { ofOutput, doubt } = findLengthAxes(config, paddedAxes, signature);
    this.#lengthAxes = ofOutput;
    this.#warn = (why) => warn(`${why}. Requests of different lengths run separately`);
    if (doubt) this.#warn(doubt);
  }

  isMixed(tasks: readonly Task[]): boolean {
    const { inputs } = tasks[0]!;
    for (let index = 0; index < inputs.length; index++) {
      const { name, shape } = inputs[index]!;
      const axis = this.#pads.get(name)?.axis;
      if (axis === undefined) continue;
      for (let i = 1; i < tasks.length; i++) {
        if (tasks[i]!.inputs[index]!.shape[axis] !== shape[axis]) return true;
      }
    }
    return false;
  }

  /** Whether a mixed batch can run as one. */
  canPad(tasks: readonly Task[]): boolean {
    if (!this.#trusted || !joinOutputNames(tasks).every((name) => this.#lengthAxes.has(name))) return false;
    const longest = this.#longest(tasks);
    let size = 0;
    for (const task of tasks) {
      const length = this.#lengthOf(task);
      // An empty request may fail alone, and must not get an answer that is made of padding.
      if (length === 0) return false;
      for (const input of task.inputs) {
        const pad = this.#pads.get(input.name);
        if (pad === undefined) continue;
        if (input.shape[pad.axis] !== length) return false;
        size += paddedSize(input, pad, longest);
      }
    }
    return size <= MOST_PADDED_BYTES;
  }

  /** Groups that need no padding, in order of their first tasks. */
  byLength(tasks: readonly Task[]): Task[][] {
    const groups = new Map<string, Task[]>();
    for (const task of tasks) {
      const key = task.inputs.map(({ shape }) => shape.slice(1)).join(";");
      groups.get(key)?.push(task) ?? groups.set(key, [task]);
    }
    return [...groups.values()];
  }

  join(tasks: readonly Task[], rows: number): JoinedInputs {
    const longest = this.#longest(tasks);
    const pendingCopies: NativeCopy[] = [];
    const tensors = tasks[0]!.inputs.map(({ name }, index) => {
      const pad = this.#pads.get(name);
      if (pad === undefined) return joinInput(tasks, index, rows, pendingCopies);
      const parts = tasks.map((task) => task.inputs[index]!);
      return joinPadded(parts, pad, longest);
    });
    return { tensors, pendingCopies };
  }

  /** Nothing holds a model to the names of its dims. One that is caught out is never padded again. */
  canTrim(outputs: readonly Tensor[], tasks: readonly Task[]): boolean {
    const longest = this.#longest(tasks);
    const odd = outputs.find(({ name, shape }) =>
      this.#lengthAxes.get(name)!.some((axis) => shape[axis] !== longest),
    );
    if (odd && this.#trusted) {
      this.#trusted = false;
      this.#warn(
        `gave output '${odd.name}' the shape ${formatShape(odd.shape)} for inputs of length ${longest}, ` +
          "although it names a dimension after that length",
      );
    }
    return this.#trusted;
  }

  /** Each task's part of the outputs that it wants, for the caller to release. */
  split(outputs: readonly Tensor[], tasks: readonly Task[]): Tensor[][] {
    return splitOutputs(outputs, tasks).map((parts, index) => {
      const task = tasks[index]!;
      const length = this.#lengthOf(task);
      return parts
        .filter(({ name }) => task.outputNames.includes(name))
        .map((part) => trim(part, this.#lengthAxes.get(part.name)!, length));
    });
  }

  #lengthOf({ inputs }: Task): number {
    const { name, shape } = inputs.find((input) => this.#pads.has(input.name))!;
    return shape[this.#pads.get(name)!.axis]!;
  }

  #longest(tasks: readonly Task[]): number {
    return tasks.reduce((most, task) => Math.max(most, this.#lengthOf(task)), 0);
  }
}
