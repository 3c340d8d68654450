// Lengthens tensors along one axis as it joins them, and cuts results down along any.
import { skipStrings } from "../core/byte-strings.js";
import { ELEMENT_SIZE } from "../core/datatype.js";
import { createTensor, elementCount, type Tensor } from "../core/tensor.js";
import { allocate } from "../platform/buffer-pool.js";

/** The offset that lies `count` elements after `start`. */
function advance({ datatype, bytes }: Tensor, start: number, count: number): number {
  return datatype === "BYTES" ? skipStrings(bytes, start, count) : start + count * ELEMENT_SIZE[datatype];
}

export interface Pad {
  /** Counting the batch dimension. */
  readonly axis: number;
  readonly element: Uint8Array;
}

export function paddedSize({ shape, bytes }: Tensor, { axis, element }: Pad, length: number): number {
  return bytes.length + elementCount(shape.with(axis, length - shape[axis]!)) * element.length;
}

/** The parts' rows in one tensor, for the caller to release. They may differ only along the pad's axis. */
export function joinPadded(parts: readonly Tensor[], pad: Pad, length: number): Tensor {
  const { axis, element } = pad;
  const { name, datatype, shape } = parts[0]!;
  const { bytes, owner } = allocate(parts.reduce((size, part) => size + paddedSize(part, pad, length), 0));
  const filler = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const step = elementCount(shape.slice(axis + 1));
  let at = 0;
  let rows = 0;
  for (const part of parts) {
    const own = part.shape[axis]!;
    const gap = (length - own) * step * element.length;
    for (let lines = elementCount(part.shape.slice(0, axis)), start = 0; lines > 0; lines--) {
      const end = advance(part, start, own * step);
      bytes.set(part.bytes.subarray(start, end), at);
      at += end - start;
      if (gap > 0) filler.fill(element, at, at + gap);
      at += gap;
      start = end;
    }
    rows += part.shape[0]!;
  }
  return createTensor(name, datatype, shape.with(0, rows).with(axis, length), bytes, owner);
}

/** The starts and ends, in turn, of the bytes that lie within `kept`. No axis after `last` is cut. */
function keptRanges(tensor: Tensor, kept: readonly number[], last: number): number[] {
  const { shape } = tensor;
  const steps = shape.map((_, axis) => elementCount(shape.slice(axis + 1)));
  const ranges: number[] = [];
  let at = 0;
  function visit(axis: number): void {
    if (axis < last) {
      for (let i = 0; i < kept[axis]!; i++) visit(axis + 1);
    } else {
      const end = advance(tensor, at, kept[axis]! * steps[axis]!);
      ranges.push(at, end);
      at = end;
    }
    at = advance(tensor, at, (shape[axis]! - kept[axis]!) * steps[axis]!);
  }
  visit(0);
  return ranges;
}

/** The first `length` along each of `axes`, for the caller to release. A view, where that is one stretch. */
export function trim(tensor: Tensor, axes: readonly number[], length: number): Tensor {
  const { name, datatype, shape } = tensor;
  if (axes.every((axis) => shape[axis] === length)) {
    tensor.owner?.retain();
    return tensor;
  }
  const kept = shape.map((dim, axis) => (axes.includes(axis) ? length : dim));
  const ranges = keptRanges(tensor, kept, Math.max(...axes));
  if (ranges.length === 2) {
    tensor.owner?.retain();
    return createTensor(name, datatype, kept, tensor.bytes.subarray(ranges[0], ranges[1]), tensor.owner);
  }
  let size = 0;
  for (let i = 0; i < ranges.length; i += 2) size += ranges[i + 1]! - ranges[i]!;
  const { bytes, owner } = allocate(size);
  for (let i = 0, at = 0; i < ranges.length; i += 2) {
    bytes.set(tensor.bytes.subarray(ranges[i], ranges[i + 1]), at);
    at += ranges[i + 1]! - ranges[i]!;
  }
  return createTensor(name, datatype, kept, bytes, owner);
}
