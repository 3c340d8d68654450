export function bytesOf(array) {
  return Buffer.from(array.buffer, array.byteOffset, array.byteLength);
}

export function int32s(bytes) {
  return Array.from(new Int32Array(new Uint8Array(bytes).buffer));
}

export function float32s(bytes) {
  return Array.from(new Float32Array(new Uint8Array(bytes).buffer));
}

/** BYTES elements, each after its length. */
export function packed(...elements) {
  const pieces = elements.map((element) => Buffer.from(element));
  return Buffer.concat(pieces.flatMap((piece) => [bytesOf(Uint32Array.of(piece.length)), piece]));
}

/** The input of most of the generated models, as one row unless a shape is given. */
export function int32Input(values, shape = [1, values.length]) {
  return { name: "IN", datatype: "INT32", shape, bytes: bytesOf(Int32Array.from(values)) };
}

export function float32Input(name, values, shape = [1, values.length]) {
  return { name, datatype: "FP32", shape, bytes: bytesOf(Float32Array.from(values)) };
}

/** Values that differ from those of every other seed at every index. */
export function pattern(length, seed = 0) {
  const values = new Int32Array(length);
  for (let i = 0; i < length; i++) values[i] = seed * 1_000_003 + i;
  return values;
}

export function times(count, make) {
  return Array.from({ length: count }, (_, index) => make(index));
}
