import { quote } from "../core/error.js";
import { formatShape } from "../core/tensor.js";
import { emptyMap } from "./fields.js";
import { configError } from "./location.js";
import { fillSchedulerDefaults } from "./normalize.js";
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
  configTypeOf,
  type ModelConfig,
  type ModelInput,
  type ModelOutput,
  type ModelTensor,
} from "./types.js";

export interface CompletionOptions {
  /** What a `max_batch_size` of 0 becomes for a model that can batch. */
  readonly defaultMaxBatchSize: number;
}

/** A tensor that the config lists, and the model's own of that name. */
interface WrittenTensor {
  readonly written: ModelTensor;
  readonly actual: TensorSignature;
}

function without(tensors: readonly TensorSignature[], internal: TensorMention[]): TensorSignature[] {
  return tensors.filter((tensor) => !internal.some(({ name }) => name === tensor.name));
}

function inputsToAdd(config: ModelConfig, signature: ModelSignature): TensorSignature[] {
  const inputs = without(signature.inputs, internalInputs(config)).filter(
    ({ presence }) => presence !== "defaulted",
  );
  for (const { name, datatype, typeName, shape } of inputs) {
    if (datatype === undefined) {
      const message = `input ${quote(name)} has type ${typeName}, which no request can carry`;
      throw configError(config, undefined, `${message}; export the model with plain tensors as its inputs`);
    }
    if (shape === undefined) {
      const example = `input [ { name: "${name}" data_type: ${configTypeOf(datatype)} dims: [ ... ] } ]`;
      const message = `the model does not say how many dimensions input ${quote(name)} has`;
      throw configError(config, undefined, `${message}; list the inputs in config.pbtxt, as in ${example}`);
    }
  }
  return inputs;
}

function outputsToAdd(config: ModelConfig, signature: ModelSignature): TensorSignature[] {
  const [scattered] = config.batch_output;
  if (scattered !== undefined) {
    const message = "a batch_output is cut by the dims of its output, which the model file does not tell";
    throw configError(scattered, "target_name", `${message}; list the outputs in config.pbtxt`);
  }
  const outputs = without(signature.outputs, internalOutputs(config));
  const carried = outputs.filter(({ datatype }) => datatype !== undefined);
  if (carried.length > 0 || outputs.length === 0) return carried;
  const found = outputs.map(({ name, typeName }) => `${quote(name)} is ${typeName}`).join(", ");
  const fix = "export the model with a plain tensor as an output";
  throw configError(config, undefined, `no output has a type that a response can carry (${found}); ${fix}`);
}

/** Names that the model lacks are passed over: checking against the signature reports them. */
function pairUp(
  config: ModelConfig,
  list: ModelTensor[],
  tensors: readonly TensorSignature[],
): WrittenTensor[] {
  return list.flatMap((written) => {
    const actual = tensors.find(({ name }) => name === written.name);
    return actual === undefined || isRagged(config, written) ? [] : [{ written, actual }];
  });
}

/** Dims of the model's full rank show that the config's author did not leave out a batch dimension. */
function leavesOutBatch({ written, actual }: WrittenTensor): boolean {
  return actual.shape !== undefined && backendDims(written).length < actual.shape.length;
}

function describeTensor({ name, datatype, shape }: TensorSignature, batched: boolean): ModelTensor {
  const dims = shape === undefined ? [-1] : shape.slice(batched ? 1 : 0);
  return {
    name,
    data_type: configTypeOf(datatype!),
    dims: dims.length === 0 ? [1] : dims,
    ...(dims.length === 0 && batched && { reshape: { shape: [] } }),
    is_shape_tensor: false,
    is_non_linear_format_io: false,
  };
}

function describeInput(input: TensorSignature, batched: boolean): ModelInput {
  const optional = input.presence === "optional";
  return { ...describeTensor(input, batched), format: "FORMAT_NONE", allow_ragged_batch: false, optional };
}

function describeOutput(output: TensorSignature, batched: boolean): ModelOutput {
  return { ...describeTensor(output, batched), label_filename: "" };
}

function addDynamicBatching(config: ModelConfig): void {
  if (config.max_batch_size <= 1 || config.sequence_batching !== undefined) return;
  config.dynamic_batching ??= {
    preferred_batch_size: [],
    max_queue_delay_microseconds: 0,
    preserve_ordering: false,
    priority_levels: 0,
    default_priority_level: 0,
    priority_queue_policy: emptyMap(),
  };
}

/** With auto-completion off, a list that it would have filled in is a fault. */
export function requireCompleteConfig(config: ModelConfig, signature: ModelSignature): void {
  const needsInputs = without(signature.inputs, internalInputs(config)).some(
    ({ presence }) => presence === "required",
  );
  const empty = needsInputs && config.input.length === 0 ? "input" : config.output.length === 0 && "output";
  if (!empty) return;
  const fix = `list them in config.pbtxt, or drop --disable-auto-complete-config and --strict-model-config`;
  throw configError(config, undefined, `the config has no ${empty}s, and auto-completion is off; ${fix}`);
}

/** Fills in an empty list of inputs or outputs from the model file, and with it whether the model batches. */
export function completeConfig(
  config: ModelConfig,
  signature: ModelSignature,
  options: CompletionOptions,
): void {
  if (config.input.length > 0 && config.output.length > 0) return;
  const inputs = config.input.length === 0 ? inputsToAdd(config, signature) : [];
  const outputs = config.output.length === 0 ? outputsToAdd(config, signature) : [];
  const written = [
    ...pairUp(config, config.input, signature.inputs),
    ...pairUp(config, config.output, signature.outputs),
  ];
  const served = [...inputs, ...outputs, ...written.map(({ actual }) => actual)];
  const obstacle = served.find((tensor) => !holdsBatch(tensor, config.max_batch_size));

  if (config.max_batch_size > 0 && obstacle !== undefined) {
    throw configError(
      config,
      "max_batch_size",
      `max_batch_size is ${config.max_batch_size}, but the model does not support batching: ` +
        `${quote(obstacle.name)} has shape ${formatShape(obstacle.shape!)}, which does not start with -1; ` +
        "set max_batch_size to 0, or export the model with a variable first dimension",
    );
  }
  const hasInputs = inputs.length + config.input.length > 0;
  if (config.max_batch_size === 0 && hasInputs && obstacle === undefined && written.every(leavesOutBatch)) {
    config.max_batch_size = options.defaultMaxBatchSize;
  }

  const batched = config.max_batch_size > 0;
  config.input.push(...inputs.map((input) => describeInput(input, batched)));
  config.output.push(...outputs.map((output) => describeOutput(output, batched)));
  addDynamicBatching(config);
  fillSchedulerDefaults(config);
}
