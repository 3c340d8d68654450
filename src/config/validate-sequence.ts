// The rules for `sequence_batching`, and what its tensors look like to the model.
import { posix, win32 } from "node:path";
import { quote } from "../core/error.js";
import { formatShape, MAX_RANK, shapeFits } from "../core/tensor.js";
import { configError } from "./location.js";
import type { ModelSignature, TensorSignature } from "./signature.js";
import { internalInputs, internalOutputs, type TensorMention } from "./tensor-roles.js";
import {
  type ConfigDataType,
  configTypeOf,
  type ModelConfig,
  type SequenceBatching,
  type SequenceControl,
  type SequenceState,
} from "./types.js";

const ID_TYPES: readonly ConfigDataType[] = [
  "TYPE_UINT64",
  "TYPE_INT64",
  "TYPE_UINT32",
  "TYPE_INT32",
  "TYPE_STRING",
];

const PAIR_TYPES = {
  int32_false_true: "TYPE_INT32",
  fp32_false_true: "TYPE_FP32",
  bool_false_true: "TYPE_BOOL",
} as const;
const PAIR_FIELDS = Object.keys(PAIR_TYPES) as (keyof typeof PAIR_TYPES)[];

/** The fields in which a control lists its values for false and true. A valid flag has exactly one. */
export function pairFieldsOf(control: SequenceControl): (keyof typeof PAIR_TYPES)[] {
  return PAIR_FIELDS.filter((field) => control[field].length > 0);
}

export function controlType(control: SequenceControl): ConfigDataType {
  const [field] = pairFieldsOf(control);
  return field === undefined ? control.data_type : PAIR_TYPES[field];
}

function validateStrategy({ direct, oldest }: SequenceBatching, maxBatchSize: number): void {
  const utilization = direct?.minimum_slot_utilization ?? 0;
  if (!(utilization >= 0 && utilization <= 1)) {
    const message = `minimum_slot_utilization is ${utilization}; it is a fraction, from 0 to 1`;
    throw configError(direct!, "minimum_slot_utilization", message);
  }
  if (oldest === undefined) return;
  if (oldest.max_candidate_sequences < 0) {
    const message = `max_candidate_sequences is ${oldest.max_candidate_sequences}; write how many one instance may hold`;
    throw configError(oldest, "max_candidate_sequences", message);
  }
  const size = oldest.preferred_batch_size.find((size) => size < 1 || size > maxBatchSize);
  if (size !== undefined) {
    const message = `preferred_batch_size ${size} must be from 1 to max_batch_size, which is ${maxBatchSize}`;
    throw configError(oldest, "preferred_batch_size", message);
  }
}

function validateControl(control: SequenceControl): void {
  const { kind, data_type } = control;
  const [field, other] = pairFieldsOf(control);
  if (kind === "CONTROL_SEQUENCE_CORRID") {
    if (field) throw configError(control, field, `${kind} holds the sequence's id; remove '${field}'`);
    if (ID_TYPES.includes(data_type)) return;
    throw configError(control, "data_type", `${kind} needs a data_type, one of ${ID_TYPES.join(", ")}`);
  }
  if (field === undefined || other !== undefined) {
    throw configError(control, other, `${kind} needs exactly one of ${PAIR_FIELDS.join(", ")}`);
  }
  if (control[field].length !== 2) {
    const message = `${field} needs 2 values, for false and for true, and has ${control[field].length}`;
    throw configError(control, field, message);
  }
}

function validateControls({ control_input }: SequenceBatching): void {
  const kinds = new Set<string>();
  for (const input of control_input) {
    const [control, other] = input.control;
    if (control === undefined || other !== undefined) {
      const message = `control_input ${quote(input.name)} needs exactly one control, not ${input.control.length}`;
      throw configError(input, "control", message);
    }
    if (kinds.has(control.kind)) throw configError(control, "kind", `${control.kind} is listed twice`);
    kinds.add(control.kind);
    validateControl(control);
  }
}

function staysInside(name: string): boolean {
  const [first] = posix.normalize(name.replaceAll("\\", "/")).split("/");
  return win32.parse(name).root === "" && first !== ".." && !name.includes("\0");
}

function validateInitialState(state: SequenceState, subject: string): void {
  const [initial, other] = state.initial_state;
  if (initial === undefined) return;
  if (other) throw configError(other, undefined, `${subject} may have only one initial_state`);
  if (initial.data_type !== state.data_type) {
    const message = `${subject} is ${state.data_type}, but its initial_state is ${initial.data_type}`;
    throw configError(initial, "data_type", message);
  }
  if (initial.dims.some((dim) => dim < 0) || !shapeFits(initial.dims, state.dims)) {
    throw configError(
      initial,
      "dims",
      `${subject} has dims ${formatShape(state.dims)}, and its initial_state ${formatShape(initial.dims)}; ` +
        "write the same dims, with a size in place of each -1",
    );
  }
  if (initial.zero_data === undefined && !initial.data_file) {
    throw configError(initial, undefined, `the initial_state of ${subject} needs zero_data or a data_file`);
  }
  if (initial.data_file && !staysInside(initial.data_file)) {
    const rule = "must be a relative path that stays inside the initial_state folder";
    throw configError(initial, "data_file", `${quote(initial.data_file)} ${rule}`);
  }
}

function validateState(state: SequenceState, config: ModelConfig): void {
  const { dims, data_type } = state;
  const subject = `state ${quote(state.input_name)}`;
  if (data_type === "TYPE_INVALID") {
    throw configError(state, "data_type", `${subject} has no data_type; add one, such as TYPE_FP32`);
  }
  if (dims.length === 0 || dims.length >= MAX_RANK || dims.some((dim) => dim < 1 && dim !== -1)) {
    const rule = `it needs from 1 to ${MAX_RANK - 1}, each at least 1, or -1 if it varies`;
    throw configError(state, "dims", `${subject} has dims ${formatShape(dims)}; ${rule}`);
  }
  const shown = config.output.find(({ name }) => name === state.output_name);
  if (shown && shown.data_type !== data_type) {
    const message = `${subject} is ${data_type}, but output ${quote(shown.name)} is ${shown.data_type}`;
    throw configError(state, "data_type", message);
  }
  validateInitialState(state, subject);
}

function validateNames(mentions: readonly TensorMention[], role: string, listed: readonly string[]): void {
  const seen = new Set<string>();
  for (const { name, node, field } of mentions) {
    if (name === "") throw configError(node, field, `this needs a name for its ${role}; add ${field}: "..."`);
    if (listed.includes(name)) {
      throw configError(node, field, `the server makes ${role} ${quote(name)}, so remove it from '${role}'`);
    }
    if (seen.has(name)) throw configError(node, field, `${role} ${quote(name)} is listed twice`);
    seen.add(name);
  }
}

/** For a config that has `sequence_batching`, and has passed `validateConfig`. */
export function validateSequenceBatching(config: ModelConfig): void {
  const batching = config.sequence_batching!;
  const listedInputs = config.input.map(({ name }) => name);
  validateStrategy(batching, config.max_batch_size);
  validateNames(internalInputs(config), "input", listedInputs);
  validateNames(internalOutputs(config), "output", []);
  validateControls(batching);
  for (const state of batching.state) validateState(state, config);
}

/** Refuses a control or a state whose type or shape the model file contradicts. */
export function checkSequenceSignature(config: ModelConfig, { inputs, outputs }: ModelSignature): void {
  const batch = config.max_batch_size > 0 ? [-1] : [];
  const check = (node: object, type: ConfigDataType, dims: number[], actual: TensorSignature | undefined) => {
    if (actual === undefined) return;
    const { name, datatype, typeName, shape } = actual;
    const actualType = datatype ? configTypeOf(datatype) : typeName;
    if (actualType !== type) {
      const message = `sequence_batching makes ${quote(name)} ${type}, but it is ${actualType} in the model`;
      throw configError(node, "data_type", message);
    }
    const made = [...batch, ...dims];
    // A scalar travels with the shape [1].
    const wanted = shape?.length === 0 ? [1] : (shape ?? made);
    const agrees = (dim: number, axis: number) => dim === wanted[axis] || dim === -1 || wanted[axis] === -1;
    if (made.length === wanted.length && made.every(agrees)) return;
    const message = `sequence_batching gives ${quote(name)} the shape ${formatShape(made)}`;
    throw configError(node, "dims", `${message}, but it is ${formatShape(wanted)} in the model`);
  };
  const named = (tensors: readonly TensorSignature[], name: string) => tensors.find((t) => t.name === name);

  for (const { name, control } of config.sequence_batching?.control_input ?? []) {
    for (const only of control) check(only, controlType(only), [1], named(inputs, name));
  }
  for (const state of config.sequence_batching?.state ?? []) {
    check(state, state.data_type, state.dims, named(inputs, state.input_name));
    check(state, state.data_type, state.dims, named(outputs, state.output_name));
  }
}
