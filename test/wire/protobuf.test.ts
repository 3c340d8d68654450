import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { NesoError } from "../../src/core/error.js";
import { decodeModelInferRequest } from "../../src/wire/protobuf/infer-request.js";
import { encodeModelInferResponse } from "../../src/wire/protobuf/infer-response.js";
import { encodeInfer } from "../support/grpc.js";
import { runPython } from "../support/python.js";
import { SAMPLES } from "../support/samples.js";
import { bytesOf, packed, pattern } from "../support/tensors.js";

const SEED = 1;
const LIMIT = 1 << 20;

const base64 = (bytes) => bytesOf(bytes).toString("base64");
const plain = (model) => fc.record(model, { noNullPrototype: true });

// Long texts and tensors have lengths of several bytes, and long tensors are sent without a copy.
const text = fc.oneof(
  fc.string(),
  fc.string({ unit: "binary" }),
  fc.string({ minLength: 120, maxLength: 140 }),
);
const longBytes = fc.integer({ min: 4090, max: 4100 }).map((length) => bytesOf(pattern(length, length)));
const bytes = fc.oneof({ arbitrary: fc.uint8Array(), weight: 8 }, { arbitrary: longBytes, weight: 1 });
const shape = fc.array(fc.oneof(fc.nat(200), fc.maxSafeNat()), { maxLength: 5 });
const value = fc.oneof(
  fc.boolean(),
  text,
  fc.double({ noNaN: true, noDefaultInfinity: true }).map((x) => x + 0),
  fc.bigInt(-(2n ** 63n), 2n ** 64n - 1n),
);
const parameters = fc
  .array(fc.tuple(text, value), { maxLength: 3 })
  .map((entries) => (entries.length > 0 ? new Map(entries) : undefined));

const rawTensor = plain({
  name: text,
  datatype: fc.constantFrom(...SAMPLES.map(({ datatype }) => datatype)),
  shape,
  bytes,
});

/** Has `contents`, in protobuf's JSON form, beside the bytes that they stand for. */
const typedTensor = fc
  .constantFrom(...SAMPLES.filter(({ field }) => field))
  .chain(({ datatype, field, array }) => {
    const tensor = (elements, toBytes, toJson) =>
      fc.tuple(text, shape, elements).map(([name, shape, values]) => ({
        name,
        datatype,
        shape,
        bytes: toBytes(values),
        contents: { [field]: Array.from(values, toJson) },
      }));
    if (datatype === "BYTES") return tensor(fc.array(fc.uint8Array()), (values) => packed(...values), base64);
    if (datatype === "BOOL") return tensor(fc.uint8Array({ max: 1 }), bytesOf, Boolean);
    const arbitraryOfArray = fc[array.constructor.name.replace(/^./, (first) => first.toLowerCase())];
    // Python refuses the largest FP32 when it is spelt as a double.
    const bound = datatype === "FP32" ? { min: -(2 ** 127), max: 2 ** 127 } : {};
    return tensor(arbitraryOfArray({ noNaN: true, ...bound }), bytesOf, (x) =>
      Object.is(x, -0) ? "-0.0" : String(x),
    );
  });

const message = (members) =>
  plain({
    modelName: text,
    modelVersion: fc.integer({ min: -1, max: 1000 }),
    id: text,
    parameters,
    ...members,
  });

function parameterJson(value) {
  if (typeof value === "bigint")
    return { [value < 2n ** 63n ? "int64_param" : "uint64_param"]: String(value) };
  return { [{ boolean: "bool_param", number: "double_param", string: "string_param" }[typeof value]]: value };
}

function commonJson({ modelName, modelVersion, id, parameters = [] }) {
  return {
    model_name: modelName,
    model_version: modelVersion < 0 ? "" : String(modelVersion),
    id,
    parameters: Object.fromEntries([...parameters].map(([name, value]) => [name, parameterJson(value)])),
  };
}

const tensorJson = ({ name, datatype, shape, contents }) => ({
  name,
  datatype,
  shape: shape.map(String),
  parameters: {},
  contents,
});
const rawJson = (tensors) => tensors.filter(({ contents }) => !contents).map(({ bytes }) => base64(bytes));

const decode = (encoded) => decodeModelInferRequest({ bytes: encoded, owner: undefined }, LIMIT);

describe("requests that Python wrote", () => {
  const requests = fc.sample(
    message({
      inputs: fc.oneof(fc.array(rawTensor, { maxLength: 4 }), fc.array(typedTensor, { maxLength: 4 })),
      outputs: fc.array(plain({ name: text, classification: fc.nat(300) }), { maxLength: 3 }),
    }),
    { seed: SEED, numRuns: 600 },
  );
  let encoded = [];
  beforeAll(async () => {
    const cases = requests.map((request) => ({
      ...commonJson(request),
      inputs: request.inputs.map(tensorJson),
      outputs: request.outputs.map(({ name, classification }) => ({
        name,
        parameters: { classification: { int64_param: classification } },
      })),
      raw_input_contents: rawJson(request.inputs),
    }));
    encoded = (await runPython("protobuf_oracle.py", cases, ["write"])).map((text) =>
      Buffer.from(text, "base64"),
    );
  });

  const comparable = ({ messageBytes: _, ...request }) => ({
    ...request,
    inputs: request.inputs.map(({ name, datatype, shape, bytes }) => ({
      name,
      datatype,
      shape,
      bytes: base64(bytes),
    })),
  });

  test("are decoded", () => {
    for (const [at, request] of requests.entries())
      expect(comparable(decode(encoded[at]))).toEqual(comparable(request));
  });

  test("carry the size of the message that they keep in memory", () => {
    for (const bytes of encoded) {
      const { inputs, messageBytes } = decode(bytes);
      if (inputs.length === 0) expect(messageBytes).toBe(0);
      else expect([0, bytes.length]).toContain(messageBytes);
    }
    expect(encoded.some((bytes) => decode(bytes).messageBytes > 0)).toBe(true);
  });

  test("may have fields that we do not know", () => {
    // Fields 100 to 103: a varint, eight bytes, a string and four bytes.
    const unknown = Buffer.from("a006ff01" + "a9060102030405060708" + "b206026869" + "bd0601020304", "hex");
    for (const [at, request] of requests.entries()) {
      expect(comparable(decode(Buffer.concat([unknown, encoded[at], unknown])))).toEqual(comparable(request));
    }
  });

  test("are decoded or refused as the client's fault, however they are damaged", () => {
    const edit = fc.tuple(
      fc.nat(),
      fc.nat(3),
      fc.oneof(fc.uint8Array({ maxLength: 3 }), fc.constant(Buffer.alloc(9, 255))),
    );
    const outcomes = new Set();
    fc.assert(
      fc.property(
        fc.nat(requests.length - 1),
        fc.array(edit, { minLength: 1, maxLength: 3 }),
        (index, edits) => {
          let damaged = encoded[index];
          for (const [place, removed, inserted] of edits) {
            const at = place % (damaged.length + 1);
            damaged = Buffer.concat([damaged.subarray(0, at), inserted, damaged.subarray(at + removed)]);
          }
          try {
            decode(damaged);
            outcomes.add("decoded");
          } catch (error) {
            if (!(error instanceof NesoError) || !["invalid_argument", "unsupported"].includes(error.code))
              throw error;
            outcomes.add("refused");
          }
        },
      ),
      { seed: SEED, numRuns: 30_000 },
    );
    expect(outcomes).toEqual(new Set(["decoded", "refused"]));
  });
});

describe("what other encoders may write", () => {
  const field = (number, ...parts) => {
    const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
    return Buffer.concat([Buffer.of((number << 3) | 2, body.length), body]);
  };
  const input = (datatype, ...parts) =>
    decode(field(5, field(1, "IN"), field(2, datatype), ...parts)).inputs[0];

  test("lists that are not packed", () => {
    const tensor = input(
      "INT8",
      [0x18, 1, 0x18, 2],
      field(5, [0x10, 5], [0x10, 0xff, 0xff, 0xff, 0xff, 0x0f]),
    );
    expect([tensor.shape, [...tensor.bytes]]).toEqual([
      [1, 2],
      [5, 255],
    ]);
  });

  test("contents in several pieces, which protobuf joins", () => {
    expect([...input("INT8", field(5, field(2, [1, 2])), field(5, field(2, [3]))).bytes]).toEqual([1, 2, 3]);
  });

  test("but not a float that is split between two lists", () => {
    expect(() => input("FP32", field(5, field(6, [0, 0]), field(6, [0, 0])))).toThrow(
      "malformed protobuf message",
    );
  });
});

test("raw tensors are views of the message", () => {
  const encoded = encodeInfer("m", [{ name: "IN", datatype: "UINT8", shape: [1], bytes: Buffer.of(1) }]);
  const [tensor] = decode(encoded).inputs;
  encoded[encoded.length - 1] = 2;
  expect([...tensor.bytes]).toEqual([2]);
});

test("Python reads the responses that we write", async () => {
  const cases = fc.sample(
    fc.tuple(
      message({ outputs: fc.array(rawTensor, { maxLength: 4 }) }),
      fc.option(text, { nil: undefined, freq: 2 }),
    ),
    { seed: SEED, numRuns: 600 },
  );
  const encoded = cases.map(([response, streamError]) => {
    const framed = Buffer.concat(encodeModelInferResponse(response, streamError).map(({ bytes }) => bytes));
    expect([framed[0], framed.readUInt32BE(1)]).toEqual([0, framed.length - 5]);
    return {
      type: streamError === undefined ? "ModelInferResponse" : "ModelStreamInferResponse",
      bytes: base64(framed.subarray(5)),
    };
  });
  const read = await runPython("protobuf_oracle.py", encoded, ["read"]);
  cases.forEach(([response, streamError], at) => {
    const expected = {
      ...commonJson(response),
      outputs: response.outputs.map(tensorJson),
      raw_output_contents: rawJson(response.outputs),
    };
    expect(read[at]).toEqual(
      streamError === undefined ? expected : { error_message: streamError, infer_response: expected },
    );
  });
});

test("a response that no gRPC message can hold is refused", () => {
  const bytes = Buffer.allocUnsafeSlow(1 << 24);
  const outputs = Array(128).fill({ name: "OUT", datatype: "UINT8", shape: [bytes.length], bytes });
  const response = { modelName: "m", modelVersion: 1, id: "", parameters: undefined, outputs };
  expect(() => encodeModelInferResponse(response)).toThrow("a gRPC message holds at most");
});
