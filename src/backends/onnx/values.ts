// Converts between tensors and ONNX Runtime's values.
import { constants } from "node:buffer";
import { LENGTH_PREFIX, skipStrings, writeLengthPrefix } from "../../core/byte-strings.js";
import { type Datatype, ELEMENT_SIZE } from "../../core/datatype.js";
import { invalidArgument, NesoError } from "../../core/error.js";
import { elementCount, type Tensor } from "../../core/tensor.js";
import { type Address, addressOf, copyInto, viewOf } from "../../platform/native.js";
import { ortApi } from "./c-api.js";
import { datatypeOfElement, ONNX_ELEMENT_TYPE, ValueKind } from "./element-types.js";

/** A tensor by its address, which is how one crosses to another thread without a copy. */
export interface NativeTensor {
  readonly datatype: Datatype;
  readonly shape: readonly number[];
  readonly address: Address;
  readonly length: number;
}

/** A result whose layout differs from ONNX Runtime's, and so was built in a buffer of its own. */
export interface BuiltTensor {
  readonly datatype: Datatype;
  readonly shape: readonly number[];
  readonly bytes: Uint8Array<ArrayBuffer>;
}

/** `scalars` names the tensors that have the shape [1] in the protocol, and no dims in the graph. */
export function nativeTensor(
  { name, datatype, shape, bytes }: Tensor,
  scalars: ReadonlySet<string>,
): NativeTensor {
  return { datatype, shape: scalars.has(name) ? [] : shape, address: addressOf(bytes), length: bytes.length };
}

export function dimensionsOf(info: Address): number[] {
  const ort = ortApi();
  const shape = new Array<number>(ort.GetDimensionsCount(info)).fill(0);
  if (shape.length > 0) ort.GetDimensions(info, shape, shape.length);
  return shape;
}

/** Numbers are not copied. The caller releases the value. */
export function createValue({ datatype, shape, address, length }: NativeTensor): Address {
  const ort = ortApi();
  const type = ONNX_ELEMENT_TYPE[datatype];
  if (datatype !== "BYTES") {
    return ort.CreateTensorWithDataAsOrtValue(ort.cpuMemory, address, length, shape, shape.length, type);
  }
  const value = ort.CreateTensorAsOrtValue(ort.allocator, shape, shape.length, type);
  try {
    // Sizing each element and copying into it keeps NUL bytes, where the C-string calls would cut.
    const bytes = viewOf(address, length);
    for (let index = 0, at = 0; at < length; index++) {
      const start = at + LENGTH_PREFIX;
      at = skipStrings(bytes, at, 1);
      if (at === start) continue;
      copyInto(
        ort.GetResizedStringTensorElementBuffer(value, index, at - start),
        address + start,
        at - start,
      );
    }
    return value;
  } catch (error) {
    ort.ReleaseValue(value);
    throw error;
  }
}

function readStrings(value: Address, count: number): Uint8Array<ArrayBuffer> {
  const ort = ortApi();
  const joined = new Uint8Array(ort.GetStringTensorDataLength(value));
  const offsets = new BigUint64Array(count);
  if (joined.length > 0) ort.GetStringTensorContent(value, joined, joined.length, offsets, count);
  const bytes = new Uint8Array(joined.length + LENGTH_PREFIX * count);
  for (let i = 0, at = 0; i < count; i++) {
    const element = joined.subarray(Number(offsets[i]), i + 1 < count ? Number(offsets[i + 1]) : undefined);
    writeLengthPrefix(bytes, at, element.length);
    bytes.set(element, at + LENGTH_PREFIX);
    at += LENGTH_PREFIX + element.length;
  }
  return bytes;
}

function readTensor(value: Address): NativeTensor | BuiltTensor {
  const ort = ortApi();
  const info = ort.GetTensorTypeAndShape(value);
  const datatype = datatypeOfElement(ort.GetTensorElementType(info))!;
  const shape = dimensionsOf(info);
  ort.ReleaseTensorTypeAndShapeInfo(info);
  const count = elementCount(shape);
  if (datatype === "BYTES") return { datatype, shape, bytes: readStrings(value, count) };
  const length = count * ELEMENT_SIZE[datatype];
  if (length > constants.MAX_LENGTH) {
    throw invalidArgument(`an output of ${length} bytes exceeds Node's limit of ${constants.MAX_LENGTH}`);
  }
  return { datatype, shape, address: ort.GetTensorMutableData(value), length };
}

/** One row for each map, with its values in the order of their sorted keys. */
function readMaps(sequence: Address): BuiltTensor {
  const ort = ortApi();
  const rows = ort.GetValueCount(sequence);
  let bytes = new Uint8Array(0);
  for (let row = 0; row < rows; row++) {
    const map = ort.GetValue(sequence, row, ort.allocator);
    let values = 0;
    try {
      values = ort.GetValue(map, 1, ort.allocator);
      const { address, length } = readTensor(values) as NativeTensor;
      if (row === 0) bytes = new Uint8Array(rows * length);
      if (bytes.length !== rows * length) throw new NesoError("internal", "its maps differ in size");
      copyInto(bytes.subarray(row * length), address, length);
    } finally {
      ort.ReleaseValue(values);
      ort.ReleaseValue(map);
    }
  }
  return { datatype: "FP32", shape: [rows, rows && bytes.length / rows / ELEMENT_SIZE.FP32], bytes };
}

/** Undefined for an optional output that holds nothing. A native tensor lives as long as the value. */
export function readValue(value: Address): NativeTensor | BuiltTensor | undefined {
  const ort = ortApi();
  if (!ort.HasValue(value)) return undefined;
  return ort.GetValueType(value) === ValueKind.tensor ? readTensor(value) : readMaps(value);
}
