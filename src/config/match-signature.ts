import { quote } from "../core/error.js";
import { didYouMean } from "../core/suggest.js";
import { formatShape, shapeFits } from "../core/tensor.js";
import { configError } from "./location.js";
import type { ModelSignature, TensorSignature } from "./signature.js";
import {
  backendDims,
  holdsBatch,
  internalInputs,
  internalOutputs,
  isRagged,
  type TensorMention,
} from "./tensor-roles.js";
import {
  type BatchInput,
  configTypeOf,
  type ModelConfig,
  type ModelInput,
  type ModelTensor,
} from "./types.js";
import { checkSequenceSignature } from "./validate-sequence.js";

type Role = "input" | "output";

const MOST_NAMES_LISTED = 12;

function findTensor(tensors: readonly TensorSignature[], role: Role, { name, node, field }: TensorMention) {
  const found = tensors.find((tensor) => tensor.name === name);
  if (found !== undefined) return found;
  const names = tensors.map((tensor) => tensor.name);
  const listed = names.slice(0, MOST_NAMES_LISTED).map(quote).join(", ") || "none";
  const hint =
    didYouMean(name, names) || `; it has ${listed}${names.length > MOST_NAMES_LISTED ? ", ..." : ""}`;
  throw configError(node, field, `the model has no ${role} ${quote(name)}${hint}`);
}

function checkType(written: Pick<ModelTensor, "data_type">, actual: TensorSignature, role: Role): void {
  const subject = `${role} ${quote(actual.name)}`;
  if (actual.datatype === undefined) {
    const message = `${subject} has type ${actual.typeName} in the model, which the protocol cannot carry`;
    throw configError(
      written,
      "name",
      `${message}; remove it, or export the model with a plain tensor there`,
    );
  }
  const expected = configTypeOf(actual.datatype);
  if (written.data_type !== expected) {
    const message = `${subject} is ${written.data_type} in the config, but ${expected} in the model`;
    throw configError(written, "data_type", `${message}; write data_type: ${expected}`);
  }
}

function shapeFix(written: ModelTensor, shape: readonly number[], batched: boolean): string {
  const field = written.reshape === undefined ? "dims" : "reshape shape";
  const wanted = shape.slice(batched ? 1 : 0);
  const scalar = batched ? "dims: [1] and reshape { shape: [] }" : "dims: [1]";
  const fix = `write ${wanted.length === 0 ? scalar : `${field}: ${formatShape(wanted)}`}`;
  const rank = backendDims(written).length;
  if (batched && rank === shape.length) {
    return `with max_batch_size above 0, dims leave out the batch dimension: ${fix}`;
  }
  if (!batched && rank === shape.length - 1 && shape[0] === -1) {
    return `with max_batch_size 0, dims are the whole shape: set max_batch_size, or ${fix}`;
  }
  return fix;
}

function checkShape(config: ModelConfig, written: ModelTensor, actual: TensorSignature, role: Role): void {
  const { shape } = actual;
  if (shape === undefined) return;
  const subject = `${role} ${quote(actual.name)} has shape ${formatShape(shape)} in the model`;
  if (isRagged(config, written)) {
    if (role === "output" || formatShape(shape) === "[-1]") return;
    const message = `${subject}, but a ragged input is joined into shape [-1]; remove allow_ragged_batch`;
    throw configError(written, "allow_ragged_batch", message);
  }
  const batched = config.max_batch_size > 0;
  if (batched && !holdsBatch(actual, config.max_batch_size)) {
    throw configError(
      config,
      "max_batch_size",
      `${subject}, but max_batch_size ${config.max_batch_size} needs a first dimension of -1; ` +
        "set max_batch_size to 0 and write whole shapes as dims, or export the model with a variable batch size",
    );
  }
  const dims = backendDims(written);
  // A config cannot have empty dims, so it declares a scalar as [1].
  const pattern = shape.length === 0 ? [1] : shape.slice(batched ? 1 : 0);
  if (shapeFits(dims, pattern)) return;
  const declared = batched ? `${formatShape([-1, ...dims])} with the batch dimension` : formatShape(dims);
  const message = `${subject}, but the config makes it ${declared}; ${shapeFix(written, shape, batched)}`;
  throw configError(written, written.reshape === undefined ? "dims" : "reshape", message);
}

function checkTensor(
  config: ModelConfig,
  written: ModelTensor,
  tensors: readonly TensorSignature[],
  role: Role,
) {
  const actual = findTensor(tensors, role, { name: written.name, node: written, field: "name" });
  checkType(written, actual, role);
  checkShape(config, written, actual, role);
  return actual;
}

function checkOptional(config: ModelConfig, input: ModelInput, actual: TensorSignature): void {
  if (!input.optional) return;
  if (actual.presence === "required") {
    throw configError(
      input,
      "optional",
      `the model cannot run without input ${quote(input.name)}; remove 'optional'`,
    );
  }
  if (isRagged(config, input)) {
    throw configError(input, "optional", `input ${quote(input.name)} cannot be both ragged and optional`);
  }
}

function checkBatchInputShape(config: ModelConfig, node: BatchInput, { name, shape }: TensorSignature): void {
  const source = config.input.find((input) => input.name === node.source_input[0]);
  if (shape === undefined || source === undefined) return;
  const itemRank = backendDims(source).length - (config.max_batch_size > 0 ? 0 : 1);
  const rest = node.kind === "BATCH_ITEM_SHAPE" ? [itemRank] : [];
  if (shape.length > 0 && shapeFits(rest, shape.slice(1))) return;
  const subject = `input ${quote(name)} has shape ${formatShape(shape)} in the model`;
  throw configError(node, "kind", `${subject}, but ${node.kind} makes it ${formatShape([-1, ...rest])}`);
}

function checkNoneMissing(config: ModelConfig, inputs: readonly TensorSignature[]): void {
  const given = new Set([...config.input, ...internalInputs(config)].map(({ name }) => name));
  const missing = inputs.filter(({ name, presence }) => presence === "required" && !given.has(name));
  if (missing.length === 0) return;
  const names = missing.map(({ name }) => quote(name)).join(", ");
  throw configError(config, "input", `the model also needs ${names}; add to 'input' what is missing`);
}

/** Refuses a config that says anything about a tensor that the model file contradicts. */
export function checkAgainstSignature(config: ModelConfig, { inputs, outputs }: ModelSignature): void {
  for (const input of config.input) checkOptional(config, input, checkTensor(config, input, inputs, "input"));
  for (const output of config.output) checkTensor(config, output, outputs, "output");
  for (const input of internalInputs(config)) findTensor(inputs, "input", input);
  for (const output of internalOutputs(config)) findTensor(outputs, "output", output);
  for (const batchInput of config.batch_input) {
    for (const actual of inputs.filter(({ name }) => batchInput.target_name.includes(name))) {
      checkType(batchInput, actual, "input");
      checkBatchInputShape(config, batchInput, actual);
    }
  }
  checkNoneMissing(config, inputs);
  checkSequenceSignature(config, { inputs, outputs });
}
