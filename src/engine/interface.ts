// A model's tensors as clients see them, worked out once from its config.
import { splitsOversize } from "../config/scheduling-options.js";
import { datatypeOf, type ModelConfig, type ModelTensor } from "../config/types.js";
import type { Datatype } from "../core/datatype.js";
import { createTensor, type Tensor } from "../core/tensor.js";

export interface Port {
  readonly name: string;
  readonly datatype: Datatype;
  /** With a leading -1 for the batch, if the model batches. */
  readonly shape: readonly number[];
  /** The same for the backend's side, where the config reshapes the tensor. */
  readonly backendShape: readonly number[] | undefined;
}

export interface InputPort extends Port {
  readonly index: number;
  readonly optional: boolean;
  /** Whether requests must agree on this input's shape to share a batch, and might not. */
  readonly splitsBatches: boolean;
  /** The variable dimension of an input that `pad_inputs` names. */
  readonly paddedAxis: number | undefined;
}

export interface ModelInterface {
  readonly name: string;
  readonly maxBatchSize: number;
  readonly splitsOversize: boolean;
  readonly pads: boolean;
  readonly inputs: ReadonlyMap<string, InputPort>;
  readonly requiredInputs: number;
  readonly outputs: ReadonlyMap<string, Port>;
  readonly outputNames: readonly string[];
}

/** `padded` names the inputs that the model's instances can pad. */
export function modelInterface(config: ModelConfig, padded: readonly string[] = []): ModelInterface {
  const batch = config.max_batch_size > 0 ? [-1] : [];
  const portOf = ({ name, data_type, dims, reshape }: ModelTensor): Port => ({
    name,
    datatype: datatypeOf(data_type),
    shape: [...batch, ...dims],
    backendShape: reshape && [...batch, ...reshape.shape],
  });
  const inputs = config.input.map((input, index) => ({
    ...portOf(input),
    index,
    optional: input.optional,
    splitsBatches: !input.allow_ragged_batch && input.dims.includes(-1),
    paddedAxis: padded.includes(input.name) ? 1 + input.dims.indexOf(-1) : undefined,
  }));
  return {
    name: config.name,
    maxBatchSize: config.max_batch_size,
    splitsOversize: splitsOversize(config),
    pads: padded.length > 0,
    inputs: new Map(inputs.map((port) => [port.name, port])),
    requiredInputs: inputs.filter((port) => !port.optional).length,
    outputs: new Map(config.output.map((output) => [output.name, portOf(output)])),
    outputNames: config.output.map((output) => output.name),
  };
}

/** Gives a tensor that fits the pattern `from` the pattern `to`. Variable dims carry over in order. */
export function reshape(tensor: Tensor, from: readonly number[], to: readonly number[]): Tensor {
  const variable = tensor.shape.filter((_, axis) => from[axis] === -1);
  const shape = to.map((dim) => (dim === -1 ? variable.shift()! : dim));
  return createTensor(tensor.name, tensor.datatype, shape, tensor.bytes, tensor.owner);
}
