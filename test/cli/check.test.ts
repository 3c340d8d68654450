import { expect, test } from "vitest";
import { modelTree, onnx } from "../backends/onnx/models.js";
import { writeTree } from "../repository/support.js";
import { runNeso } from "../support/server.js";
import { lastLine } from "./support.js";

const check = (tree, ...args) => runNeso(["check", ...args], { cwd: writeTree(tree) });

test("a sound repository passes, and its tensors are shown", async () => {
  expect(await runNeso(["check", "examples/models"])).toMatchObject({
    status: 0,
    stdout:
      "ok       digits version 1: pixels FP32 [-1,64] -> probabilities FP32 [-1,10]\nThe model loads.\n",
    stderr: "",
  });
});

test("every fault is reported in one run", async () => {
  const { status, stdout, stderr } = await check(
    {
      ...modelTree("double"),
      "m/v2/model.onnx": onnx("triple"),
      "typo/1/model.onnx": onnx("double"),
      "typo/config.pbtxt": "max_bach_size: 8",
      "half/1/model.onnx": onnx("double"),
      "half/2/model.onnx": "",
      "half/config.pbtxt": "version_policy { all {} }",
    },
    ".",
  );
  expect(stdout.trimEnd().split("\n")).toEqual([
    expect.stringMatching(/^warning +model 'm'.*rename it to '2'/),
    expect.stringMatching(/^skipped +half version 1/),
    expect.stringMatching(/^FAILED +half version 2: .*it is empty/),
    expect.stringMatching(/^ok +m version 1/),
    expect.stringMatching(/^FAILED +typo: .*config\.pbtxt:1:1: .*did you mean 'max_batch_size'/),
  ]);
  expect([status, stderr]).toEqual([1, "error: 2 of 3 failed: 'half', 'typo'\n"]);
});

test("it takes the flags that decide how models load", async () => {
  const tree = { ...modelTree("double"), "m/configs/gpu.pbtxt": "instance_group { kind: KIND_GPU }" };
  const { status, stdout } = await check(tree, "--model-repository=.", "--model-config-name=gpu");
  expect([status, stdout]).toEqual([1, expect.stringContaining("configs/gpu.pbtxt:1:")]);
});

test.for([
  [[], "name a model repository"],
  [["."], "there is no model folder in ."],
  [["absent"], "absent does not exist"],
])("nothing to check is a failure: %j", async ([args, why]) => {
  const { status, stderr } = await check({}, ...args);
  expect([status, lastLine(stderr)]).toEqual([1, expect.stringContaining(why)]);
});
