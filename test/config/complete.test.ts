import { describe, expect, it } from "vitest";
import { completeConfig } from "../../src/config/complete.js";
import { checkAgainstSignature } from "../../src/config/match-signature.js";
import type { TensorSignature } from "../../src/config/signature.js";
import { validateConfig } from "../../src/config/validate.js";
import { configToJson } from "../../src/config/write.js";
import { io, normalized, refusal, tensor } from "./support.js";

const X = tensor("X", [-1, 2]);
const Y = tensor("Y", [-1, 2]);
const UNCARRIED = { datatype: undefined, typeName: "seq(tensor(float))" };

/** Every step of a load, so that whatever is completed is also shown to be valid. */
function load(text: string, inputs: TensorSignature[], outputs: TensorSignature[], defaultMaxBatchSize = 4) {
  const config = normalized(text);
  completeConfig(config, { inputs, outputs }, { defaultMaxBatchSize });
  validateConfig(config);
  checkAgainstSignature(config, { inputs, outputs });
  return config;
}

describe("completion", () => {
  it("gives Triton's JSON for a model with no config", () => {
    expect(configToJson(load("", [X], [Y]))).toBe(
      [
        '{"name":"a","platform":"onnxruntime_onnx","backend":"onnxruntime","runtime":"","version_policy":{"latest":{"num_versions":1}},"max_batch_size":4,',
        '"input":[{"name":"X","data_type":"TYPE_FP32","format":"FORMAT_NONE","dims":[2],"is_shape_tensor":false,"allow_ragged_batch":false,"optional":false,"is_non_linear_format_io":false}],',
        '"output":[{"name":"Y","data_type":"TYPE_FP32","dims":[2],"label_filename":"","is_shape_tensor":false,"is_non_linear_format_io":false}],',
        '"batch_input":[],"batch_output":[],',
        '"optimization":{"priority":"PRIORITY_DEFAULT","input_pinned_memory":{"enable":true},"output_pinned_memory":{"enable":true},"gather_kernel_buffer_threshold":0,"eager_batching":false},',
        '"dynamic_batching":{"preferred_batch_size":[4],"max_queue_delay_microseconds":0,"preserve_ordering":false,"priority_levels":0,"default_priority_level":0,"priority_queue_policy":{}},',
        '"instance_group":[{"name":"a","kind":"KIND_CPU","count":2,"gpus":[],"secondary_devices":[],"profile":[],"passive":false,"host_policy":""}],',
        '"default_model_filename":"model.onnx","cc_model_filenames":{},"metric_tags":{},"parameters":{},"model_warmup":[]}',
      ].join(""),
    );
  });

  it("does nothing when inputs and outputs are both written", () => {
    const text = `max_batch_size: 8 ${io("input", "X", "dims: 2")}${io("output", "Y", "dims: 2")}`;
    expect(load(text, [X], [Y, tensor("Z", [3])])).toEqual(normalized(text));
  });

  it.each([
    ["", 4, 4, [2], true],
    ["", 1, 1, [2], false],
    ["", 0, 0, [-1, 2], false],
    ["max_batch_size: 16", 4, 16, [2], true],
    ["sequence_batching { }", 4, 4, [2], false],
    [io("input", "X", "dims: 2"), 4, 4, [2], true],
    [io("input", "X", "dims: [-1, 2]"), 4, 0, [-1, 2], false],
  ])("of %j with a default limit of %i", (text, defaultLimit, limit, dims, dynamic) => {
    const config = load(text, [X], [Y], defaultLimit);
    expect(config).toMatchObject({ max_batch_size: limit, output: [{ dims }] });
    expect("dynamic_batching" in config).toBe(dynamic);
  });

  it("reshapes one value a row, and declares a scalar as [1]", () => {
    expect(load("", [X], [tensor("Y", [-1])]).output).toMatchObject([{ dims: [1], reshape: { shape: [] } }]);
    const config = load("", [X, tensor("S", [])], [Y]);
    expect(config).toMatchObject({ max_batch_size: 0, input: [{ dims: [-1, 2] }, { dims: [1] }] });
    expect(config.input[1]!.reshape).toBeUndefined();
  });

  it("batches despite defaulted inputs, and outputs of unknown rank or type", () => {
    const inputs = [
      X,
      tensor("O", [-1, 1], { presence: "optional" }),
      tensor("W", [3], { presence: "defaulted" }),
    ];
    expect(load("", inputs, [tensor("Y", undefined), tensor("L", [], UNCARRIED)])).toMatchObject({
      max_batch_size: 4,
      input: [{ optional: false }, { name: "O", optional: true }],
      output: [{ name: "Y", dims: [-1] }],
    });
  });

  it("does not batch a model with no inputs", () => {
    expect(load("", [], [Y]).max_batch_size).toBe(0);
  });

  it("leaves out the tensors that the server feeds", () => {
    const text = `sequence_batching { control_input { name: "C" }
      state { input_name: "I" output_name: "O" data_type: TYPE_FP32 dims: 1 } }`;
    const config = load(text, [X, tensor("C", [1]), tensor("I", [-1, 1])], [Y, tensor("O", [-1, 1])]);
    expect(config).toMatchObject({ input: [{ name: "X" }], output: [{ name: "Y" }] });
  });

  it.each([
    [
      "\nmax_batch_size: 8",
      [X],
      [tensor("Y", [1, 2])],
      ":2:1: max_batch_size is 8, but the model does not support batching: 'Y' has shape [1,2]",
    ],
    ["", [tensor("X", undefined)], [Y], 'input [ { name: "X" data_type: TYPE_FP32 dims: [ ... ] } ]'],
    ["", [tensor("X", [1], UNCARRIED)], [Y], "input 'X' has type seq(tensor(float))"],
    ["", [X], [tensor("Y", [1], UNCARRIED)], "no output has a type that a response can carry"],
  ])("is refused: %#", (text, inputs, outputs, fragment) => {
    expect(refusal(() => load(text, inputs, outputs))).toContain(fragment);
  });
});

describe("a written config against the model", () => {
  function check(
    limit: number,
    fields: string,
    shape: number[] | undefined,
    rest: Partial<TensorSignature> = {},
  ) {
    const config = normalized(`max_batch_size: ${limit}\n${io("input", "X", fields)}`);
    checkAgainstSignature(config, { inputs: [tensor("X", shape, rest)], outputs: [] });
  }

  it.each([
    [8, "dims: [3, -1]", [-1, -1, -1]],
    [0, "dims: [5, 2]", [-1, 2]],
    [1, "dims: 2", [1, 2]],
    [0, "dims: 1", []],
    [8, "dims: [4, 4]", undefined],
    [8, "dims: 6 reshape { shape: [2, 3] }", [-1, 2, 3]],
    [8, "dims: -1 allow_ragged_batch: true", [-1]],
  ])("accepts limit %i and %s for %j", (limit, fields, shape) => {
    expect(() => check(limit, fields, shape)).not.toThrow();
  });

  it.each([
    [
      8,
      "dims: [-1, 2]",
      [-1, 2],
      ":2:40: input 'X' has shape [-1,2] in the model, but the config makes it [-1,-1,2] with the batch dimension; with max_batch_size above 0, dims leave out the batch dimension: write dims: [2]",
    ],
    [0, "dims: 2", [-1, 2], "set max_batch_size, or write dims: [-1,2]"],
    [0, "dims: [-1, -1]", [-1, 2], "write dims: [-1,2]"],
    [8, "dims: 1", [-1], "write dims: [1] and reshape { shape: [] }"],
    [0, "dims: 2", [], "write dims: [1]"],
    [2, "dims: 2", [1, 2], ":1:1: input 'X' has shape [1,2] in the model, but max_batch_size 2 needs"],
    [8, "dims: 6 reshape { shape: [3, 2] }", [-1, 2, 3], "write reshape shape: [2,3]"],
    [8, "dims: -1 allow_ragged_batch: true", [-1, -1], "a ragged input"],
    [0, "dims: 2 optional: true", [2], "cannot run without input 'X'"],
  ])("refuses limit %i and %s for %j", (limit, fields, shape, fragment) => {
    expect(refusal(() => check(limit, fields, shape))).toContain(fragment);
  });

  it("compares types", () => {
    expect(refusal(() => check(0, "dims: 2", [2], { datatype: "BYTES" }))).toContain(
      "write data_type: TYPE_STRING",
    );
    expect(refusal(() => check(0, "dims: 2", [2], UNCARRIED))).toContain("cannot carry");
  });

  it("compares names", () => {
    const ids = tensor("input_ids", [2]);
    const fault = (text: string, inputs: TensorSignature[]) => refusal(() => load(text, inputs, [Y]));
    expect(fault(io("input", "input_id", "dims: 2"), [ids])).toContain(
      "no input 'input_id'; did you mean 'input_ids'?",
    );
    expect(fault(io("output", "logits", "dims: 2"), [ids])).toContain("no output 'logits'; it has 'Y'");
    expect(fault(io("input", "input_ids", "dims: 2"), [ids, X])).toContain("the model also needs 'X'");
  });

  it("lets a config expose a defaulted input", () => {
    expect(() => check(0, "dims: 2 optional: true", [2], { presence: "defaulted" })).not.toThrow();
  });
});
