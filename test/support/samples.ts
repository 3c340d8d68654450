import { bytesOf, packed } from "./tensors.js";

/**
 * For each datatype, values at its edges: as bytes, as JSON, and as the field of gRPC's typed contents that
 * carries them, if there is one.
 */
export const SAMPLES = [
  ["BOOL", Uint8Array.of(1, 0, 0, 1), "true,false,false,true", "bool"],
  ["UINT8", Uint8Array.of(0, 1, 128, 255), "0,1,128,255", "uint"],
  ["UINT16", Uint16Array.of(0, 1, 256, 65535), "0,1,256,65535", "uint"],
  ["UINT32", Uint32Array.of(0, 1, 2 ** 31, 2 ** 32 - 1), "0,1,2147483648,4294967295", "uint"],
  [
    "UINT64",
    BigUint64Array.of(0n, 1n, 2n ** 53n + 1n, 2n ** 64n - 1n),
    "0,1,9007199254740993,18446744073709551615",
    "uint64",
  ],
  ["INT8", Int8Array.of(-128, -1, 0, 127), "-128,-1,0,127", "int"],
  ["INT16", Int16Array.of(-32768, -1, 0, 32767), "-32768,-1,0,32767", "int"],
  ["INT32", Int32Array.of(-(2 ** 31), -1, 0, 2 ** 31 - 1), "-2147483648,-1,0,2147483647", "int"],
  [
    "INT64",
    BigInt64Array.of(-(2n ** 63n), -1n, 2n ** 53n + 1n, 2n ** 63n - 1n),
    "-9223372036854775808,-1,9007199254740993,9223372036854775807",
    "int64",
  ],
  ["FP16", Uint16Array.of(0x3e00, 0xc000, 0x7bff, 0x7c00), "1.5,-2,65504,Infinity"],
  ["BF16", Uint16Array.of(0x3fc0, 0xc000, 0x4780, 0xff80), "1.5,-2,65536,-Infinity"],
  ["FP32", Float32Array.of(0.1, -0, 1e-45, Infinity), "0.1,-0.0,1e-45,Infinity", "fp32"],
  ["FP64", Float64Array.of(0.1, -0, 5e-324, -Infinity), "0.1,-0.0,5e-324,-Infinity", "fp64"],
  ["BYTES", packed("", "a\0b", "é😀", '"\\\n'), String.raw`"","a\u0000b","é😀","\"\\\n"`, "bytes"],
].map(([datatype, array, json, field]) => ({
  datatype,
  model: `echo_${datatype}`,
  array,
  json,
  field: field && `${field}_contents`,
  input: { name: "IN", datatype, shape: [2, 2], bytes: bytesOf(array) },
}));
