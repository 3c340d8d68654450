/** Bytes in one element. BYTES elements have no fixed size: each is a 4-byte length and its bytes. */
export const ELEMENT_SIZE = {
  BOOL: 1,
  UINT8: 1,
  UINT16: 2,
  UINT32: 4,
  UINT64: 8,
  INT8: 1,
  INT16: 2,
  INT32: 4,
  INT64: 8,
  FP16: 2,
  BF16: 2,
  FP32: 4,
  FP64: 8,
  BYTES: 0,
} as const;

export type Datatype = keyof typeof ELEMENT_SIZE;

export const DATATYPES = Object.keys(ELEMENT_SIZE) as Datatype[];

const BY_NAME = new Map<string, Datatype>(DATATYPES.map((datatype) => [datatype, datatype]));

/** Returns the interned name, so that later comparisons are by pointer. */
export function parseDatatype(name: string): Datatype | undefined {
  return BY_NAME.get(name);
}

/** The inclusive range of each integer type. */
export const INTEGER_RANGE: Partial<Record<Datatype, readonly [bigint, bigint]>> = {
  UINT8: [0n, 255n],
  UINT16: [0n, 65_535n],
  UINT32: [0n, 2n ** 32n - 1n],
  UINT64: [0n, 2n ** 64n - 1n],
  INT8: [-128n, 127n],
  INT16: [-32_768n, 32_767n],
  INT32: [-(2n ** 31n), 2n ** 31n - 1n],
  INT64: [-(2n ** 63n), 2n ** 63n - 1n],
};
