// Joins and splits the batches of a model with ragged inputs, a `batch_input` or a `batch_output`.
import { configError } from "../config/location.js";
import { backendDims, isRagged } from "../config/tensor-roles.js";
import type { BatchInput, BatchOutput, ModelConfig } from "../config/types.js";
import { skipStrings } from "../core/byte-strings.js";
import { ELEMENT_SIZE } from "../core/datatype.js";
import { quote } from "../core/error.js";
import { createTensor, elementCount, formatShape, type Tensor } from "../core/tensor.js";
import { makeBatchInput } from "./batch-inputs.js";
import type { Task } from "./contract.js";
import { type JoinedInputs, joinInputs } from "./join.js";

type Shape = readonly number[];

/** A `batch_output`: each -1 of `pattern` is the size that the input `source` has on the same axis. */
interface Scatter {
  readonly source: string;
  readonly pattern: Shape;
}

/** An output that cannot be shared out among the requests. */
export interface Misfit {
  /** Follows the model's name. */
  readonly why: string;
  /** Set if it has a row for each request, as it may as long as every request has one row. */
  readonly rowPerRequest: boolean;
}

function shapeOf(task: Task, input: string): Shape {
  return task.inputs.find(({ name }) => name === input)!.shape;
}

function scatteredShape({ source, pattern }: Scatter, task: Task): Shape {
  const given = shapeOf(task, source);
  return pattern.map((dim, axis) => (dim === -1 ? given[axis]! : dim));
}

function sourceDims(config: ModelConfig, node: BatchInput | BatchOutput): Shape {
  const source = config.input.find(({ name }) => name === node.source_input[0])!;
  if (!source.optional) return backendDims(source);
  const message = `source_input ${quote(source.name)} is optional, but ${node.kind} needs it in every request`;
  throw configError(node, "source_input", message);
}

function scatterOf(config: ModelConfig, node: BatchOutput, target: string): Scatter {
  const source = node.source_input[0]!;
  const available = sourceDims(config, node);
  const dims = backendDims(config.output.find(({ name }) => name === target)!);
  if (dims.lastIndexOf(-1) >= available.length) {
    throw configError(
      node,
      "target_name",
      `each -1 in the dims ${formatShape(dims)} of output ${quote(target)} is taken from the same place ` +
        `in the dims of input ${quote(source)}, which are only ${formatShape(available)}`,
    );
  }
  return { source, pattern: config.max_batch_size > 0 ? [-1, ...dims] : dims };
}

export class RaggedLayout {
  readonly #batched: boolean;
  readonly #raggedInputs: ReadonlySet<string>;
  readonly #batchInputs: readonly BatchInput[];
  readonly #scatters = new Map<string, Scatter>();

  /** Undefined for a model whose batches are plain rows. The config must have been validated. */
  static of(config: ModelConfig): RaggedLayout | undefined {
    const ragged = config.input.filter((input) => isRagged(config, input)).map(({ name }) => name);
    const needed = ragged.length + config.batch_input.length + config.batch_output.length > 0;
    return needed ? new RaggedLayout(config, ragged) : undefined;
  }

  private constructor(config: ModelConfig, raggedInputs: readonly string[]) {
    this.#batched = config.max_batch_size > 0;
    this.#raggedInputs = new Set(raggedInputs);
    this.#batchInputs = config.batch_input;
    for (const node of config.batch_input) sourceDims(config, node);
    for (const node of config.batch_output) {
      for (const target of node.target_name) this.#scatters.set(target, scatterOf(config, node, target));
    }
  }

  join(tasks: readonly Task[], rows: number): JoinedInputs {
    // These can throw, so they are made before anything needs releasing.
    const made = this.#batchInputs.flatMap((node) => {
      const shapes = tasks.map((task) => shapeOf(task, node.source_input[0]!));
      return makeBatchInput(node, shapes);
    });
    const { tensors, pendingCopies } = joinInputs(tasks, rows);
    const flattened = tensors.map((tensor, index) => {
      if (!this.#raggedInputs.has(tensor.name)) return tensor;
      const count = tasks.reduce((sum, task) => sum + elementCount(task.inputs[index]!.shape), 0);
      return createTensor(tensor.name, tensor.datatype, [count], tensor.bytes, tensor.owner);
    });
    return { tensors: [...flattened, ...made], pendingCopies };
  }

  findMisfit(outputs: readonly Tensor[], tasks: readonly Task[], rows: number): Misfit | undefined {
    for (const { name, shape } of outputs) {
      const scatter = this.#scatters.get(name);
      const expected = scatter
        ? tasks.reduce((sum, task) => sum + elementCount(scatteredShape(scatter, task)), 0)
        : rows;
      if (scatter ? elementCount(shape) === expected : !this.#batched || shape[0] === expected) continue;

      const rowPerRequest = !scatter && shape[0] === tasks.length;
      const fault = scatter
        ? `, but by its batch_output the shapes of input '${scatter.source}' call for ${expected} elements`
        : rowPerRequest
          ? ` for ${rows} rows; it answers once for each request, so send each row as a request of its own`
          : ` for a batch size of ${rows}; an output that follows a ragged input needs a batch_output`;
      return { why: `gave output '${name}' the shape ${formatShape(shape)}${fault}`, rowPerRequest };
    }
    return undefined;
  }

  /** Each task's part of each output, as views. The outputs must have no misfit. */
  split(outputs: readonly Tensor[], tasks: readonly Task[]): Tensor[][] {
    const parts = tasks.map((): Tensor[] => []);
    for (const { name, datatype, shape, bytes, owner } of outputs) {
      const scatter = this.#scatters.get(name);
      let start = 0;
      for (const [index, task] of tasks.entries()) {
        const partShape = scatter
          ? scatteredShape(scatter, task)
          : tasks.length === 1
            ? shape
            : [task.rows, ...shape.slice(1)];
        const elements = elementCount(partShape);
        const end =
          datatype === "BYTES"
            ? skipStrings(bytes, start, elements)
            : start + elements * ELEMENT_SIZE[datatype];
        parts[index]!.push(createTensor(name, datatype, partShape, bytes.subarray(start, end), owner));
        start = end;
      }
    }
    return parts;
  }
}
