import { expect, test } from "vitest";
import { readPadding } from "../../src/config/padding.js";
import { io, parse, refusal } from "./support.js";

const padded = (value, rest = `max_batch_size: 4 ${io("input", "tokens", "dims: -1")}`) =>
  readPadding(parse(`\nparameters { key: "pad_inputs" value { string_value: "${value}" } }\n${rest}`));
const typed = (type) => `max_batch_size: 4 input { name: "x" data_type: TYPE_${type} dims: -1 }`;

test("a model without the parameter has no padding", () => {
  expect(readPadding(parse(typed("FP32")))).toBeUndefined();
});

test.for([
  ["INT64", "9007199254740993", "0100000000002000"],
  ["INT16", "-2", "feff"],
  ["BOOL", "True", "01"],
  ["FP32", "-inf", "000080ff"],
  ["FP16", "1.5", "003e"],
  ["STRING", "a=b", "03000000613d62"],
  ["STRING", "", "00000000"],
])("%s is padded with '%s'", ([type, value, hex]) => {
  expect(Buffer.from(padded(` x = ${value} ,`, typed(type)).get("x")).toString("hex")).toBe(hex);
});

const withInput = (rest) => `max_batch_size: 4 ${io("input", "x", rest)}`;
test.for([
  ["tokns=0", undefined, "did you mean 'tokens'?"],
  ["tokens", undefined, "must be a list such as"],
  ["", undefined, "must be a list such as"],
  ["tokens=0,tokens=1", undefined, "twice"],
  ["tokens=", undefined, "FP32 needs a number"],
  ["tokens=1e39", undefined, "FP32 needs a number"],
  ["x=256", typed("UINT8"), "from 0 to 255"],
  ["x=0.5", typed("INT32"), "a whole number"],
  ["x=2", typed("BOOL"), "true or false"],
  ["x=0", withInput("dims: 3"), "the dims [3]"],
  ["x=0", withInput("dims: [-1, -1]"), "the dims [-1,-1]"],
  ["x=0", withInput("dims: -1 reshape { shape: [-1, -1] }"), "the reshaped dims [-1,-1]"],
  ["x=0", withInput("dims: -1 allow_ragged_batch: true"), "allow_ragged_batch"],
  ["x=0", io("input", "x", "dims: -1"), "set max_batch_size"],
  ["x=0", `${typed("FP32")} sequence_batching {}`, "sequence_batching"],
  ["x=0", `${typed("FP32")} batch_input { target_name: "n" source_input: "x" }`, "batch_input"],
  [
    "x=0",
    `${typed("FP32")} ${io("output", "y", "dims: -1")} batch_output { target_name: "y" source_input: "x" }`,
    "cannot trim output 'y'",
  ],
])("'%s' is refused at its line (case %#)", ([value, rest, cause]) => {
  const message = refusal(() => padded(value, rest));
  expect(message).toMatch(/^config\.pbtxt:2:\d+: parameter 'pad_inputs' /);
  expect(message).toContain(cause);
});
