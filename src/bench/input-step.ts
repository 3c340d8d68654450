// One step of perf_analyzer's input format: a row for each input, whose type and shape the model supplies.
import { countStrings, packStrings } from "../core/byte-strings.js";
import { ELEMENT_SIZE } from "../core/datatype.js";
import { quote } from "../core/error.js";
import type { TensorMetadata } from "../core/metadata.js";
import { didYouMean } from "../core/suggest.js";
import { createTensor, elementCount, formatShape, MAX_RANK, type Tensor } from "../core/tensor.js";
import { readTensorData } from "../wire/json/read-data.js";
import type { Scanner } from "../wire/json/scanner.js";

export interface SampledModel {
  readonly name: string;
  /** As the model's metadata gives them. */
  readonly inputs: readonly TensorMetadata[];
  /** Whether their first dimension is the batch. */
  readonly batched: boolean;
}

/** What a step says about one input. Elements are read last, as their shape may follow them. */
interface Row {
  shape?: number[];
  elements?: { at: number; count: number };
  raw?: Uint8Array;
}

const OPEN_OBJECT = 0x7b;

function readShape(scanner: Scanner): number[] {
  const shape: number[] = [];
  for (let more = scanner.firstItem("shape"); more; more = scanner.nextItem()) {
    if (shape.push(scanner.readCount("shape")) > MAX_RANK) {
      throw scanner.fault(`expected a shape of at most ${MAX_RANK} dimensions`);
    }
  }
  return shape;
}

function readBase64(scanner: Scanner): Uint8Array {
  const text = scanner.readString("b64");
  // Node's decoder skips what it does not know.
  if (/[^\w+/=\s-]/.test(text)) throw scanner.fault("'b64' is not base64");
  return Buffer.from(text, "base64");
}

function scanRow(scanner: Scanner, row: Row, isContent: boolean): Row {
  if (scanner.peek() !== OPEN_OBJECT) {
    row.elements = { at: scanner.at, count: scanner.skipValue() };
    return row;
  }
  for (let key = scanner.firstKey("data"); key !== undefined; key = scanner.nextKey()) {
    if (key === "content" && !isContent) scanRow(scanner, row, true);
    else if (key === "shape") row.shape = readShape(scanner);
    else if (key === "b64") row.raw = readBase64(scanner);
    else throw scanner.fault(`expected 'content', 'shape' or 'b64', got ${quote(key)}`);
  }
  return row;
}

/** One variable dim follows from the number of elements. */
function inferShape(scanner: Scanner, dims: readonly number[], count: number): number[] {
  const fixed = dims.filter((dim) => dim !== -1);
  if (dims.length - fixed.length > 1) {
    throw scanner.fault(`its dims are ${formatShape(dims)}, so write {"content": [...], "shape": [...]}`);
  }
  return dims.map((dim) => (dim === -1 ? Math.ceil(count / elementCount(fixed)) : dim));
}

function readRow(scanner: Scanner, input: TensorMetadata, batched: boolean, mostBytes: number): Tensor {
  const { name, datatype } = input;
  let { shape, elements, raw } = scanRow(scanner, {}, false);
  if (!elements === !raw) throw scanner.fault("expected exactly one of 'content' and 'b64'");
  // Bytes without length prefixes, such as an image file, are one element.
  if (raw && datatype === "BYTES" && !countStrings(raw).complete) raw = packStrings([raw]);
  const count =
    elements?.count ??
    (datatype === "BYTES" ? countStrings(raw!).count : raw!.length / ELEMENT_SIZE[datatype]);
  shape ??= inferShape(scanner, input.shape.slice(batched ? 1 : 0), count);
  if (count !== elementCount(shape)) {
    throw scanner.fault(
      `expected ${elementCount(shape)} elements for shape ${formatShape(shape)}, got ${count}`,
    );
  }
  if (elements) {
    const end = scanner.at;
    scanner.at = elements.at;
    raw = readTensorData(scanner, datatype, shape, mostBytes);
    scanner.at = end;
  }
  return createTensor(name, datatype, batched ? [1, ...shape] : shape, raw!);
}

export function readStep(scanner: Scanner, model: SampledModel, mostBytes: number): Tensor[] {
  const names = model.inputs.map(({ name }) => name);
  const tensors: Tensor[] = [];
  for (let key = scanner.firstKey("data"); key !== undefined; key = scanner.nextKey()) {
    const input = model.inputs[names.indexOf(key)];
    if (input === undefined) {
      const hint = didYouMean(key, names) || `; the inputs are ${names.map(quote).join(", ")}`;
      throw scanner.fault(`there is no input ${quote(key)}${hint}`);
    }
    scanner.refuseRepeat(
      key,
      tensors.find(({ name }) => name === key),
    );
    scanner.role = "input";
    scanner.tensorName = key;
    tensors.push(readRow(scanner, input, model.batched, mostBytes));
    scanner.role = "";
  }
  return tensors;
}
