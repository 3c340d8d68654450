import { join } from "node:path";
import { expect, test } from "vitest";
import { readInputData } from "../../src/bench/input-data.js";
import { toTensorValue } from "../../src/core/values.js";
import { plain, writeTree } from "../repository/support.js";

const MODEL = {
  name: "m",
  batched: true,
  inputs: [
    { name: "ids", datatype: "INT64", shape: [-1, -1] },
    { name: "text", datatype: "BYTES", shape: [-1, 1] },
    { name: "image", datatype: "UINT8", shape: [-1, -1, -1] },
  ],
};

async function read(content, model = MODEL) {
  const samples = await readInputData([join(writeTree({ "s.json": content }), "s.json")], model);
  return samples.map(({ inputs }) => plain(toTensorValue(inputs[0])));
}

const BIG = 9007199254740993n;
const request = (ids) =>
  `{"id": "}\\"", "inputs": [{"name": "ids", "datatype": "INT64", "shape": [1, ${ids.length}], "data": [${ids}]}]}`;
const STEPS = `{"data": [\r\n{"ids": [1, ${BIG}]},\r\n{"ids": {"content": [3], "shape": [1]}}], "validation_data": []}`;

test.for([
  ["steps", STEPS],
  ["steps with a byte-order mark", `\ufeff${STEPS}`],
  ["steps in UTF-16", Buffer.from(`\ufeff${STEPS}`, "utf16le")],
  ["streams", `{"data": [[{"ids": [1, ${BIG}]}], [{"ids": {"b64": "AwAAAAAAAAA="}}]]}`],
  ["a list of requests", `[${request([1, BIG])}, ${request([3])}]`],
  ["a request on each line", `${request([1, BIG])}\n\n${request([3])}\n`],
])("%s are read exactly", async ([, content]) => {
  expect(await read(content)).toEqual([
    { shape: [1, 2], data: [1n, BIG] },
    { shape: [1, 1], data: [3n] },
  ]);
});

test.for(['["hi"]', '"hi"', '{"b64": "aGk="}', '{"content": {"b64": "AgAAAGhp"}, "shape": [1]}'])(
  "%s is one string",
  async (value) => {
    expect(await read(`{"data": [{"text": ${value}}]}`)).toEqual([{ shape: [1, 1], data: ["hi"] }]);
  },
);

test("a model that does not batch gets no batch dimension", async () => {
  const [{ shape }] = await read('{"data": [{"text": ["a", "b"]}]}', { ...MODEL, batched: false });
  expect(shape).toEqual([2, 1]);
});

test.for([
  [undefined, /s\.json: it does not exist/],
  ["", /has no samples/],
  ['{"data": []}', /has no samples/],
  ["1,2,3", /s\.json:1: expected JSON/],
  ['{"ids": [1]}', /got the key 'ids'/],
  ['{"data": [{"ids": [1]},\n{"idz": [1]}]}', /s\.json:2: .*did you mean 'ids'/],
  ['{"data": [{"ids": [1.5]}]}', /input 'ids'.*does not fit INT64/],
  ['{"data": [{"image": [1, 2]}]}', /write \{"content"/],
  ['{"data": [{"text": ["a", "b"]}]}', /expected 1 elements for shape \[1\], got 2/],
  ['{"data": [{"ids": {"b64": "AAAA"}}]}', /expected 1 elements/],
  ['{"data": [{"ids": {"b64": "*"}}]}', /not base64/],
  ['{"data": [{"ids": {"shape": [1]}}]}', /exactly one of/],
  [`${request([1])}\n${request([1]).slice(0, -9)}`, /s\.json:2: .*failed to parse/],
])("%s is refused", ([content, cause]) => expect(read(content)).rejects.toThrow(cause));
