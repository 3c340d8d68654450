// What each implicit state is before a sequence's first request.
import { configError } from "../../config/location.js";
import { datatypeOf, type ModelConfig, type SequenceState } from "../../config/types.js";
import { countStrings, LENGTH_PREFIX } from "../../core/byte-strings.js";
import { type Datatype, ELEMENT_SIZE } from "../../core/datatype.js";
import { messageOf, quote } from "../../core/error.js";
import { createTensor, elementCount, formatShape } from "../../core/tensor.js";
import type { StateSpec } from "./state.js";

/** Reads a file by its path within the model's folder. Undefined if it is not there. */
export type ReadFile = (path: string, mostBytes: number) => Promise<Uint8Array | undefined>;

const MOST_BYTES = 1 << 30;

function findFault(bytes: Uint8Array, datatype: Datatype, elements: number): string | undefined {
  if (datatype === "BYTES") {
    const { count, complete } = countStrings(bytes);
    if (count === elements && complete) return undefined;
    return `it must hold ${elements} strings, each a 4-byte length and then that many bytes`;
  }
  const size = elements * ELEMENT_SIZE[datatype];
  if (bytes.length !== size) return `it has ${bytes.length} bytes, and needs ${size}`;
  return datatype === "BOOL" && bytes.some((byte) => byte > 1) ? "a BOOL is 0 or 1" : undefined;
}

async function initialBytes(state: SequenceState, dims: number[], readFile: ReadFile): Promise<Uint8Array> {
  const datatype = datatypeOf(state.data_type);
  const [initial] = state.initial_state;
  // Zeros are also the right bytes for empty strings.
  const zeros = elementCount(dims) * (ELEMENT_SIZE[datatype] || LENGTH_PREFIX);
  if (zeros > MOST_BYTES) {
    const message = `state ${quote(state.input_name)} takes ${zeros} bytes, and the limit is ${MOST_BYTES}`;
    throw configError(initial ?? state, "dims", message);
  }
  if (!initial?.data_file) return new Uint8Array(zeros);

  const path = `initial_state/${initial.data_file}`;
  const refuse = (message: string) => configError(initial, "data_file", message);
  const bytes = await readFile(path, MOST_BYTES).catch((thrown: unknown) => {
    throw refuse(messageOf(thrown));
  });
  if (bytes === undefined) throw refuse(`the model's folder has no file ${quote(path)}`);
  const fault = findFault(bytes, datatype, elementCount(dims));
  if (fault) throw refuse(`${quote(path)} is not ${datatype} ${formatShape(dims)}: ${fault}`);
  return bytes;
}

export async function loadInitialStates(config: ModelConfig, readFile: ReadFile): Promise<StateSpec[]> {
  const row = config.max_batch_size > 0 ? [1] : [];
  const specs: StateSpec[] = [];
  for (const state of config.sequence_batching!.state) {
    const dims = state.initial_state[0]?.dims ?? state.dims.map(Math.abs);
    const bytes = await initialBytes(state, dims, readFile);
    specs.push({
      outputName: state.output_name,
      pattern: [...row, ...state.dims],
      initial: createTensor(state.input_name, datatypeOf(state.data_type), [...row, ...dims], bytes),
    });
  }
  return specs;
}
