import fc from "fast-check";
import { expect, test } from "vitest";
import { DATATYPES, INTEGER_RANGE } from "../../src/core/datatype.js";
import { createTensor, elementCount } from "../../src/core/tensor.js";
import { toInferRequest, toTensor } from "../../src/core/values.js";
import { decodeInferResponse, encodeInferRequest } from "../../src/wire/json/client-side.js";
import { decodeInferRequest } from "../../src/wire/json/request.js";
import { encodeInferResponse } from "../../src/wire/json/response.js";
import { runPython } from "../support/python.js";

const CONTEXT = { modelName: "m", maxTensorBytes: 1e6 };
const ALL_JSON = { outputs: [], binaryByDefault: false };

function elementOf(datatype) {
  if (datatype in INTEGER_RANGE) return fc.bigInt(...INTEGER_RANGE[datatype]);
  const others = { BOOL: fc.boolean(), BYTES: fc.string({ unit: "grapheme" }), FP64: fc.double() };
  return others[datatype] ?? fc.float({ min: -65_000, max: 65_000 });
}

const anyName = fc.string({ unit: "grapheme", minLength: 1 });
const anyTensor = fc
  .tuple(anyName, fc.constantFrom(...DATATYPES), fc.array(fc.nat(3), { minLength: 1, maxLength: 3 }))
  .chain(([name, datatype, shape]) =>
    fc
      .array(elementOf(datatype), { minLength: elementCount(shape), maxLength: elementCount(shape) })
      .map((data) => toTensor(name, { data, shape, datatype })),
  );
const byName = (item) => item.name;
const cases = fc.sample(
  fc.record({
    id: fc.string({ unit: "grapheme" }),
    tensors: fc.uniqueArray(anyTensor, { selector: byName, maxLength: 5 }),
    binary: fc.array(fc.boolean(), { minLength: 5, maxLength: 5 }),
    outputs: fc.array(fc.record({ name: anyName, binary: fc.boolean(), classification: fc.nat(2) }), {
      maxLength: 2,
    }),
  }),
  { seed: 5, numRuns: 300 },
);

const forPython = ({ name, datatype, shape, bytes }, binary) => ({
  name,
  datatype,
  shape,
  hex: Buffer.from(bytes).toString("hex"),
  binary,
});
const responseOf = (outputs, id = "", parameters = undefined) => ({
  modelName: "m",
  modelVersion: 3,
  id,
  parameters,
  outputs,
});
const join = (header, tensors) => Buffer.concat([header, ...tensors.map((tensor) => tensor.bytes)]);

function encodeMixed({ id, tensors, binary }) {
  const outputs = tensors.map(({ name }, i) => ({ name, classification: 0, binary: binary[i] }));
  const encoded = encodeInferResponse(responseOf(tensors, id), { outputs, binaryByDefault: false });
  return { body: join(encoded.header, encoded.binary), headerLength: encoded.header.length };
}

test("requests that tritonclient writes are read", async () => {
  const requests = cases.map(({ id, tensors, binary, outputs }) => ({
    id,
    outputs,
    // tritonclient sends BF16 only as binary data.
    inputs: tensors.map((tensor, i) => forPython(tensor, binary[i] || tensor.datatype === "BF16")),
  }));
  const bodies = await runPython("http_bodies.py", requests, ["write"]);
  for (const [i, { id, tensors, outputs }] of cases.entries()) {
    expect(
      decodeInferRequest(Buffer.from(bodies[i].hex, "hex"), bodies[i].headerLength, undefined, CONTEXT),
    ).toEqual({
      id,
      inputs: tensors,
      outputs,
      binaryByDefault: outputs.length === 0,
    });
  }
});

test("tritonclient reads responses that mix JSON and binary outputs", async () => {
  const bodies = cases
    .map(encodeMixed)
    .map(({ body, headerLength }) => ({ hex: body.toString("hex"), headerLength }));
  expect(await runPython("http_bodies.py", bodies, ["read"])).toEqual(
    cases.map(({ tensors, binary }) => tensors.map((tensor, i) => forPython(tensor, binary[i]))),
  );
});

test("the client's side and the server's side read each other", () => {
  for (const each of cases) {
    const { id, tensors, outputs } = each;
    const request = {
      ...toInferRequest("m", {}, { id, outputs, parameters: { [id]: 1.5 } }),
      inputs: tensors,
    };
    const header = encodeInferRequest(request);
    expect(decodeInferRequest(join(header, tensors), header.length, undefined, CONTEXT)).toEqual({
      id,
      parameters: request.parameters,
      inputs: tensors,
      outputs: outputs.map((output) => ({ ...output, binary: true })),
      binaryByDefault: true,
    });
    const { body, headerLength } = encodeMixed(each);
    expect(decodeInferResponse(body, headerLength, request)).toEqual(responseOf(tensors, id));
  }
});

test("a listed output follows its own choice, and the others follow the default", () => {
  const [a, b] = ["a", "b"].map((name) => createTensor(name, "UINT8", [1], Uint8Array.of(7)));
  const parameters = new Map(Object.entries({ n: 1n, x: 1, s: '"', b: true }));
  const choice = { outputs: [{ name: "a", classification: 0, binary: false }], binaryByDefault: true };
  const { header, binary } = encodeInferResponse(responseOf([a, b], "r", parameters), choice);
  expect(Buffer.from(header).toString()).toBe(
    '{"model_name":"m","model_version":"3","id":"r","parameters":{"n":1,"x":1.0,"s":"\\"","b":true},"outputs":[' +
      '{"name":"a","datatype":"UINT8","shape":[1],"data":[7]},' +
      '{"name":"b","datatype":"UINT8","shape":[1],"parameters":{"binary_data_size":1}}]}',
  );
  expect(binary).toHaveLength(1);
  expect(binary[0]).toBe(b);
});

test("a header outlives later ones, and a large one has a buffer to itself", () => {
  const counts = [1, 9000, 2, 100_000, 9000, 3];
  const headers = counts.map((count) => {
    const outputs = [createTensor("y", "UINT8", [count], new Uint8Array(count))];
    return encodeInferResponse(responseOf(outputs), ALL_JSON).header;
  });
  const moved = headers.map((header) =>
    header.length < 16_384 ? header : structuredClone(header, { transfer: [header.buffer] }),
  );
  expect(moved.map((header) => JSON.parse(Buffer.from(header).toString()).outputs[0].data.length)).toEqual(
    counts,
  );
});
