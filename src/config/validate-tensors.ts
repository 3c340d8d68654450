import { quote } from "../core/error.js";
import { didYouMean } from "../core/suggest.js";
import { elementCount, formatShape, MAX_RANK } from "../core/tensor.js";
import { configError } from "./location.js";
import type { BatchInput, BatchOutput, ModelConfig, ModelTensor } from "./types.js";

const TENSORRT_ONLY = ["is_shape_tensor", "is_non_linear_format_io"] as const;

function findShapeFault(shape: readonly number[], batched: boolean): string | undefined {
  const rank = shape.length + (batched ? 1 : 0);
  if (rank > MAX_RANK) return `give it ${rank} dimensions, and the most is ${MAX_RANK}`;
  if (shape.some((dim) => dim < 1 && dim !== -1)) {
    return `are ${formatShape(shape)}; each must be at least 1, or -1 if it varies`;
  }
  if (Math.abs(elementCount(shape)) > Number.MAX_SAFE_INTEGER)
    return "make more elements than can be counted";
  return undefined;
}

/** The element counts before, between and after the variable dims. */
function fixedRuns(shape: readonly number[]): number[] {
  const runs = [1];
  for (const dim of shape) {
    if (dim === -1) runs.push(1);
    else runs[runs.length - 1]! *= dim;
  }
  return runs;
}

function validateReshape(tensor: ModelTensor, subject: string, batched: boolean): void {
  if (tensor.reshape === undefined) return;
  const { shape } = tensor.reshape;
  const refuse = (message: string) => configError(tensor, "reshape", message);
  if (shape.length === 0 && !batched) {
    throw refuse(`${subject} has an empty reshape, which needs max_batch_size above 0; remove it`);
  }
  const fault = findShapeFault(shape, batched);
  if (fault !== undefined) throw refuse(`the reshaped dims of ${subject} ${fault}`);
  if (fixedRuns(shape).join() !== fixedRuns(tensor.dims).join()) {
    const rule = [...shape, ...tensor.dims].includes(-1)
      ? "as many -1s, and the same number of elements before and after each"
      : "the same number of elements";
    throw refuse(
      `${subject} has dims ${formatShape(tensor.dims)} and reshape ${formatShape(shape)}; they need ${rule}`,
    );
  }
}

function validateTensor(config: ModelConfig, tensor: ModelTensor, role: string): void {
  if (tensor.name === "") throw configError(tensor, "name", `this ${role} has no name; add name: "..."`);
  const subject = `${role} ${quote(tensor.name)}`;
  if (tensor.data_type === "TYPE_INVALID") {
    throw configError(
      tensor,
      "data_type",
      `${subject} has no data_type; add one, such as data_type: TYPE_FP32`,
    );
  }
  const batched = config.max_batch_size > 0;
  if (tensor.dims.length === 0) {
    const scalar = batched
      ? "one value a row is dims: [1] with reshape { shape: [] }"
      : "a scalar is dims: [1]";
    throw configError(tensor, "dims", `${subject} has no dims; ${scalar}`);
  }
  const fault = findShapeFault(tensor.dims, batched);
  if (fault !== undefined) throw configError(tensor, "dims", `the dims of ${subject} ${fault}`);
  validateReshape(tensor, subject, batched);
  const flag = TENSORRT_ONLY.find((name) => tensor[name]);
  if (flag !== undefined && config.backend !== "tensorrt") {
    throw configError(
      tensor,
      flag,
      `${subject} sets '${flag}', which is only for TensorRT models; remove it`,
    );
  }
}

function validateList(config: ModelConfig, role: "input" | "output"): Set<string> {
  const names = new Set<string>();
  for (const tensor of config[role]) {
    validateTensor(config, tensor, role);
    if (names.has(tensor.name))
      throw configError(tensor, "name", `${role} ${quote(tensor.name)} is listed twice`);
    names.add(tensor.name);
  }
  return names;
}

function validateSource(node: BatchInput | BatchOutput, inputs: Set<string>): void {
  if (node.target_name.length === 0)
    throw configError(node, "target_name", `${node.kind} needs a target_name`);
  const [source, ...others] = node.source_input;
  if (source === undefined || others.length > 0) {
    const message = `${node.kind} needs exactly one source_input, not ${node.source_input.length}`;
    throw configError(node, "source_input", message);
  }
  if (!inputs.has(source)) {
    const message = `source_input ${quote(source)} is not an input${didYouMean(source, inputs)}`;
    throw configError(node, "source_input", message);
  }
}

function validateBatchInputs(config: ModelConfig, inputs: Set<string>): void {
  const taken = new Set(inputs);
  for (const node of config.batch_input) {
    validateSource(node, inputs);
    if (node.data_type !== "TYPE_INT32" && node.data_type !== "TYPE_FP32") {
      throw configError(node, "data_type", `a batch_input is TYPE_INT32 or TYPE_FP32, not ${node.data_type}`);
    }
    for (const name of node.target_name) {
      if (taken.has(name)) throw configError(node, "target_name", `there is already an input ${quote(name)}`);
      taken.add(name);
    }
  }
}

function validateBatchOutputs(config: ModelConfig, inputs: Set<string>, outputs: Set<string>): void {
  const taken = new Set<string>();
  for (const node of config.batch_output) {
    validateSource(node, inputs);
    for (const name of node.target_name) {
      const subject = `target_name ${quote(name)}`;
      if (!outputs.has(name)) {
        throw configError(node, "target_name", `${subject} is not an output${didYouMean(name, outputs)}`);
      }
      if (taken.has(name)) throw configError(node, "target_name", `${subject} is listed twice`);
      taken.add(name);
    }
  }
}

export function validateTensors(config: ModelConfig): void {
  const inputs = validateList(config, "input");
  const outputs = validateList(config, "output");
  for (const input of config.input) {
    if (input.format !== "FORMAT_NONE" && input.dims.length !== 3) {
      const message = `${input.format} needs 3 dims, but input ${quote(input.name)} has ${formatShape(input.dims)}`;
      throw configError(input, "format", `${message}; remove 'format', which is only a hint for clients`);
    }
  }
  validateBatchInputs(config, inputs);
  validateBatchOutputs(config, inputs, outputs);
}

/** For a backend that hands its model separate requests. Triton loads such a config too, and ignores the same. */
export function unjoinedBatchWarnings(config: ModelConfig): string[] {
  const used = (["batch_input", "batch_output"] as const).filter((field) => config[field].length > 0);
  if (used.length === 0) return [];
  const why = "its requests are not joined, so it gets each with its own shape and answers each by itself";
  return [`model '${config.name}' ignores ${used.join(" and ")}: ${why}`];
}
