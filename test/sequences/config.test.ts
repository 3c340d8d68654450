import { expect, test } from "vitest";
import { checkSequenceSignature } from "../../src/config/validate-sequence.js";
import { normalized, refusal, tensor } from "../config/support.js";
import { corrid, createRig, flag, read, START, state } from "./rig.js";

const initial = (rest, type = "INT32") => `initial_state { data_type: TYPE_${type} ${rest} }`;
const fromFile = (name, type = "INT32") => state(initial(`dims: 2 data_file: "${name}"`, type), "[2]", type);
const files = { "initial_state/short": Uint8Array.of(1, 2) };

test.for([
  ["direct { minimum_slot_utilization: 1.5 }", "it is a fraction, from 0 to 1"],
  ["oldest { max_candidate_sequences: -1 }", "max_candidate_sequences is -1"],
  ["oldest { preferred_batch_size: 3 }", "must be from 1 to max_batch_size, which is 2"],
  ["control_input { control { int32_false_true: [0, 1] } }", 'add name: "..."'],
  ['control_input { name: "C" }', "needs exactly one control, not 0"],
  ['control_input { name: "X" }', "the server makes input 'X', so remove it from 'input'"],
  [`${flag("END")} ${flag("END")}`, "input 'END' is listed twice"],
  [`${flag("END")} ${flag("END").replace('"END"', '"E"')}`, "CONTROL_SEQUENCE_END is listed twice"],
  [flag("READY", ""), "needs exactly one of int32_false_true"],
  [flag("READY", "int32_false_true: [0, 1] fp32_false_true: [0, 1]"), "needs exactly one of"],
  [flag("START", "bool_false_true: [true]"), "needs 2 values, for false and for true, and has 1"],
  [flag("CORRID"), "remove 'int32_false_true'"],
  [corrid("FP32"), "needs a data_type, one of TYPE_UINT64"],
  ['state { input_name: "S" }', 'add output_name: "..."'],
  [state("", "[1]", "INVALID"), "state 'S_IN' has no data_type"],
  [state("", "[]"), "has dims []"],
  [state("", "[0]"), "has dims [0]"],
  [state("", "[100000, 100000]"), "takes 40000000000 bytes"],
  [`${state()} ${state().replace("S_IN", "T")}`, "output 'S_OUT' is listed twice"],
  [state("", "[1]", "FP32").replace("S_OUT", "Y"), "is TYPE_FP32, but output 'Y' is TYPE_INT32"],
  [state(initial("dims: 1 zero_data: true").repeat(2)), "only one initial_state"],
  [state(initial("dims: 1 zero_data: true", "FP32")), "its initial_state is TYPE_FP32"],
  [state(initial("dims: 2 zero_data: true")), "has dims [1], and its initial_state [2]"],
  [state(initial("dims: -1 zero_data: true"), "[-1]"), "a size in place of each -1"],
  [state(initial("dims: 1")), "needs zero_data or a data_file"],
  [fromFile("../config.pbtxt"), "stays inside the initial_state folder"],
  [fromFile("absent"), "has no file 'initial_state/absent'"],
  [fromFile("short"), "it has 2 bytes, and needs 8"],
  [fromFile("short", "STRING"), "it must hold 2 strings"],
  [fromFile("short", "BOOL"), "a BOOL is 0 or 1"],
])("%s is refused at its line", async ([batching, message]) => {
  const error = await createRig(`\n${batching}`, { files }).catch((thrown) => thrown);
  expect(error.message).toMatch(/^config\.pbtxt:4:\d+: /);
  expect(error.message).toContain(message);
});

test.for([
  [state("", "[2, -1]"), [1, 2, 1], [0, 0]],
  [state(initial("dims: 0 zero_data: true"), "[-1]"), [1, 0], []],
  [state("", "[2]", "STRING"), [1, 2], [new Uint8Array(), new Uint8Array()]],
])("%s starts as zeros", async ([batching, shape, data]) => {
  const { send, turn, running } = await createRig(batching);
  send(1, 1, START);
  turn();
  const [task] = running[0].tasks;
  expect([task.inputs[1].shape, read(task, "S_IN")]).toEqual([shape, data]);
});

test("controls and states are checked against the model file", () => {
  const config = normalized(`max_batch_size: 2 sequence_batching {\n${flag("END")}\n${state("", "[3]")} }`);
  const int = (name, shape) => tensor(name, shape, { datatype: "INT32" });
  const check = (inputs, outputs = []) => checkSequenceSignature(config, { inputs, outputs });
  check([int("END", [-1, 1]), int("S_IN", [-1, -1])], [int("S_OUT", undefined)]);
  expect(refusal(() => check([tensor("END", [-1, 1])]))).toMatch(/:2:.*TYPE_INT32, but it is TYPE_FP32/);
  expect(refusal(() => check([int("END", [-1])]))).toMatch("the shape [-1,1], but it is [-1] in the model");
  expect(refusal(() => check([], [int("S_OUT", [-1, 4])]))).toMatch(/:3:.*\[-1,3], but it is \[-1,4]/);
});
