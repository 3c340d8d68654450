import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { LATEST_VERSION } from "../../src/core/request.js";
import { createTensor } from "../../src/core/tensor.js";
import { toInferRequest, toInferResult, toTensor, toTensorValue } from "../../src/core/values.js";

const refusal = (fragment: string) =>
  expect.objectContaining({ code: "invalid_argument", message: expect.stringContaining(fragment) });

test.each([
  ["UINT8", { data: Uint8ClampedArray.of(1, 255) }, Uint8Array.of(1, 255)],
  ["INT16", { data: Int16Array.of(9, -1, 2).subarray(1) }, Int16Array.of(-1, 2)],
  ["FP32", { data: runInNewContext("Float32Array.of(0.5, 2)") }, Float32Array.of(0.5, 2)],
  ["FP32", { data: [3.4028235e38, -Infinity], datatype: "FP32" }, Float32Array.of(3.4028235e38, -Infinity)],
  ["FP64", { data: [NaN, 3n], datatype: "FP64" }, Float64Array.of(NaN, 3)],
  ["FP16", { data: [0.1, 65_519], datatype: "FP16" }, Float32Array.of(0.0999755859375, 65_504)],
  ["BF16", { data: Float32Array.of(257, -0), datatype: "BF16" }, Float32Array.of(256, -0)],
  ["INT64", { data: [-5, 2n ** 63n - 1n], datatype: "INT64" }, BigInt64Array.of(-5n, 2n ** 63n - 1n)],
  ["UINT32", { data: BigInt64Array.of(0n, 4294967295n), datatype: "UINT32" }, Uint32Array.of(0, 4294967295)],
  ["BOOL", { data: [true, false] }, Uint8Array.of(1, 0)],
  ["BYTES", { data: ["é", Uint8Array.of(0, 255)] }, [Uint8Array.of(0xc3, 0xa9), Uint8Array.of(0, 255)]],
])("%s goes in, comes out, and can be fed on (%#)", (datatype, input, data) => {
  const tensor = toTensor("x", input);
  const value = toTensorValue(tensor);
  expect(value).toEqual({ datatype, shape: [2], data });
  expect(toTensor("x", value)).toEqual(tensor);
});

test.each([
  [
    { data: [1, 300], datatype: "INT8" },
    "element 1 does not fit INT8: expected an integer from -128 to 127, got 300",
  ],
  [{ data: Int32Array.of(-1), datatype: "UINT32" }, "got -1"],
  [{ data: [1.5], datatype: "INT32" }, "got 1.5"],
  [{ data: [2 ** 53], datatype: "INT64" }, "as a bigint beyond 2^53"],
  [{ data: [2n ** 64n], datatype: "UINT64" }, "got 18446744073709551616"],
  [{ data: [1e40], datatype: "FP32" }, "got 1e+40"],
  [{ data: [65_520], datatype: "FP16" }, "got 65520"],
  [{ data: [10n ** 400n], datatype: "FP64" }, "does not fit FP64"],
  [{ data: ["1"], datatype: "FP32" }, "got '1'"],
  [{ data: [[1]], datatype: "FP32" }, "got an array"],
  [{ data: Uint8Array.of(2), datatype: "BOOL" }, "got 2"],
  [{ data: ["a", 1] }, "expected a string or a Uint8Array, got 1"],
  [{ data: [1, 2] }, "set 'datatype'"],
  [{ data: [1], datatype: "float32" }, "got 'float32'"],
  [{ data: [true], shape: [2, 2] }, "expected 4 elements in a flat array for shape [2,2], got 1"],
  [{ data: [true], shape: [-1] }, "got '[-1]'"],
  [Float32Array.of(1), "input 'x': expected { data, shape?, datatype? }"],
])("a bad input is refused (%#)", (input, fragment) => {
  expect(() => toTensor("x", input)).toThrow(refusal(fragment));
});

test("data is copied in both directions, also from unaligned memory", () => {
  const data = Float32Array.of(7);
  const tensor = toTensor("x", { data, shape: [] });
  data.fill(0);
  const pooled = Buffer.concat([Buffer.alloc(1), tensor.bytes]).subarray(1);
  const value = toTensorValue(createTensor("x", "FP32", [], pooled));
  pooled.fill(0);
  expect(value).toEqual({ datatype: "FP32", shape: [], data: Float32Array.of(7) });
});

test("options become a request", () => {
  expect(toInferRequest("m", {})).toMatchObject({
    modelVersion: LATEST_VERSION,
    id: "",
    parameters: undefined,
  });
  const parameters = { whole: 3, half: 0.5, huge: 1e30, flag: true, text: "t" };
  const outputs = ["a", { name: "b", classification: 2 }];
  expect(toInferRequest("m", { x: { data: [true] } }, { version: 2, id: "r", parameters, outputs })).toEqual({
    modelName: "m",
    modelVersion: 2,
    id: "r",
    parameters: new Map(Object.entries({ ...parameters, whole: 3n })),
    inputs: [createTensor("x", "BOOL", [1], Uint8Array.of(1))],
    outputs: [
      { name: "a", classification: 0 },
      { name: "b", classification: 2 },
    ],
  });
});

test.each([
  [{ version: 1.5 }, "version, got 1.5"],
  [{ id: 7 }, "id, got 7"],
  [{ parameters: { p: null } }, "parameter 'p' has invalid type"],
  [{ parameters: { p: 2n ** 64n } }, "a 64-bit bigint"],
  [{ outputs: [{ name: "y", classification: -1 }] }, "classification, got -1"],
])("bad options are refused (%#)", (options, fragment) => {
  expect(() => toInferRequest("m", {}, options)).toThrow(refusal(fragment));
});

test("a result can hold an output of any name", () => {
  const outputs = [toTensor("__proto__", { data: [true] })];
  const result = toInferResult({
    modelName: "m",
    modelVersion: 1,
    id: "r",
    parameters: new Map([["n", 1n]]),
    outputs,
  });
  expect(result).toMatchObject({ modelName: "m", modelVersion: 1, id: "r", parameters: { n: 1n } });
  expect(Object.keys(result.outputs)).toEqual(["__proto__"]);
});
