import { describe, expect, test } from "vitest";
import { unjoinedBatchWarnings } from "../../../src/config/validate-tensors.js";
import { normalized } from "../../config/support.js";
import { plain } from "../../repository/support.js";
import { statistics } from "../../support/http.js";
import { times } from "../../support/tensors.js";
import { floats, serveModel } from "./models.js";

// With a size written down, the batcher does not pick its own by the time that batches take.
const BATCHED = "max_batch_size: 8 dynamic_batching { preferred_batch_size: 8 } instance_group { count: 1 }";
const ragged = (type, rest = "dims: -1") =>
  `${BATCHED} input { name: "x" data_type: TYPE_${type} ${rest} allow_ragged_batch: true }`;
const output = (name, type, rest) => ` output { name: "${name}" data_type: TYPE_${type} ${rest} }`;
const scatter = (name) => ` batch_output { target_name: "${name}" source_input: "x" }`;
const batchInput = (kind, name, type = "INT32") =>
  ` batch_input { kind: BATCH_${kind} target_name: "${name}" data_type: TYPE_${type} source_input: "x" }`;

const LOOKUP = ragged("INT64") + output("y", "FP32", "dims: [-1, 2]") + scatter("y");
const SUM =
  ragged("FP32") +
  output("y", "FP32", "dims: 1 reshape { shape: [] }") +
  batchInput("ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", "offsets");

const row = (values) => floats(values, [1, values.length]);
const ids = (values, shape = [1, values.length]) => ({ data: BigInt64Array.from(values, BigInt), shape });

/** Sends them in one turn, so that they make one batch. Gives each one's outputs, or its error. */
function together(server, requests, options) {
  const simplify = ({ outputs }) =>
    Object.fromEntries(Object.entries(outputs).map(([name, tensor]) => [name, plain(tensor)]));
  return Promise.all(requests.map((inputs) => server.infer("m", inputs, options).then(simplify, (e) => e)));
}

async function batchSizes(server) {
  return (await statistics(await server.listen(), "m")).batch_stats.map(({ batch_size }) => batch_size);
}

describe("batch_input", () => {
  const witness = (kind, type, dims = "dims: [-1, -1]") =>
    serveModel(
      `ragged_witness_${type}`,
      `${ragged("UINT8", dims)} input { name: "zero" data_type: TYPE_INT64 dims: 1 }` +
        output("y", "INT64", "dims: -1") +
        batchInput(kind, "made", type),
    );
  const shaped = (shape) => ({
    x: { data: new Uint8Array(shape.reduce((a, b) => a * b)), shape },
    zero: { data: new BigInt64Array(shape[0]), shape: [shape[0], 1] },
  });
  const SHAPES = [
    [1, 3, 1],
    [2, 2, 2],
    [1, 0, 7],
    [1, 1, 5],
  ];
  const ITEMS = [3, 1, 2, 2, 2, 2, 0, 7, 1, 5];
  // The tensor's shape and then its elements: for the four requests, and for the second alone.
  const KINDS = [
    ["ELEMENT_COUNT", [4, 3, 8, 0, 5], [1, 8]],
    ["ACCUMULATED_ELEMENT_COUNT", [4, 3, 11, 11, 16], [1, 8]],
    ["ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", [5, 0, 3, 11, 11, 16], [2, 0, 8]],
    ["MAX_ELEMENT_COUNT_AS_SHAPE", [8, ...times(8, () => 0)], [8, ...times(8, () => 0)]],
    ["ITEM_SHAPE", [5, 2, ...ITEMS], [2, 2, 2, 2, 2, 2]],
    ["ITEM_SHAPE_FLATTEN", [10, ...ITEMS], [4, 2, 2, 2, 2]],
  ];

  describe.for(["INT32", "FP32"])("as %s", (type) => {
    test.for(KINDS)("%s describes a batch and a lone request", async ([kind, batch, lone]) => {
      const server = await witness(kind, type);
      const seen = (values, rows) => ({
        y: { shape: [rows, values.length], data: times(rows, () => values.map(BigInt)).flat() },
      });
      expect(await together(server, SHAPES.map(shaped))).toEqual(SHAPES.map(([rows]) => seen(batch, rows)));
      expect(await together(server, [shaped(SHAPES[1])])).toEqual([seen(lone, 2)]);
    });
  });

  test("describes the reshaped input", async () => {
    const server = await witness("ITEM_SHAPE", "INT32", "dims: [-1, 6] reshape { shape: [-1, 2, 3] }");
    expect((await together(server, [shaped([1, 4, 6])]))[0].y.data.map(Number)).toEqual([1, 3, 4, 2, 3]);
  });

  test.for([
    ["INT32", 2 ** 31],
    ["FP32", 2 ** 24 + 1],
  ])("a size that %s cannot hold fails only its request", async ([type, size]) => {
    const server = await witness("ITEM_SHAPE_FLATTEN", type);
    const [refused, served] = await together(server, [shaped([1, 0, size]), shaped([1, 2, 3])]);
    expect(refused).toMatchObject({ code: "invalid_argument", message: expect.stringContaining(`${size}`) });
    expect(served.y.data.map(Number)).toEqual([2, 2, 3]);
  });

  test("is fresh in every run, although the joined shapes repeat", async () => {
    const server = await serveModel("ragged_sum", SUM);
    const values = [1, 2, 4, 8, 16, 32];
    for (let round = 0; round < 300; round++) {
      const cut = round % 7;
      const answers = await together(server, [
        { x: row(values.slice(0, cut)) },
        { x: row(values.slice(cut)) },
      ]);
      expect(answers.map(({ y }) => y)).toEqual(
        [2 ** cut - 1, 64 - 2 ** cut].map((sum) => ({ shape: [1, 1], data: [sum] })),
      );
    }
    expect(await batchSizes(server)).toEqual([2]);
  });

  test("a model that answers once a request refuses only a request of several rows", async () => {
    const server = await serveModel("ragged_sum", SUM);
    const requests = [row([1, 2]), floats([1, 2], [2, 1]), row([5])].map((x) => ({ x }));
    expect(await together(server, requests)).toMatchObject([
      { y: { data: [3] } },
      { code: "invalid_argument", message: expect.stringContaining("send each row as a request") },
      { y: { data: [5] } },
    ]);
    expect(server.logged.warn).toEqual([]);
  });

  test("works without a batch dimension", async () => {
    const server = await serveModel(
      "ragged_sum",
      `input { name: "x" data_type: TYPE_FP32 dims: -1 }${output("y", "FP32", "dims: 1")}` +
        batchInput("ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", "offsets"),
    );
    expect(await together(server, [{ x: floats([1, 2, 3]) }])).toEqual([{ y: { shape: [1], data: [6] } }]);
  });
});

describe("batch_output", () => {
  const looked = (values, shape = [1, values.length]) => ({
    y: { shape: [...shape, 2], data: values.flatMap((id) => [id, 0 - id]) },
  });

  test("gives each request its own part, in a batch and alone", async () => {
    const server = await serveModel("ragged_lookup", LOOKUP);
    const long = times(20_000, (index) => index % 100);
    const cases = [[[1, 2, 3]], [[]], [times(4, (i) => 10 + i), [2, 2]], [long], [[], [2, 0]], [[9]]];
    const expected = cases.map((given) => looked(...given));
    const requests = cases.map((given) => ({ x: ids(...given) }));
    expect(await together(server, requests)).toEqual(expected);
    expect(await batchSizes(server)).toEqual([8]);
    for (const [index, inputs] of requests.entries())
      expect(await together(server, [inputs])).toEqual([expected[index]]);
  });

  test("a request that fails the run fails alone", async () => {
    const server = await serveModel("ragged_lookup", LOOKUP);
    const requests = [[1], [2, 3], [4, 500, 6], [], [7, 8]].map((values) => ({ x: ids(values) }));
    const answers = await together(server, requests);
    expect(answers.splice(2, 1)).toMatchObject([{ code: "invalid_argument" }]);
    expect(answers).toEqual([[1], [2, 3], [], [7, 8]].map((values) => looked(values)));
  });

  test("cuts strings", async () => {
    const config = ragged("STRING") + output("x_out", "STRING", "dims: -1") + scatter("x_out");
    const server = await serveModel("ragged_strings", config);
    const tensors = [
      { shape: [1, 3], data: ["a", "", "crème"] },
      { shape: [1, 0], data: [] },
      { shape: [2, 1], data: ["x".repeat(5000), "\0"] },
    ];
    const requests = tensors.map((tensor) => ({ x: { ...tensor, datatype: "BYTES" } }));
    expect(await together(server, requests)).toEqual(tensors.map((x_out) => ({ x_out })));
    expect(await batchSizes(server)).toEqual([4]);
  });

  test("follows reshapes, beside an output of plain rows", async () => {
    const server = await serveModel(
      "ragged_mixed",
      `${ragged("FP32", "dims: [1, -1] reshape { shape: -1 }")} input { name: "row" data_type: TYPE_FP32 dims: 2 }` +
        output("x_out", "FP32", "dims: [-1, 1] reshape { shape: -1 }") +
        output("row_out", "FP32", "dims: 2") +
        scatter("x_out"),
    );
    const requests = [
      { x: floats([1, 2, 3], [1, 1, 3]), row: row([4, 5]) },
      { x: floats([6, 7], [2, 1, 1]), row: floats([8, 9, 10, 11], [2, 2]) },
    ];
    const rows = [
      { shape: [1, 2], data: [4, 5] },
      { shape: [2, 2], data: [8, 9, 10, 11] },
    ];
    expect(await together(server, requests)).toEqual([
      { x_out: { shape: [1, 3, 1], data: [1, 2, 3] }, row_out: rows[0] },
      { x_out: { shape: [2, 1, 1], data: [6, 7] }, row_out: rows[1] },
    ]);
    expect(await together(server, requests, { outputs: ["row_out"] })).toEqual(
      rows.map((row_out) => ({ row_out })),
    );
  });

  test("an output of the wrong size fails its request, and no other gets its data", async () => {
    const config = ragged("FP32") + output("y", "FP32", "dims: -1") + scatter("y");
    const server = await serveModel("ragged_positive", config);
    const requests = [[1, -2, 3], [4], [5, 6]].map((values) => ({ x: row(values) }));
    expect(await together(server, requests)).toMatchObject([
      {
        code: "internal",
        message: expect.stringMatching(/output 'y' the shape \[2\].* call for 3 elements/),
      },
      { y: { shape: [1, 1], data: [4] } },
      { y: { shape: [1, 2], data: [5, 6] } },
    ]);
    expect(server.logged.warn).toEqual([expect.stringContaining("now run one at a time")]);
  });

  test("is asked for when it is missing, and chance does not then mix up requests", async () => {
    const server = await serveModel("ragged_lookup", ragged("INT64") + output("y", "FP32", "dims: 2"));
    const refused = { message: expect.stringContaining("needs a batch_output") };
    expect(await together(server, [{ x: ids([1, 2, 3]) }])).toMatchObject([refused]);
    // Two rows in and two rows out, but both belong to the second request.
    expect(await together(server, [{ x: ids([]) }, { x: ids([1, 2]) }])).toMatchObject([refused, refused]);
  });
});

test.for([
  ["ragged_lookup", LOOKUP.replace("[-1, 2]", "[2, -1]"), "of input 'x', which are only [-1]"],
  ["ragged_lookup", ragged("INT64") + scatter("y"), "list the outputs"],
  ["ragged_sum", SUM.replace(/ACCUM\w+/, "ITEM_SHAPE"), "BATCH_ITEM_SHAPE makes it [-1,1]"],
  ["ragged_sum", SUM.replace("TYPE_INT32", "TYPE_FP32"), "write data_type: TYPE_INT32"],
  [
    "optional",
    `${BATCHED} input [{ name: "x" data_type: TYPE_FP32 dims: 2 }, { name: "bias" data_type: TYPE_FP32 dims: 2 optional: true }]` +
      `${output("y", "FP32", "dims: 2")} batch_output { target_name: "y" source_input: "bias" }`,
    "source_input 'bias' is optional",
  ],
])("a config that cannot work is refused with its place: %#", async ([model, config, fragment]) => {
  const { message } = await serveModel(model, config).catch((error) => error);
  expect(message).toMatch(/config\.pbtxt:1:\d+: /);
  expect(message).toContain(fragment);
});

test("a backend that does not join requests has a warning to give", () => {
  expect(unjoinedBatchWarnings(normalized(ragged("FP32")))).toEqual([]);
  expect(unjoinedBatchWarnings(normalized(SUM + scatter("y")))).toEqual([
    expect.stringContaining("ignores batch_input and batch_output"),
  ]);
});
