// The body of the generate routes: one flat object, whose keys are the model's inputs or else parameters.
import type { Datatype } from "../../core/datatype.js";
import { MAX_REQUEST_ITEMS, type Parameters } from "../../core/request.js";
import { createTensor, elementCount, formatShape, type Tensor } from "../../core/tensor.js";
import { readTensorData } from "./read-data.js";
import { readParameterValue, tooManyItems } from "./read-parameters.js";
import { Scanner } from "./scanner.js";

const OPEN_ARRAY = 0x5b;

interface DeclaredInput {
  readonly name: string;
  readonly datatype: Datatype;
  readonly shape: readonly number[];
}

export interface GenerateContext {
  readonly modelName: string;
  readonly inputs: readonly DeclaredInput[];
  readonly maxTensorBytes: number;
}

export interface GenerateRequest {
  readonly id: string;
  readonly parameters: Parameters | undefined;
  readonly inputs: readonly Tensor[];
}

/** Counts without taking. Nesting is refused where flattening it would lose the shape that it stands for. */
function countElements(scanner: Scanner): number {
  const isArray = scanner.peek() === OPEN_ARRAY;
  const start = scanner.at;
  let count = isArray ? 0 : scanner.skipValue();
  for (let more = isArray && scanner.firstItem(""); more; more = scanner.nextItem(), count++) {
    if (scanner.skipValue(1) === 1) continue;
    throw scanner.fault(
      `expected one value or a flat array, got nested arrays at byte ${start}: the infer route takes shapes`,
    );
  }
  scanner.at = start;
  return count;
}

/** The last variable dim takes what the fixed ones leave, and the others become 1. */
function shapeFor(scanner: Scanner, pattern: readonly number[], count: number): number[] {
  const shape = pattern.map(Math.abs);
  const fixed = elementCount(shape);
  const last = pattern.lastIndexOf(-1);
  if (last < 0 ? count !== fixed : count % fixed !== 0) {
    throw scanner.fault(
      `cannot make a tensor with proper shape ${formatShape(pattern)}: ` +
        `expected ${last < 0 ? "" : "a multiple of "}${fixed} element(s), got ${count}`,
    );
  }
  if (last >= 0) shape[last] = count / fixed;
  return shape;
}

class GenerateReader {
  id = "";
  readonly parameters: Parameters = new Map();
  readonly inputs: Tensor[] = [];
  readonly #scanner: Scanner;
  readonly #declared: readonly DeclaredInput[];
  #allowance: number;

  constructor(scanner: Scanner, context: GenerateContext) {
    this.#scanner = scanner;
    this.#declared = context.inputs;
    this.#allowance = context.maxTensorBytes;
  }

  /** A parameter may be given at both levels, and then the later one counts. */
  readMembers(object: "request" | "parameters"): void {
    const scanner = this.#scanner;
    const seen = new Set<string>();
    for (let key = scanner.firstKey(object); key !== undefined; key = scanner.nextKey()) {
      if (seen.size === MAX_REQUEST_ITEMS) throw tooManyItems(scanner, "keys");
      const input = this.#declared.find(({ name }) => name === key);
      if (seen.has(key) && input === undefined) scanner.refuseRepeat(key, true);
      seen.add(key);
      if (object === "request" && key === "id") this.#peekId();
      if (object === "request" && key === "parameters") this.readMembers(key);
      else if (input) this.#readInput(input);
      else this.parameters.set(key, readParameterValue(scanner, key));
    }
  }

  /** The id also reaches the model like any other key. */
  #peekId(): void {
    const start = this.#scanner.at;
    this.id = this.#scanner.readString("id");
    this.#scanner.at = start;
  }

  #readInput({ name, datatype, shape: pattern }: DeclaredInput): void {
    const scanner = this.#scanner;
    if (this.inputs.some((earlier) => earlier.name === name)) {
      throw scanner.fault(`input '${name}' already exists in request, and comes again at byte ${scanner.at}`);
    }
    scanner.role = "input";
    scanner.tensorName = name;
    const shape = shapeFor(scanner, pattern, countElements(scanner));
    const bytes = readTensorData(scanner, datatype, shape, this.#allowance);
    scanner.role = "";
    this.#allowance -= bytes.length;
    this.inputs.push(createTensor(name, datatype, shape, bytes));
  }
}

/** The inputs get fresh memory, at most `maxTensorBytes` in all. */
export function decodeGenerateRequest(body: Uint8Array, context: GenerateContext): GenerateRequest {
  const scanner = new Scanner(body, body.length, context.modelName, "request");
  const reader = new GenerateReader(scanner, context);
  reader.readMembers("request");
  scanner.expectEnd();
  const { id, parameters, inputs } = reader;
  return { id, parameters: parameters.size > 0 ? parameters : undefined, inputs };
}
