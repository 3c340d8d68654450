// `neso/model`: what a model written in TypeScript or JavaScript imports.
import type { ModelDefinition } from "./definition.js";
import type { InputSpecs, TensorSpecs } from "./tensors.js";

export type { ModelConfig } from "../config/types.js";
export type { Datatype } from "../core/datatype.js";
export { type ErrorCode, NesoError } from "../core/error.js";
export type { Log } from "../core/log.js";
export type { InferOptions, TensorInput, TensorValue } from "../core/values.js";
export type {
  CallResult,
  ModelBatch,
  ModelContext,
  ModelRequest,
  SequencePosition,
  SetupContext,
} from "./context.js";
export type { ModelDefinition } from "./definition.js";
export type { Inputs, InputTensor, Outputs, OutputTensor } from "./tensors.js";

/** Describes a model. The result must be the default export of `model.ts` or `model.js`. */
export function defineModel<
  const I extends InputSpecs = TensorSpecs,
  const O extends TensorSpecs = TensorSpecs,
  State = undefined,
>(definition: ModelDefinition<I, O, State>): ModelDefinition<I, O, State> {
  return definition;
}
