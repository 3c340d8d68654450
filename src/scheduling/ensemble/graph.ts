// An ensemble's steps, checked against the models that they name and put in order.
import { configError, isWritten } from "../../config/location.js";
import { splitsOversize } from "../../config/scheduling-options.js";
import { backendDims } from "../../config/tensor-roles.js";
import { datatypeOf, type EnsembleStep, type ModelConfig, type ModelTensor } from "../../config/types.js";
import type { Datatype } from "../../core/datatype.js";
import { messageOf, quote } from "../../core/error.js";
import { didYouMean } from "../../core/suggest.js";
import { formatShape } from "../../core/tensor.js";

export const MAX_STEPS = 1024;

/** Joins a model's input or output to one of the ensemble's tensors. */
export interface Wire {
  /** As that model calls it. */
  readonly name: string;
  readonly tensor: number;
  /** As that model takes or gives it, with -1 for the batch if it batches. */
  readonly shape: readonly number[];
  readonly datatype: Datatype;
}

export interface Step {
  readonly index: number;
  readonly modelName: string;
  readonly version: number;
  readonly inputs: readonly Wire[];
  readonly outputs: readonly Wire[];
  readonly batches: boolean;
  readonly decoupled: boolean;
  /** The decoupled step for each of whose responses this one runs, if any. */
  readonly stream: Step | undefined;
}

export interface Graph {
  readonly name: string;
  /** Each comes after those that feed it. */
  readonly steps: readonly Step[];
  readonly inputs: readonly Wire[];
  readonly outputs: readonly Wire[];
  /** By tensor. An input of the ensemble has none. */
  readonly producers: readonly (Step | undefined)[];
}

/** One end of a wire, as a config declares it. */
interface End {
  readonly owner: string;
  readonly declared: ModelTensor;
  readonly dims: readonly number[];
  readonly shape: readonly number[];
}

interface Source extends End {
  readonly tensor: number;
  readonly step: Draft | undefined;
  used: boolean;
}

interface Draft {
  readonly written: EnsembleStep;
  readonly part: ModelConfig;
  readonly title: string;
  readonly outputs: Wire[];
  built?: Step;
}

function endOf(owner: string, config: ModelConfig, declared: ModelTensor, dims = declared.dims): End {
  return { owner, declared, dims, shape: config.max_batch_size > 0 ? [-1, ...dims] : dims };
}

function wireOf({ declared, shape }: End, tensor: number): Wire {
  return { name: declared.name, tensor, shape, datatype: datatypeOf(declared.data_type) };
}

function couldMatch(a: readonly number[], b: readonly number[]): boolean {
  return a.length === b.length && a.every((dim, axis) => dim === b[axis] || dim === -1 || b[axis] === -1);
}

/** The stream whose every response brings a new value of what `step` produces. */
export function streamOf(step: Step | undefined): Step | undefined {
  return step?.decoupled ? step : step?.stream;
}

/** Whether `inner` is `outer`, or runs once for each of its responses. No stream at all holds every other. */
export function isWithin(inner: Step | undefined, outer: Step | undefined): boolean {
  return inner === outer || (inner !== undefined && isWithin(inner.stream, outer));
}

function portOf({ part, title, written }: Draft, role: "input" | "output", name: string): End {
  const declared = (part[role] as ModelTensor[]).find((tensor) => tensor.name === name);
  if (declared) return endOf(`${role} ${quote(name)} of ${title}`, part, declared);
  const map = written[`${role}_map`];
  const names = part[role].map((tensor) => tensor.name);
  const hint = names.includes(map[name]!)
    ? `; the key is the model's name for it and the value is the ensemble's, so swap them`
    : didYouMean(name, names) || `; it has ${names.map(quote).join(", ")}`;
  throw configError(map, name, `${title} has no ${role} ${quote(name)}${hint}`);
}

class GraphBuilder {
  readonly #config: ModelConfig;
  readonly #sources = new Map<string, Source>();
  readonly #steps: Step[] = [];
  readonly #producers: (Step | undefined)[] = [];

  constructor(config: ModelConfig) {
    this.#config = config;
  }

  build(drafts: readonly Draft[]): Graph {
    const config = this.#config;
    const own = (role: string, tensor: ModelTensor) =>
      endOf(`the ensemble's ${role} ${quote(tensor.name)}`, config, tensor, backendDims(tensor));
    const inputs = config.input.map((input) => this.#produce(input.name, own("input", input), undefined));
    for (const draft of drafts) {
      for (const [name, tensor] of Object.entries(draft.written.output_map)) {
        draft.outputs.push(this.#produce(tensor, portOf(draft, "output", name), draft));
      }
    }
    for (const draft of drafts) this.#buildStep(draft, []);
    const outputs = config.output.map((output) =>
      this.#consume(output.name, own("output", output), output, "name"),
    );
    this.#checkAllUsed();
    return { name: config.name, steps: this.#steps, inputs, outputs, producers: this.#producers };
  }

  #produce(name: string, end: End, step: Draft | undefined): Wire {
    const rival = this.#sources.get(name);
    if (rival) {
      const message = `the tensor ${quote(name)} comes from both ${rival.owner} and ${end.owner}; rename one`;
      throw configError(step!.written.output_map, end.declared.name, message);
    }
    const tensor = this.#producers.push(undefined) - 1;
    this.#sources.set(name, { ...end, tensor, step, used: false });
    return wireOf(end, tensor);
  }

  #consume(name: string, end: End, node: object, field: string): Wire {
    const source = this.#sources.get(name);
    if (source === undefined) {
      const hint = didYouMean(name, this.#sources.keys());
      throw configError(
        node,
        field,
        `${end.owner} takes the tensor ${quote(name)}, which is neither an input of the ensemble nor ` +
          `written by a step${hint}`,
      );
    }
    const mismatch = (what: string, given: string, taken: string) =>
      configError(
        node,
        field,
        `the tensor ${quote(name)} has an inconsistent ${what}: it is ${given} as ${source.owner}, but ` +
          `${taken} as ${end.owner}`,
      );
    if (source.declared.data_type !== end.declared.data_type) {
      throw mismatch("data type", source.declared.data_type, end.declared.data_type);
    }
    if (!couldMatch(source.dims, end.dims) && !couldMatch(source.shape, end.shape)) {
      throw mismatch("shape", formatShape(source.shape), formatShape(end.shape));
    }
    source.used = true;
    return wireOf(end, source.tensor);
  }

  /** `path` holds the steps that wait for this one to be built. */
  #buildStep(draft: Draft, path: readonly Draft[]): Step {
    if (draft.built) return draft.built;
    const { written, part, title, outputs } = draft;
    if (path.includes(draft)) {
      const circle = [...path.slice(path.indexOf(draft)), draft].map((step) => step.title);
      throw configError(written, "input_map", `the steps form a cycle: ${circle.join(" needs ")}`);
    }
    const inputs: Wire[] = [];
    let stream: Step | undefined;
    for (const [name, tensor] of Object.entries(written.input_map)) {
      inputs.push(this.#consume(tensor, portOf(draft, "input", name), written.input_map, name));
      const feeder = this.#sources.get(tensor)!.step;
      const from = streamOf(feeder && this.#buildStep(feeder, [...path, draft]));
      if (isWithin(from, stream)) stream = from;
      else if (!isWithin(stream, from)) {
        const both = `${quote(stream!.modelName)} and ${quote(from!.modelName)}`;
        const message = `${title} takes inputs from different decoupled models, ${both}, and cannot pair them`;
        throw configError(written.input_map, name, message);
      }
    }
    const unmapped = part.input.find(({ name, optional }) => !optional && !(name in written.input_map));
    if (unmapped) {
      const message = `${title} needs its input ${quote(unmapped.name)}; add it to the step's input_map`;
      throw configError(written, "input_map", message);
    }
    const { model_name: modelName, model_version: version } = written;
    const decoupled = part.model_transaction_policy?.decoupled ?? false;
    const batches = part.max_batch_size > 0;
    draft.built = {
      index: this.#steps.length,
      modelName,
      version,
      inputs,
      outputs,
      batches,
      decoupled,
      stream,
    };
    this.#steps.push(draft.built);
    for (const { tensor } of outputs) this.#producers[tensor] = draft.built;
    return draft.built;
  }

  #checkAllUsed(): void {
    for (const [name, { used, step, owner, declared }] of this.#sources) {
      if (used) continue;
      if (!step) throw configError(declared, "name", `${owner} is not used by any step`);
      const message = `the tensor ${quote(name)}, which is ${owner}, is neither an output nor used by a step`;
      throw configError(step.written.output_map, declared.name, `${message}; remove it from the output_map`);
    }
  }
}

function draftOf(config: ModelConfig, written: EnsembleStep, index: number, find: FindPart): Draft {
  const title = `step ${index + 1} (model ${quote(written.model_name)})`;
  for (const field of ["input_map", "output_map"] as const) {
    if (Object.keys(written[field]).length === 0)
      throw configError(written, field, `${title} has no ${field}`);
  }
  let part: ModelConfig;
  try {
    part = find(written.model_name, written.model_version);
  } catch (error) {
    const omitted = written.model_version === 0 && !isWritten(written, "model_version");
    const hint = omitted ? ". A step with no model_version means version 0; write -1 for the latest" : "";
    const start = `ensemble ${quote(config.name)} contains models that are not available`;
    throw configError(written, "model_name", `${start}: ${title}: ${messageOf(error)}${hint}`);
  }
  if (part.max_batch_size > 0 && part.max_batch_size < config.max_batch_size && !splitsOversize(part)) {
    throw configError(
      config,
      "max_batch_size",
      `the ensemble allows batches of ${config.max_batch_size}, but ${title} only allows ${part.max_batch_size}`,
    );
  }
  return { written, part, title, outputs: [] };
}

/** The config of a model that is being served. Throws if there is none. */
export type FindPart = (name: string, version: number) => ModelConfig;

export function buildGraph(config: ModelConfig, find: FindPart): Graph {
  const scheduling = config.ensemble_scheduling!;
  const { length } = scheduling.step;
  if (length === 0 || length > MAX_STEPS) {
    throw configError(
      config,
      "ensemble_scheduling",
      `an ensemble has 1 to ${MAX_STEPS} steps, not ${length}`,
    );
  }
  for (const field of ["instance_group", "optimization", "model_warmup"] as const) {
    if ([config[field] ?? []].flat().length === 0) continue;
    throw configError(config, field, `an ensemble has no ${field}; set it on the models of its steps`);
  }
  if (config.output.length === 0)
    throw configError(config, "output", "an ensemble needs at least one output");
  const drafts = scheduling.step.map((step, index) => draftOf(config, step, index, find));
  return new GraphBuilder(config).build(drafts);
}
