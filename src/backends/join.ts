// Joins requests' tensors along the batch dimension, and cuts results back into requests.
import { skipStrings } from "../core/byte-strings.js";
import { ELEMENT_SIZE } from "../core/datatype.js";
import { createTensor, elementCount, type Tensor } from "../core/tensor.js";
import { allocate } from "../platform/buffer-pool.js";
import { addressOf, type NativeCopy } from "../platform/native.js";
import type { Task } from "./contract.js";

function withRows(shape: readonly number[], rows: number): number[] {
  const resized = shape.slice();
  resized[0] = rows;
  return resized;
}

/** A copy this large is left for the thread that runs the model, to keep it off the event loop. */
const SMALLEST_DEFERRED_COPY = 128 << 10;

export interface JoinedInputs {
  /** Aligned, and for the caller to release. */
  readonly tensors: readonly Tensor[];
  /** Copies that must be made before the tensors are read. Their sources last as long as the tasks. */
  readonly pendingCopies: readonly NativeCopy[];
}

/** One input of every task. A lone aligned tensor is not copied at all. */
export function joinInput(
  tasks: readonly Task[],
  index: number,
  rows: number,
  pendingCopies: NativeCopy[],
): Tensor {
  const first = tasks[0]!.inputs[index]!;
  if (tasks.length === 1 && first.bytes.byteOffset % (ELEMENT_SIZE[first.datatype] || 1) === 0) {
    first.owner?.retain();
    return first;
  }
  let size = 0;
  for (const task of tasks) size += task.inputs[index]!.bytes.length;
  const { bytes, owner } = allocate(size);
  let at = 0;
  for (const task of tasks) {
    const part = task.inputs[index]!.bytes;
    if (part.length < SMALLEST_DEFERRED_COPY) bytes.set(part, at);
    else pendingCopies.push([addressOf(bytes) + at, addressOf(part), part.length]);
    at += part.length;
  }
  const shape = tasks.length === 1 ? first.shape : withRows(first.shape, rows);
  return createTensor(first.name, first.datatype, shape, bytes, owner);
}

export function joinInputs(tasks: readonly Task[], rows: number): JoinedInputs {
  const pendingCopies: NativeCopy[] = [];
  const tensors = tasks[0]!.inputs.map((_, index) => joinInput(tasks, index, rows, pendingCopies));
  return { tensors, pendingCopies };
}

/** Every output that any of the tasks wants. */
export function joinOutputNames(tasks: readonly Task[]): readonly string[] {
  const first = tasks[0]!.outputNames;
  if (tasks.every((task) => task.outputNames === first)) return first;
  return [...new Set(tasks.flatMap((task) => task.outputNames))];
}

/** Each task's rows of each output, as views. Every output must have one row for each input row. */
export function splitOutputs(outputs: readonly Tensor[], tasks: readonly Pick<Task, "rows">[]): Tensor[][] {
  const parts = tasks.map((): Tensor[] => []);
  for (const { name, datatype, shape, bytes, owner } of outputs) {
    const rowElements = elementCount(shape) / shape[0]!;
    let partShape = shape;
    let start = 0;
    for (let i = 0; i < tasks.length; i++) {
      const { rows } = tasks[i]!;
      const elements = rows * rowElements;
      const end =
        datatype === "BYTES"
          ? skipStrings(bytes, start, elements)
          : start + elements * ELEMENT_SIZE[datatype];
      if (partShape[0] !== rows) partShape = withRows(shape, rows);
      const view = new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start);
      parts[i]!.push(createTensor(name, datatype, partShape, view, owner));
      start = end;
    }
  }
  return parts;
}
