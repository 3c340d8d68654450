import { describe, expect, test } from "vitest";
import { call, HEADER_LENGTH, infer, inferPath } from "../support/http.js";
import { useServer } from "../support/shared-server.js";
import { useStockClients, WAYS } from "../support/stock-clients.js";
import { bytesOf, float32Input, float32s, int32Input, int32s, packed } from "../support/tensors.js";

const server = useServer();
const triton = useStockClients(server);

const OPERANDS = [float32Input("B", [1, 2]), float32Input("A", [10, 20])];

describe.each(WAYS)("tritonclient: %s", (way) => {
  test("gets every output unless it names some", async () => {
    const all = await triton.infer(way, "add_sub", OPERANDS);
    expect(float32s(all.outputs.SUM.bytes)).toEqual([11, 22]);
    expect(float32s(all.outputs.DIFFERENCE.bytes)).toEqual([9, 18]);
    const one = await triton.infer(way, "add_sub", OPERANDS, { outputs: [{ name: "DIFFERENCE" }] });
    expect(one.outputs).toEqual({ DIFFERENCE: all.outputs.DIFFERENCE });
  });

  test("gets its id back, and may send parameters", async () => {
    const options = {
      request_id: 'é "1"',
      priority: 1,
      timeout: 60_000_000,
      parameters: { a: true, b: -1, c: "x", d: 0.5 },
    };
    const result = await triton.infer(way, "add_sub", OPERANDS, options);
    expect(result).toMatchObject({ id: 'é "1"', model_name: "add_sub", model_version: "1" });
  });

  test.each([
    ["", "2", 12],
    ["1", "1", 11],
  ])("asks for version '%s' and gets %s", async (asked, version, sum) => {
    const result = await triton.infer(way, "versioned", [int32Input([10])], { model_version: asked });
    expect([result.model_version, int32s(result.outputs.OUT.bytes)]).toEqual([version, [sum]]);
  });

  test("may leave out an optional input", async () => {
    const input = int32Input([1], [1]);
    const sum = async (inputs) => int32s((await triton.infer(way, "optional", inputs)).outputs.OUT.bytes);
    expect(await sum([input])).toEqual([101]);
    expect(await sum([input, { ...input, name: "OFFSET" }])).toEqual([2]);
  });

  test("gets each row's top classes, with their labels", async () => {
    const scores = float32Input("IN", [0.1, 0.2, 0.7, 0, 3, -1, 0, 4], [2, 4]);
    const { outputs } = await triton.infer(way, "scores", [scores], {
      outputs: [{ name: "OUT", class_count: 2 }],
    });
    expect(outputs.OUT).toMatchObject({
      datatype: "BYTES",
      shape: [2, 2],
      bytes: packed("0.700000:2:piña", "0.200000:1:dog", "4.000000:3", "3.000000:0:cat"),
    });
  });
});

test("without batching, classes are ranked over the whole tensor, and capped at its size", async () => {
  const outputs = [{ name: "OUT", parameters: { classification: 100 } }];
  const { json } = await infer(server, "count", [int32Input([3], [1])], { outputs });
  expect(json.outputs).toEqual([{ name: "OUT", datatype: "BYTES", shape: [3], data: ["2:2", "1:1", "0:0"] }]);
});

test("a JSON reply has only the members that say something", async () => {
  const reply = await infer(
    server,
    "echo_INT32",
    [{ name: "IN", datatype: "INT32", shape: [1, 1], data: [5] }],
    { unknown: [{}] },
  );
  expect(reply.json).toEqual({
    model_name: "echo_INT32",
    model_version: "1",
    outputs: [{ name: "OUT", datatype: "INT32", shape: [1, 1], data: [5] }],
  });
  expect(reply.headers["content-type"]).toBe("application/json");
  expect(reply.headers).not.toHaveProperty(HEADER_LENGTH);
});

test("JSON and binary tensors mix, in both directions", async () => {
  const inputs = [{ name: "A", datatype: "FP32", shape: [1, 2], data: [10, 20] }, OPERANDS[0]];
  const outputs = [{ name: "SUM", parameters: { binary_data: true } }, { name: "DIFFERENCE" }];
  const reply = await infer(server, "add_sub", inputs, { outputs });
  expect(reply.headers["content-type"]).toBe("application/octet-stream");
  expect(reply.json.outputs).toMatchObject([{ parameters: { binary_data_size: 8 } }, { data: [9, 18] }]);
  expect(float32s(reply.binary)).toEqual([11, 22]);
});

describe("a raw body", () => {
  const send = (model, body) =>
    call(server.http, inferPath(model), { body, headers: { [HEADER_LENGTH]: 0 } });

  test("is the only input, with its variable dimension deduced", async () => {
    const body = bytesOf(Float32Array.of(1, 2, 3, 4, 5, 6));
    expect(await send("pairs", body)).toMatchObject({
      json: { outputs: [{ shape: [1, 3, 2] }] },
      binary: body,
    });
  });

  test("is one BYTES element, with no length before it", async () => {
    expect((await send("word", "héllo")).binary).toEqual(packed("héllo"));
  });

  test.each([
    ["add_sub", "Raw request must only have 1 input (found 1) to be deduced but got 2 inputs in 'add_sub'"],
    ["echo_BYTES", "For BYTE datatype raw input 'IN', the model must have input shape [1]"],
    [
      "matrix",
      "The shape of the raw input 'IN' can not be deduced because there are more than one variable-sized dimension",
    ],
    ["pairs", "its 12 bytes are not a multiple of 8; model 'pairs' has [-1,2]"],
    ["scores", "input byte size mismatch for input 'IN' for model 'scores'. Expected 16, got 12"],
  ])("is refused by %s", async (model, fragment) => {
    expect(await send(model, Buffer.alloc(12))).toMatchObject({
      status: 400,
      json: { error: expect.stringContaining(fragment) },
    });
  });
});
