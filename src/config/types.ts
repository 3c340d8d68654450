// A model config, in the form of its JSON. Scalars, lists and maps are always present; messages and the
// members of a oneof only when set. Maps have no prototype, so any key is safe in them.

import { type Datatype, parseDatatype } from "../core/datatype.js";

export type ConfigDataType = "TYPE_INVALID" | "TYPE_STRING" | `TYPE_${Exclude<Datatype, "BYTES">}`;

/** For a validated config, which has no TYPE_INVALID. */
export function datatypeOf(dataType: ConfigDataType): Datatype {
  if (dataType === "TYPE_INVALID") throw new Error("a tensor with no data_type passed validation");
  return dataType === "TYPE_STRING" ? "BYTES" : parseDatatype(dataType.slice("TYPE_".length))!;
}

export function configTypeOf(datatype: Datatype): ConfigDataType {
  return datatype === "BYTES" ? "TYPE_STRING" : `TYPE_${datatype}`;
}

export interface ModelConfig {
  name: string;
  platform: string;
  backend: string;
  runtime: string;
  version_policy?: VersionPolicy;
  max_batch_size: number;
  input: ModelInput[];
  output: ModelOutput[];
  batch_input: BatchInput[];
  batch_output: BatchOutput[];
  optimization?: Optimization;
  dynamic_batching?: DynamicBatching;
  sequence_batching?: SequenceBatching;
  ensemble_scheduling?: EnsembleScheduling;
  instance_group: InstanceGroup[];
  default_model_filename: string;
  cc_model_filenames: Record<string, string>;
  metric_tags: Record<string, string>;
  parameters: Record<string, { string_value: string }>;
  model_warmup: ModelWarmup[];
  model_operations?: { op_library_filename: string[] };
  model_transaction_policy?: { decoupled: boolean };
  model_repository_agents?: { agents: NamedParameters[] };
  response_cache?: { enable: boolean };
  model_metrics?: { metric_control: MetricControl[] };
}

export interface VersionPolicy {
  latest?: { num_versions: number };
  all?: Record<string, never>;
  specific?: { versions: number[] };
}

/** What inputs and outputs have in common. */
export interface ModelTensor {
  name: string;
  data_type: ConfigDataType;
  dims: number[];
  reshape?: { shape: number[] };
  is_shape_tensor: boolean;
  is_non_linear_format_io: boolean;
}

export interface ModelInput extends ModelTensor {
  format: "FORMAT_NONE" | "FORMAT_NHWC" | "FORMAT_NCHW";
  allow_ragged_batch: boolean;
  optional: boolean;
}

export interface ModelOutput extends ModelTensor {
  label_filename: string;
}

export interface BatchInput {
  kind:
    | "BATCH_ELEMENT_COUNT"
    | "BATCH_ACCUMULATED_ELEMENT_COUNT"
    | "BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO"
    | "BATCH_MAX_ELEMENT_COUNT_AS_SHAPE"
    | "BATCH_ITEM_SHAPE"
    | "BATCH_ITEM_SHAPE_FLATTEN";
  target_name: string[];
  data_type: ConfigDataType;
  source_input: string[];
}

export interface BatchOutput {
  target_name: string[];
  kind: "BATCH_SCATTER_WITH_INPUT_SHAPE";
  source_input: string[];
}

/** An execution accelerator or a repository agent. */
export interface NamedParameters {
  name: string;
  parameters: Record<string, string>;
}

export interface Optimization {
  graph?: { level: number };
  priority: "PRIORITY_DEFAULT" | "PRIORITY_MAX" | "PRIORITY_MIN";
  cuda?: {
    graphs: boolean;
    busy_wait_events: boolean;
    graph_spec: (GraphShapes & { graph_lower_bound?: GraphShapes })[];
    output_copy_stream: boolean;
  };
  execution_accelerators?: {
    gpu_execution_accelerator: NamedParameters[];
    cpu_execution_accelerator: NamedParameters[];
  };
  input_pinned_memory?: { enable: boolean };
  output_pinned_memory?: { enable: boolean };
  gather_kernel_buffer_threshold: number;
  eager_batching: boolean;
}

interface GraphShapes {
  batch_size: number;
  input: Record<string, { dim: number[] }>;
}

export interface QueuePolicy {
  timeout_action: "REJECT" | "DELAY";
  default_timeout_microseconds: number;
  allow_timeout_override: boolean;
  max_queue_size: number;
}

export interface DynamicBatching {
  preferred_batch_size: number[];
  max_queue_delay_microseconds: number;
  preserve_ordering: boolean;
  priority_levels: number;
  default_priority_level: number;
  default_queue_policy?: QueuePolicy;
  /** By priority level, written in decimal. */
  priority_queue_policy: Record<string, QueuePolicy>;
}

export interface SequenceBatching {
  direct?: { max_queue_delay_microseconds: number; minimum_slot_utilization: number };
  oldest?: {
    max_candidate_sequences: number;
    preferred_batch_size: number[];
    max_queue_delay_microseconds: number;
    preserve_ordering: boolean;
  };
  max_sequence_idle_microseconds: number;
  control_input: { name: string; control: SequenceControl[] }[];
  state: SequenceState[];
  iterative_sequence: boolean;
}

export interface SequenceControl {
  kind: `CONTROL_SEQUENCE_${"START" | "READY" | "END" | "CORRID"}`;
  int32_false_true: number[];
  fp32_false_true: number[];
  bool_false_true: boolean[];
  data_type: ConfigDataType;
}

export interface SequenceState {
  input_name: string;
  output_name: string;
  data_type: ConfigDataType;
  dims: number[];
  initial_state: {
    data_type: ConfigDataType;
    dims: number[];
    zero_data?: boolean;
    data_file?: string;
    name: string;
  }[];
  use_same_buffer_for_input_output: boolean;
  use_growable_memory: boolean;
}

export interface EnsembleScheduling {
  step: EnsembleStep[];
  max_inflight_requests: number;
}

export interface EnsembleStep {
  model_name: string;
  model_version: number;
  input_map: Record<string, string>;
  output_map: Record<string, string>;
  model_namespace: string;
}

export interface InstanceGroup {
  name: string;
  kind: "KIND_AUTO" | "KIND_GPU" | "KIND_CPU" | "KIND_MODEL";
  count: number;
  rate_limiter?: { resources: { name: string; global: boolean; count: number }[]; priority: number };
  gpus: number[];
  secondary_devices: { kind: "KIND_NVDLA"; device_id: number }[];
  profile: string[];
  passive: boolean;
  host_policy: string;
}

export interface ModelWarmup {
  name: string;
  batch_size: number;
  inputs: Record<string, WarmupInput>;
  count: number;
}

export interface WarmupInput {
  data_type: ConfigDataType;
  dims: number[];
  zero_data?: boolean;
  random_data?: boolean;
  input_data_file?: string;
}

export interface MetricControl {
  metric_identifier?: { family: string };
  histogram_options?: { buckets: number[] };
}
