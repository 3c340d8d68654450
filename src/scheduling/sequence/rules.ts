// What a config's `sequence_batching` comes to.
import type { ModelConfig } from "../../config/types.js";
import { QueueBound } from "../queue-bound.js";
import { ControlInputs } from "./controls.js";
import type { StateSpec } from "./state.js";
import { directStrategy, oldestStrategy, type Strategy } from "./strategies.js";

export interface SequenceRules {
  readonly modelName: string;
  readonly strategy: Strategy;
  readonly controls: ControlInputs;
  readonly states: readonly StateSpec[];
  /** What to ask the model for, given the outputs that a client asks for. */
  readonly withStates: (outputNames: readonly string[]) => readonly string[];
  readonly idleMs: number;
  readonly iterative: boolean;
  readonly decoupled: boolean;
  /** Whether a sequence's next request may run while the model is still answering the last. */
  readonly overlapsResponses: boolean;
  readonly bound: QueueBound;
}

/** The same list gives the very same array, which backends take as a sign that nothing has changed. */
function stateAdder(states: readonly StateSpec[]): SequenceRules["withStates"] {
  const stateNames = states.map(({ outputName }) => outputName);
  let last: readonly string[] = [];
  let extended: readonly string[] = stateNames;
  return (names) => {
    if (names.length !== last.length || names.some((name, index) => name !== last[index])) {
      last = names;
      extended = [...new Set([...names, ...stateNames])];
    }
    return extended;
  };
}

export function sequenceRules(config: ModelConfig, states: StateSpec[], maxQueueSize: number): SequenceRules {
  const { direct, oldest, iterative_sequence, max_sequence_idle_microseconds } = config.sequence_batching!;
  const controls = new ControlInputs(config);
  const decoupled = config.model_transaction_policy?.decoupled ?? false;
  // A model whose state the server holds, and which could not tell a filler, has no use for fixed rows.
  const keepsRows = states.length === 0 || controls.hasReady;
  return {
    modelName: config.name,
    strategy: oldest
      ? oldestStrategy(oldest, config.max_batch_size)
      : directStrategy(direct, config.max_batch_size, keepsRows),
    controls,
    states,
    withStates: stateAdder(states),
    idleMs: max_sequence_idle_microseconds / 1000,
    iterative: iterative_sequence,
    decoupled,
    // Such a model may keep one request open until it has seen later ones. A TypeScript stream, though,
    // does all of its work after its execution has finished, and must not be overtaken.
    overlapsResponses: decoupled && states.length === 0 && config.backend !== "javascript",
    bound: new QueueBound(maxQueueSize),
  };
}
