// An answer as one run of bytes: a checksum, the length of a JSON description, that description, and each
// tensor's bytes at an aligned offset.
import { crc32 } from "node:zlib";
import { type Datatype, ELEMENT_SIZE, parseDatatype } from "../../core/datatype.js";
import type { Parameters } from "../../core/request.js";
import { createTensor, elementCount, type Tensor } from "../../core/tensor.js";
import { parametersFromText, parametersToText } from "../../wire/json/parameters-text.js";
import { type Sliced, visitBytes } from "./slices.js";

/** Changes with the layout, so that servers of different ages can share a store. */
export const ENTRY_FORMAT = 1;

const CHECKSUM_BYTES = 4;
const PREFIX_BYTES = 8;
const ALIGNMENT = 16;

export interface Answer {
  readonly outputs: readonly Tensor[];
  readonly parameters: Parameters | undefined;
}

type Description = [parameters: string, outputs: [string, Datatype, readonly number[], number][]];

const alignUp = (offset: number) => Math.ceil(offset / ALIGNMENT) * ALIGNMENT;

/** It starts from the key, so an entry is good under no other. */
function* checksum(key: string, entry: Buffer): Sliced<number> {
  let sum = crc32(key);
  yield* visitBytes([entry.subarray(CHECKSUM_BYTES)], (bytes) => {
    sum = crc32(bytes, sum);
  });
  return sum;
}

/** A copy in memory of its own, since an output is often a view of its whole batch. None if it is too large. */
export function* encodeEntry(
  { outputs, parameters }: Answer,
  mostBytes: number,
  checkedKey: string | undefined,
): Sliced<Buffer | undefined> {
  const description: Description = [
    parametersToText(parameters),
    outputs.map(({ name, datatype, shape, bytes }) => [name, datatype, shape, bytes.length]),
  ];
  const text = JSON.stringify(description);
  const textBytes = Buffer.byteLength(text);
  const size = outputs.reduce((end, { bytes }) => alignUp(end) + bytes.length, PREFIX_BYTES + textBytes);
  if (size > mostBytes) return undefined;

  const entry = Buffer.alloc(size);
  entry.writeUInt32LE(textBytes, CHECKSUM_BYTES);
  let at = PREFIX_BYTES + entry.write(text, PREFIX_BYTES);
  const copy = (bytes: Uint8Array) => {
    entry.set(bytes, at);
    at += bytes.length;
  };
  for (const { bytes } of outputs) {
    at = alignUp(at);
    yield* visitBytes([bytes], copy);
  }
  if (checkedKey !== undefined) entry.writeUInt32LE(yield* checksum(checkedKey, entry));
  return entry;
}

function readAnswer(entry: Buffer): Answer {
  let end = PREFIX_BYTES + entry.readUInt32LE(CHECKSUM_BYTES);
  const [parameters, described] = JSON.parse(entry.toString("utf8", PREFIX_BYTES, end)) as Description;
  const outputs = described.map(([name, typeName, shape, length]) => {
    const datatype = parseDatatype(typeName)!;
    const start = alignUp(end);
    end = start + length;
    // An ensemble hands these on to a runtime, which trusts a shape.
    const fitsShape = datatype === "BYTES" || length === elementCount(shape) * ELEMENT_SIZE[datatype];
    if (!fitsShape || end > entry.length) throw new RangeError(`output '${name}' has the wrong size`);
    return createTensor(
      name,
      datatype,
      shape,
      new Uint8Array(entry.buffer, entry.byteOffset + start, length),
    );
  });
  return { outputs, parameters: parametersFromText(parameters) };
}

/** The tensors are views of the entry. None if it is damaged. */
export function* decodeEntry(entry: Buffer, checkedKey: string | undefined): Sliced<Answer | undefined> {
  try {
    if (checkedKey !== undefined && entry.readUInt32LE() !== (yield* checksum(checkedKey, entry))) {
      return undefined;
    }
    return readAnswer(entry);
  } catch {
    return undefined;
  }
}
