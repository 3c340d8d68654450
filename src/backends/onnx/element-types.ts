import type { Datatype } from "../../core/datatype.js";

/** ONNX's number for each element type that the protocol can carry. */
export const ONNX_ELEMENT_TYPE: Readonly<Record<Datatype, number>> = {
  FP32: 1,
  UINT8: 2,
  INT8: 3,
  UINT16: 4,
  INT16: 5,
  INT32: 6,
  INT64: 7,
  BYTES: 8,
  BOOL: 9,
  FP16: 10,
  FP64: 11,
  UINT32: 12,
  UINT64: 13,
  BF16: 16,
};

const DATATYPE_OF = new Map(
  Object.entries(ONNX_ELEMENT_TYPE).map(([name, type]) => [type, name as Datatype]),
);

export function datatypeOfElement(type: number): Datatype | undefined {
  return DATATYPE_OF.get(type);
}

/** `ONNXType`: what kind of thing a value is. */
export const ValueKind = { tensor: 1, sequence: 2, map: 3, optional: 6 } as const;
