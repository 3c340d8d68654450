import { describe, expect, test } from "vitest";
import { DATATYPES } from "../../../src/core/datatype.js";
import { plain } from "../../repository/support.js";
import { floats, serveModel } from "./models.js";

const y = async (server, inputs) => plain((await server.infer("m", inputs)).outputs.y);

function echoInputs(overrides) {
  const empty = DATATYPES.map((datatype) => [`in_${datatype}`, { datatype, shape: [1, 0], data: [] }]);
  return { ...Object.fromEntries(empty), ...overrides };
}

describe("element types", () => {
  test("are all read from the model file", async () => {
    const { inputs, outputs } = (await serveModel("echo")).modelMetadata("m");
    for (const datatype of DATATYPES) {
      expect(inputs).toContainEqual({ name: `in_${datatype}`, datatype, shape: [-1, -1] });
      expect(outputs).toContainEqual({ name: `out_${datatype}`, datatype, shape: [-1, -1] });
    }
  });

  test.for([
    ["only empty ones", [[], []]],
    ["NUL at either end", [[0], [0, 65, 0], []]],
    ["bytes that are not UTF-8", [[0xff, 0xfe], [0x80]]],
    ["a long one", [new Array(100_000).fill(97), [98]]],
  ])("strings survive with %s", async ([, strings]) => {
    const server = await serveModel("echo");
    const data = strings.map((bytes) => Uint8Array.from(bytes));
    const { outputs } = await server.infer("m", echoInputs({ in_BYTES: { shape: [1, data.length], data } }));
    expect(outputs.out_BYTES.data.map((bytes) => [...bytes])).toEqual(strings);
  });

  test("a sequence output is refused with the reason", async () => {
    await expect(serveModel("sequence")).rejects.toThrow("'y' is a sequence");
  });
});

describe("shapes", () => {
  test("a scalar travels as [1], both ways", async () => {
    const server = await serveModel("scalar");
    expect(server.modelMetadata("m")).toMatchObject({ inputs: [{ shape: [1] }], outputs: [{ shape: [1] }] });
    expect(await y(server, { x: floats([21]) })).toEqual({ shape: [1], data: [42] });
  });

  test("one scalar for each row travels as [rows, 1]", async () => {
    const server = await serveModel("vector");
    const answers = [y(server, { x: floats([1, 2], [2, 1]) }), y(server, { x: floats([3], [1, 1]) })];
    expect(await Promise.all(answers)).toEqual([
      { shape: [2, 1], data: [2, 4] },
      { shape: [1, 1], data: [6] },
    ]);
  });

  test("empty tensors of every type pass, alone and in a batch", async () => {
    const server = await serveModel("echo");
    const echo = () => server.infer("m", echoInputs());
    for (const { outputs } of [await echo(), ...(await Promise.all([echo(), echo()]))]) {
      expect(Object.values(outputs).map(plain)).toEqual(DATATYPES.map(() => ({ shape: [1, 0], data: [] })));
    }
  });

  test("a model can answer with an empty tensor", async () => {
    expect(await y(await serveModel("range"), { limit: floats([0]) })).toEqual({ shape: [0], data: [] });
  });

  test("an output of unknown rank has the shape that the run gave it", async () => {
    const server = await serveModel("reshaped_by_data", undefined, {
      backendConfig: { "": { "default-max-batch-size": "0" } },
    });
    const data = [1, 2, 3, 4, 5, 6];
    for (const shape of [[6], [2, 3], [1, 3, 2]]) {
      const inputs = { x: floats(data), shape: { datatype: "INT64", data: shape } };
      expect(await y(server, inputs)).toEqual({ shape, data });
    }
  });

  test("an input of unknown rank needs a config, and works with one", async () => {
    await expect(serveModel("any_rank")).rejects.toThrow("does not say how many dimensions input 'x' has");
    const server = await serveModel("any_rank", 'input { name: "x" data_type: TYPE_FP32 dims: [1, 2] }');
    expect(await y(server, { x: floats([1, 2], [1, 2]) })).toEqual({ shape: [1, 2], data: [2, 4] });
  });

  test("reshape changes what the model sees, and not what the client sees", async () => {
    const server = await serveModel(
      "square",
      `max_batch_size: 4 dynamic_batching {}
      input { name: "x" data_type: TYPE_FP32 dims: 4 reshape { shape: [2, 2] } }
      output { name: "y" data_type: TYPE_FP32 dims: [4, 1] reshape { shape: [2, 2] } }`,
    );
    const answers = [0, 4].map((n) => y(server, { x: floats([n, 1, 2, 3], [1, 4]) }));
    expect(await Promise.all(answers)).toEqual([
      { shape: [1, 4, 1], data: [0, 2, 4, 6] },
      { shape: [1, 4, 1], data: [8, 2, 4, 6] },
    ]);
  });

  test("reshape carries a variable dimension over", async () => {
    const server = await serveModel(
      "viewed",
      `input { name: "x" data_type: TYPE_FP32 dims: -1 reshape { shape: [1, -1] } }
      output { name: "y" data_type: TYPE_FP32 dims: [-1, 1] reshape { shape: [1, -1] } }`,
    );
    expect(await y(server, { x: floats([1, 2, 3]) })).toEqual({ shape: [3, 1], data: [1, 2, 3] });
  });

  test("inputs that do not suit the graph are the caller's fault, and are named", async () => {
    const failed = (await serveModel("lookup")).infer("m", {
      ids: { datatype: "INT64", shape: [1, 1], data: [100] },
    });
    await expect(failed).rejects.toMatchObject({
      code: "invalid_argument",
      message: expect.stringContaining("model 'm' failed on the inputs 'ids' [1,1]"),
    });
  });
});

describe("outputs that do not follow the batch", () => {
  test("are never cut between requests, and are warned about once", async () => {
    const server = await serveModel(
      "nonzero",
      'max_batch_size: 4 output { name: "y" data_type: TYPE_INT64 dims: 2 }',
    );
    const found = (row) => y(server, { x: floats(row, [1, 2]) });
    for (let round = 0; round < 2; round++) {
      expect(await Promise.all([found([1, 1]), found([0, 1]), found([1, 0])])).toEqual([
        { shape: [2, 2], data: [0n, 0n, 0n, 1n] },
        { shape: [1, 2], data: [0n, 1n] },
        { shape: [1, 2], data: [0n, 0n] },
      ]);
    }
    expect(server.logged.warn.filter((line) => line.includes("output 'y'"))).toHaveLength(1);
  });

  test("stay with their requests even when they have as many rows as the batch", async () => {
    const server = await serveModel("nonzero");
    const found = (row) => y(server, { x: floats(row, [1, 2]) });
    expect(await Promise.all([found([1, 1]), found([0, 0])])).toEqual([
      { shape: [2, 2], data: [0n, 0n, 0n, 1n] },
      { shape: [0, 2], data: [] },
    ]);
    expect(server.logged.warn).toEqual([expect.stringContaining("'y' whose rows may depend on the data")]);
  });

  test("are not suspected where the graph names the batch as their first dimension", async () => {
    const server = await serveModel("masked");
    expect(server.logged.warn).toEqual([]);
    expect(await y(server, { x: floats([5, 7], [1, 2]) })).toEqual({ shape: [1, 2], data: [10, 14] });
  });
});

describe("inputs that may be left out", () => {
  test("an optional input is found in the file, and requests with and without it mix", async () => {
    const server = await serveModel("optional");
    const x = floats([1, 2], [1, 2]);
    const requests = [{ x }, { x, bias: floats([10, 20], [1, 2]) }, { x }, { bias: x, x }];
    const answers = await Promise.all(requests.map((inputs) => y(server, inputs)));
    expect(answers.map(({ data }) => data.join())).toEqual(["1,2", "11,22", "1,2", "2,4"]);
  });

  test("an initializer is hidden until the config lists it, and can then be overridden", async () => {
    const hidden = await serveModel("overridable");
    expect(hidden.modelMetadata("m").inputs.map(({ name }) => name)).toEqual(["x"]);

    const server = await serveModel(
      "overridable",
      `input { name: "x" data_type: TYPE_FP32 dims: 2 }
      input { name: "factor" data_type: TYPE_FP32 dims: 1 optional: true }`,
    );
    const x = floats([1, 2]);
    expect((await y(server, { x, factor: floats([3]) })).data).toEqual([3, 6]);
    expect((await y(server, { x })).data).toEqual([10, 20]);
  });
});

// Joined inputs lie in a pooled buffer, which is poisoned before the answers are read.
test.for([
  ["handed_back", "x"],
  ["viewed", "y"],
])("an input that %s gives straight back outlives its buffer", async ([model, output]) => {
  const server = await serveModel(model);
  for (const length of [2, 5000]) {
    const rows = [1, 2, 3].map((n) => new Array(length).fill(n));
    const results = await Promise.all(rows.map((row) => server.infer("m", { x: floats(row, [1, length]) })));
    expect(results.map(({ outputs }) => [...outputs[output].data])).toEqual(rows);
  }
});
