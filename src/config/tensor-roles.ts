// What a config says about the tensors of the model file.

import type { TensorSignature } from "./signature.js";
import type { ModelConfig, ModelTensor } from "./types.js";

/** The name of a tensor, and where the config has it. */
export interface TensorMention {
  readonly name: string;
  readonly node: object;
  readonly field: string;
}

/** The inputs that the server makes by itself. */
export function internalInputs(config: ModelConfig): TensorMention[] {
  const { control_input: controls = [], state: states = [] } = config.sequence_batching ?? {};
  return [
    ...config.batch_input.flatMap((node) =>
      node.target_name.map((name) => ({ name, node, field: "target_name" })),
    ),
    ...controls.map((node) => ({ name: node.name, node, field: "name" })),
    ...states.map((node) => ({ name: node.input_name, node, field: "input_name" })),
  ];
}

/** The outputs that the server keeps for itself. */
export function internalOutputs(config: ModelConfig): TensorMention[] {
  const states = config.sequence_batching?.state ?? [];
  return states.map((node) => ({ name: node.output_name, node, field: "output_name" }));
}

/** The dims that the backend sees, without the batch dimension. */
export function backendDims(tensor: ModelTensor): number[] {
  return tensor.reshape?.shape ?? tensor.dims;
}

/** Whether a batch is joined or split by other rules than one row after another. */
export function isRagged(config: ModelConfig, tensor: ModelTensor): boolean {
  if ("allow_ragged_batch" in tensor) return tensor.allow_ragged_batch === true && config.max_batch_size > 0;
  return config.batch_output.some(({ target_name }) => target_name.includes(tensor.name));
}

/** Whether the tensor's first dimension can hold any batch of up to `maxBatchSize` rows. */
export function holdsBatch({ shape }: TensorSignature, maxBatchSize: number): boolean {
  return shape === undefined || shape[0] === -1 || (shape[0] === 1 && maxBatchSize === 1);
}
