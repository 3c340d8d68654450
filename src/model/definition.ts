import type { ModelBatch, ModelRequest, SetupContext } from "./context.js";
import type { InputSpecs, Outputs, TensorSpecs } from "./tensors.js";

type Awaitable<T> = T | Promise<T>;

/** Where config.pbtxt also has one of these, the file wins. */
export interface ModelSettings {
  /** Above 0, every tensor has a batch dimension in front of its `dims`. Default: 0. */
  readonly maxBatchSize?: number;
  /** Whether waiting requests run together. Default: true if `maxBatchSize` is above 1. */
  readonly dynamicBatching?:
    | boolean
    | { readonly maxQueueDelayMicroseconds?: number; readonly preferredBatchSizes?: readonly number[] };
  /** How many copies of the model run, each in a process of its own. Default: 1. */
  readonly instances?: number;
  /** How many requests, or batches, one instance may await at once. Default: 1. */
  readonly maxConcurrentExecutions?: number;
  /** How many streams one instance may have open. More are refused as `unavailable`. Default: 256. */
  readonly maxConcurrentStreams?: number;
  /** An instance that takes longer over one execution is restarted. Default: no limit. */
  readonly executionTimeoutMs?: number;
  /** Runs in the server's own process: quicker to reach, but nothing can stop it or contain its faults. */
  readonly inline?: boolean;
}

interface Lifecycle<State> {
  /** Runs once in each instance. Write it above the functions that use `state`, so that its type is known. */
  setup?(context: SetupContext): Awaitable<State>;
  teardown?(state: NoInfer<State>): unknown;
  /** The model is reported as not ready while this gives false, or throws. */
  isReady?(state: NoInfer<State>): Awaitable<boolean>;
}

interface Handlers<I extends InputSpecs, O extends TensorSpecs, State> {
  /** Answers one request. What it throws fails that request alone. */
  execute(request: ModelRequest<I, State>): Awaitable<Outputs<O>>;
  /** Answers each request of a batch, in order. An Error in the array fails that request alone. */
  executeBatch(batch: ModelBatch<I, State>): Awaitable<readonly (Outputs<O> | Error)[]>;
  /** Yields any number of responses to one request, as fast as its client reads them. */
  stream(request: ModelRequest<I, State>): AsyncIterable<Outputs<O>>;
}

type OneOf<T> = { [Key in keyof T]: Pick<T, Key> & { [Other in Exclude<keyof T, Key>]?: never } }[keyof T];

export type ModelDefinition<
  I extends InputSpecs = InputSpecs,
  O extends TensorSpecs = TensorSpecs,
  State = unknown,
> = { readonly inputs?: I; readonly outputs?: O } & ModelSettings &
  Lifecycle<State> &
  OneOf<Handlers<NoInfer<I>, NoInfer<O>, NoInfer<State>>>;
