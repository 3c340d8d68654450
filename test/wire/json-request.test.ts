import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { NesoError } from "../../src/core/error.js";
import { Owner } from "../../src/core/owner.js";
import { MAX_REQUEST_ITEMS } from "../../src/core/request.js";
import { decodeInferRequest } from "../../src/wire/json/request.js";
import { runPython } from "../support/python.js";

const CONTEXT = { modelName: "m", maxTensorBytes: 100_000 };
const X = { name: "x", datatype: "INT8", shape: [2], data: [1, 2] };
const BINARY_X = { ...X, data: undefined, parameters: { binary_data_size: 2 } };

function decode(json, binary = [], owner = undefined) {
  const header = Buffer.from(
    typeof json === "string" || json instanceof Uint8Array ? json : JSON.stringify(json),
  );
  return decodeInferRequest(Buffer.concat([header, Uint8Array.from(binary)]), header.length, owner, CONTEXT);
}

function refusalOf(json, binary = []) {
  try {
    decode(json, binary);
    return undefined;
  } catch (error) {
    if (!(error instanceof NesoError) || error.code !== "invalid_argument") throw error;
    return error.message;
  }
}

const withInput = (changes) => ({ inputs: [{ ...X, ...changes }] });
const nested = (depth, core) => JSON.parse("[".repeat(depth) + core + "]".repeat(depth));

test("members come in any order, with a BOM, escaped keys and unknown keys", () => {
  const members = [
    String.raw`"n\u0061me": "é"`,
    '"datatype": "BYTES"',
    '"shape": [ 2, 1 ]',
    String.raw`"data": [["]"], ["\"["]]`,
    '"extra": {"data": [null, NaN]}',
  ];
  const shuffled = fc.shuffledSubarray(members, { minLength: members.length });
  for (const order of fc.sample(shuffled, { seed: 3, numRuns: 60 })) {
    expect(decode(`\ufeff { "x": [{}], "inputs": [{${order}}] }\r\n`).inputs).toEqual([
      {
        name: "é",
        datatype: "BYTES",
        shape: [2, 1],
        bytes: Uint8Array.of(1, 0, 0, 0, 93, 2, 0, 0, 0, 34, 91),
      },
    ]);
  }
});

test("parameters keep their types, and binary_data_output is consumed", () => {
  const parameters =
    '{"a":18446744073709551615,"b":1.0,"c":"\\n","d":false,"e":-Infinity,"binary_data_output":true}';
  const outputs = '[{"name":"y"},{"parameters":{"classification":3,"binary_data":true,"z":[]},"name":"z"}]';
  expect(decode(`{"id":"r","parameters":${parameters},"inputs":[],"outputs":${outputs}}`)).toEqual({
    id: "r",
    parameters: new Map(Object.entries({ a: 2n ** 64n - 1n, b: 1, c: "\n", d: false, e: -Infinity })),
    inputs: [],
    outputs: [
      { name: "y", classification: 0, binary: false },
      { name: "z", classification: 3, binary: true },
    ],
    binaryByDefault: true,
  });
  expect(decode({ inputs: [], parameters: { binary_data_output: true } }).parameters).toBeUndefined();
});

test("data may be nested 100 deep, be empty, or be one bare element", () => {
  expect(decode(withInput({ data: nested(100, "1,2") })).inputs[0].bytes).toEqual(Uint8Array.of(1, 2));
  expect(decode(withInput({ shape: [2, 0], data: [[], []] })).inputs[0].bytes).toHaveLength(0);
  expect(decode(withInput({ shape: [], data: 7 })).inputs[0].bytes).toEqual(Uint8Array.of(7));
});

test("binary inputs borrow the body, and others get aligned memory that can be transferred if large", () => {
  let freed = false;
  const owner = new Owner(() => {
    freed = true;
  });
  const large = { ...X, datatype: "FP64", shape: [2048], data: Array(2048).fill(0) };
  const { inputs } = decode({ inputs: [BINARY_X, X, { ...X, datatype: "FP64" }, large] }, [8, 9], owner);
  expect(inputs.map((input) => input.owner)).toEqual([owner, undefined, undefined, undefined]);
  expect(inputs[0].bytes).toEqual(Uint8Array.of(8, 9));
  expect(inputs[2].bytes.byteOffset % 8).toBe(0);
  expect(inputs[3].bytes.buffer.byteLength).toBe(16_384);
  owner.release();
  expect(freed).toBe(true);
});

describe("a fault says what is wrong and where", () => {
  const tooMany = (item) => Array.from({ length: MAX_REQUEST_ITEMS + 1 }, (_, i) => item(i));
  const half = { ...X, datatype: "FP64", shape: [7000], data: Array(7000).fill(0) };

  test.each([
    ["", "failed to parse the request JSON buffer: expected '{' at byte 0, got the end of the text"],
    ['{"inputs":[]}}', "expected the end of the text at byte 13, got '}'"],
    ['{"inputs":[],"inputs":[]}', "'inputs' is given twice"],
    [{}, "model 'm': Unable to parse 'inputs': it is missing"],
    [{ id: 1, inputs: [] }, "attempt to access JSON non-string as string, got '1' at byte 6"],
    [withInput({ name: undefined }), "input at index 0: Unable to parse 'name'"],
    [withInput({ datatype: "float" }), "got 'float'"],
    [
      withInput({ shape: [-1] }),
      "Unable to parse 'shape': attempt to access JSON non-unsigned-integer as unsigned-integer",
    ],
    [withInput({ shape: Array(33).fill(1) }), "at most 32 dimensions"],
    [withInput({ shape: [2 ** 53] }), "exceeds the maximum allowed value"],
    [withInput({ shape: [2 ** 40, 2 ** 40] }), "causes total element count to exceed maximum size of"],
    [withInput({ shape: [2 ** 52], datatype: "FP32" }), "byte size overflow for input 'x'"],
    [withInput({ shape: [100_001] }), "100001 bytes exceeds the maximum allowed value"],
    [{ inputs: [half, half] }, "44000 bytes are left"],
    [withInput({ datatype: "BYTES", data: ["", "a".repeat(99_993)] }), "100001 bytes exceeds"],
    [withInput({ shape: [90_000] }), "expected 90000 elements for shape [90000], got 2"],
    [withInput({ data: [1] }), "does not match true shape"],
    [
      withInput({
        data: [
          [1, 2],
          [3, 4],
        ],
      }),
      "expected 2 elements for shape [2], got 4",
    ],
    [
      withInput({ data: [1, 300] }),
      "model 'm', input 'x': Unable to parse 'data': element 1 does not fit INT8: expected an integer from -128 to 127, got '300' at byte 63",
    ],
    [withInput({ datatype: "BYTES" }), "attempt to access JSON non-string as string"],
    [withInput({ data: nested(101, "1,2") }), "JSON nesting depth exceeds maximum allowed limit (100)"],
    [`{"x":${'{"a":['.repeat(50_000)}}`, "JSON nesting depth exceeds maximum allowed limit (100)"],
    [withInput({ data: undefined }), "got neither"],
    [withInput({ parameters: { binary_data_size: 0 } }), "got both"],
    [{ inputs: [], parameters: { p: [] } }, "parameter 'p' has invalid type"],
    [{ inputs: [], parameters: { p: null } }, "parameter 'p' has invalid type"],
    ['{"inputs":[],"parameters":{"p":18446744073709551616}}', "parameter 'p' does not fit 64 bits"],
    [{ inputs: [], parameters: { binary_data_output: 1 } }, "expected true or false, got '1'"],
    [
      { inputs: [], outputs: [{ name: "y", parameters: { classification: 1.5 } }] },
      "output 'y': Unable to parse 'classification'",
    ],
    [{ inputs: tooMany(() => X) }, "at most 4096 inputs"],
    [{ inputs: [], outputs: tooMany(() => ({ name: "y" })) }, "at most 4096 outputs"],
    [{ inputs: [], parameters: Object.fromEntries(tooMany((i) => [i, i])) }, "at most 4096 parameters"],
  ])("case %#", (json, fragment) => {
    expect(refusalOf(json)).toContain(fragment);
  });

  test("binary data of the wrong size", () => {
    expect(refusalOf({ inputs: [BINARY_X] }, [1])).toContain(
      "unexpected size for input 'x': expected 2 bytes",
    );
    expect(refusalOf({ inputs: [BINARY_X] }, [1, 2, 3])).toContain("unexpected additional input data");
    expect(() => decodeInferRequest(Buffer.from("{}"), 3, undefined, CONTEXT)).toThrow(
      "the body has 2 bytes",
    );
  });

  test("shared memory beside another way to carry the tensor", () => {
    const parameters = { shared_memory_region: "r", shared_memory_byte_size: 2 };
    expect(refusalOf(withInput({ parameters }))).toContain("expected neither 'data' nor");
    const binary = { ...BINARY_X, parameters: { ...parameters, binary_data_size: 2 } };
    expect(refusalOf({ inputs: [binary] }, [1, 2])).toContain("expected neither 'data' nor");
    const outputs = [{ name: "y", parameters: { ...parameters, binary_data: true } }];
    expect(refusalOf({ inputs: [], outputs })).toContain("can't set both");
  });
});

describe("damaged documents", () => {
  const REQUEST =
    Buffer.from(String.raw`{"id":"é\u00e9😀\ud83d\ude00\n","parameters":{"p":-1.5e3,"q":true,"r":7},"inputs":[
    {"name":"a","shape":[2,3],"datatype":"FP32","data":[[0.123456789,-1e-3, 10],[NaN,-Infinity,0.5E+1]]},
    {"data":[0,-12, 345],"name":"b","shape":[3],"datatype":"INT64"},
    {"name":"c","data":["x\"]","€"],"shape":[2],"datatype":"BYTES","parameters":{"u":[null,{}]}},
    {"name":"d","shape":[2],"datatype":"BOOL","data":[true,false]}],"outputs":[{"name":"y"}]}`);
  const byte = fc.oneof(fc.constantFrom(...Buffer.from('{}[]",:.-+eE019\\u \n')), fc.nat(255));
  const edit = fc.tuple(fc.noBias(fc.nat(REQUEST.length)), fc.nat(2), fc.array(byte, { maxLength: 1 }));
  const mutated = fc.array(edit, { minLength: 1, maxLength: 2 }).map((edits) => {
    const bytes = [...REQUEST];
    for (const [at, removed, added] of edits) bytes.splice(at, removed, ...added);
    return Buffer.from(bytes);
  });
  const truncated = Array.from(REQUEST, (_, length) => REQUEST.subarray(0, length));
  const documents = [
    ...fc.sample(mutated, { seed: 4, numRuns: 8000 }),
    ...truncated,
    ...truncated.map((start) => Buffer.concat([start, Buffer.from("}")])),
  ];
  const areJson = (texts) =>
    runPython(
      "json_oracle.py",
      texts.map((text) => text.toString("hex")),
      ["is_json"],
    );

  test("are skipped under an unknown key exactly when Python's json reads them", async () => {
    const wrapped = documents.map((text) =>
      Buffer.concat([Buffer.from('{"inputs":[],"x":'), text, Buffer.from("}")]),
    );
    const valid = await areJson(wrapped);
    expect(new Set(valid)).toEqual(new Set([true, false]));
    expect(wrapped.filter((text, i) => (refusalOf(text) === undefined) !== valid[i]).map(String)).toEqual([]);
  });

  test("are never accepted when Python refuses them, nor called malformed when it reads them", async () => {
    const valid = await areJson(documents);
    const wrong = documents.filter((text, i) => {
      const refusal = refusalOf(text);
      return valid[i] ? refusal?.includes("failed to parse") : refusal === undefined;
    });
    expect(refusalOf(REQUEST)).toBeUndefined();
    expect(wrong.map(String)).toEqual([]);
  });
});
