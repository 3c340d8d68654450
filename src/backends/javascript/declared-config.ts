// Merges what a model declares in its code into its config, which wins wherever it speaks.
import { backendDims } from "../../config/tensor-roles.js";
import { configTypeOf, datatypeOf, type ModelConfig, type ModelTensor } from "../../config/types.js";
import { controlType } from "../../config/validate-sequence.js";
import { invalidArgument, quote } from "../../core/error.js";
import { formatShape, shapeFits } from "../../core/tensor.js";
import type { ModelDefinition } from "../../model/index.js";
import type { InputSpec } from "../../model/tensors.js";

/** Fields whose defaults cannot be told from written values once the config is JSON. */
export const DEFAULTED_FIELDS = ["max_batch_size", "instance_group"] as const;

function describeSpec({ datatype, dims, optional }: InputSpec): string {
  return `${optional ? "optional " : ""}${datatype} ${formatShape(dims)}`;
}

/** The config may be the stricter of the two: the code's types then still hold. */
function checkAgreement(role: string, written: ModelTensor, declared: InputSpec | undefined): void {
  const subject = `${role} ${quote(written.name)}`;
  if (declared === undefined) {
    throw invalidArgument(`the config has an ${subject}, which the model's code does not declare`);
  }
  // Validation has a better message for this.
  if (written.data_type === "TYPE_INVALID") return;
  const optional = "optional" in written && written.optional === true;
  const spec = { datatype: datatypeOf(written.data_type), dims: backendDims(written), optional };
  const fits = shapeFits(spec.dims, declared.dims) || shapeFits(written.dims, declared.dims);
  if (spec.datatype !== declared.datatype || !fits || (optional && !declared.optional)) {
    throw invalidArgument(
      `${subject} is ${describeSpec(spec)} in the config, but ${describeSpec(declared)} in the model's code`,
    );
  }
}

/** The tensors that `sequence_batching` adds. Code may declare them for their types, but clients do not see them. */
function sequenceTensors({ sequence_batching }: ModelConfig): Record<"inputs" | "outputs", ModelTensor[]> {
  const { control_input: controls = [], state: states = [] } = sequence_batching ?? {};
  return {
    inputs: [
      ...controls.flatMap(({ name, control }) => control.map((one) => tensorOf(name, controlType(one), [1]))),
      ...states.map(({ input_name, data_type, dims }) => tensorOf(input_name, data_type, dims)),
    ],
    outputs: states.map(({ output_name, data_type, dims }) => tensorOf(output_name, data_type, dims)),
  };
}

function tensorOf(name: string, data_type: ModelTensor["data_type"], dims: readonly number[]): ModelTensor {
  return { name, data_type, dims: [...dims], is_shape_tensor: false, is_non_linear_format_io: false };
}

function mergeTensors<T extends ModelTensor>(
  role: string,
  written: T[],
  internal: readonly ModelTensor[],
  declared: ModelDefinition["inputs"],
  complete: (tensor: ModelTensor, spec: InputSpec) => T,
): void {
  if (declared === undefined) return;
  const specs = new Map(Object.entries(declared));
  for (const tensor of written) checkAgreement(role, tensor, specs.get(tensor.name));
  for (const [name, spec] of specs) {
    if (written.some((tensor) => tensor.name === name)) continue;
    const hidden = internal.find((tensor) => tensor.name === name);
    if (hidden) checkAgreement(role, hidden, spec);
    else written.push(complete(tensorOf(name, configTypeOf(spec.datatype), spec.dims), spec));
  }
}

function mergeBatching(config: ModelConfig, definition: ModelDefinition): void {
  const { maxBatchSize = 0, dynamicBatching = maxBatchSize > 1 && config.max_batch_size > 1 } = definition;
  if (dynamicBatching === false || config.sequence_batching !== undefined) return;
  const { maxQueueDelayMicroseconds = 0, preferredBatchSizes = [] } =
    dynamicBatching === true ? {} : dynamicBatching;
  config.dynamic_batching ??= {
    preferred_batch_size: [...preferredBatchSizes],
    max_queue_delay_microseconds: maxQueueDelayMicroseconds,
    preserve_ordering: false,
    priority_levels: 0,
    default_priority_level: 0,
    priority_queue_policy: {},
  };
}

function mergeParameter(config: ModelConfig, name: string, value: number | undefined): void {
  if (value !== undefined) config.parameters[name] ??= { string_value: String(value) };
}

function mergeStreaming(config: ModelConfig, definition: ModelDefinition): void {
  if (definition.stream === undefined) return;
  config.model_transaction_policy ??= { decoupled: true };
  if (!config.model_transaction_policy.decoupled) {
    throw invalidArgument("the model's code streams, but its config says 'decoupled: false'; remove that");
  }
}

/** `written` lists those of DEFAULTED_FIELDS that the config's author wrote. Tells whether anything changed. */
export function mergeDeclarations(
  config: ModelConfig,
  written: readonly string[],
  definition: ModelDefinition,
): boolean {
  const before = JSON.stringify(config);
  const internal = sequenceTensors(config);
  mergeTensors("input", config.input, internal.inputs, definition.inputs, (tensor, { optional = false }) => ({
    ...tensor,
    format: "FORMAT_NONE" as const,
    allow_ragged_batch: false,
    optional,
  }));
  mergeTensors("output", config.output, internal.outputs, definition.outputs, (tensor) => ({
    ...tensor,
    label_filename: "",
  }));
  if (config.input.length + config.output.length === 0) {
    throw invalidArgument(
      "the model has no inputs or outputs; declare them in defineModel or in config.pbtxt",
    );
  }
  if (!written.includes("max_batch_size")) config.max_batch_size = definition.maxBatchSize ?? 0;
  if (!written.includes("instance_group")) config.instance_group[0]!.count = definition.instances ?? 1;
  mergeBatching(config, definition);
  mergeParameter(config, "max_concurrent_executions", definition.maxConcurrentExecutions);
  mergeParameter(config, "execution_timeout_ms", definition.executionTimeoutMs);
  mergeStreaming(config, definition);
  return JSON.stringify(config) !== before;
}
