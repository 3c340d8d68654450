import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { ensureMiniLm } from "../../../scripts/minilm.js";
import { onnxBackend } from "../../../src/backends/onnx/backend.js";
import { OnnxRunner } from "../../../src/backends/onnx/runner.js";
import { normalized } from "../../config/support.js";
import { linkTo, recordingLog, writeTree } from "../../repository/support.js";
import { runPython } from "../../support/python.js";
import { times } from "../../support/tensors.js";
import { executeTogether, padInputs } from "../mixed-batch.js";

const folder = mkdtempSync(join(tmpdir(), "neso-padding-"));
beforeAll(() => runPython("padding_models.py", null, [folder]));
afterAll(() => rmSync(folder, { recursive: true }));

async function open(file, padded) {
  const config = normalized(`max_batch_size: 16 ${padInputs(padded)}`);
  const log = recordingLog();
  const versionDirectory = writeTree({ "model.onnx": linkTo(file) });
  const model = await onnxBackend.open({ config, versionDirectory, autoComplete: true, settings: {}, log });
  const runs = vi.spyOn(OnnxRunner.prototype, "run");
  onTestFinished(() => {
    runs.mockRestore();
    return model.close();
  });
  const [instance] = await model.start([{}], () => {});
  const names = config.output.map(({ name }) => name);
  return {
    warnings: log.lines.warn,
    async together(requests) {
      runs.mockClear();
      const answers = await executeTogether(instance, requests, names);
      return { answers, shapes: runs.mock.calls.map(([{ tensors }]) => tensors[0].shape.join()) };
    },
    async alone(requests) {
      const answers = [];
      for (const request of requests) answers.push(...(await executeTogether(instance, [request], names)));
      return answers;
    },
  };
}

const rowsOf = (datatype, data, rows = 1) => ({ datatype, data, shape: [rows, data.length / rows] });
const tokens = (ids, rows = 1) => ({
  ids: rowsOf("INT64", ids, rows),
  extra: rowsOf(
    "FP32",
    times(4 * rows, (i) => i + 1),
    rows,
  ),
});

test("two dims of the length are trimmed, and one that only has its size is not", async () => {
  const model = await open(join(folder, "attention.onnx"), "ids=9");
  const requests = [tokens([1, 2]), tokens([3, 4, 5, 6]), tokens([1, 2, 3, 4, 5, 6], 2), tokens([8])];
  const { answers, shapes } = await model.together(requests);
  expect(shapes).toEqual(["5,4"]);
  expect(answers[0].scores).toEqual({ shape: [1, 2, 2], data: [13, 23, 23, 41] });
  expect(answers[0].negated).toEqual({ shape: [1, 4], data: [-1, -2, -3, -4] });
  expect(answers).toEqual(await model.alone(requests));
  expect(model.warnings).toEqual([]);
});

test("a bad request fails alone, and each half is padded only to its own longest", async () => {
  const model = await open(join(folder, "attention.onnx"), "ids=0");
  const good = [tokens([1]), tokens([2, 3]), tokens([4, 5, 6])];
  const { answers, shapes } = await model.together([...good, tokens([1, 1, 1, 99])]);
  expect(answers.slice(0, 3)).toEqual(await model.alone(good));
  expect(answers[3]).toMatchObject({ code: "invalid_argument" });
  expect(shapes).toEqual(["4,4", "2,2", "2,4", "1,3", "1,4"]);
});

test.for([
  ["doubled", "dimension 1 of output 'y'"],
  ["misnamed", "the shape [3,4] for inputs of length 2"],
])("the model '%s' runs its lengths separately, with one warning", async ([name, warning]) => {
  const model = await open(join(folder, `${name}.onnx`), "x=0");
  const requests = [[1], [2, 3], [4]].map((data) => ({ x: rowsOf("FP32", data) }));
  const { answers } = await model.together(requests);
  expect(answers.map(({ y }) => y.data.join())).toEqual(["1,1", "2,3,2,3", "4,4"]);
  expect((await model.together(requests)).shapes).toEqual(["2,1", "1,2"]);
  expect(model.warnings).toEqual([expect.stringContaining(warning)]);
});

test("MiniLM gives padded requests their unbatched answers", async () => {
  const model = await open(ensureMiniLm().model, "input_ids=0,attention_mask=0,token_type_ids=0");
  const sentences = (length, rows) => {
    const filled = (make) => rowsOf("INT64", times(length * rows, make), rows);
    return {
      input_ids: filled((i) => 2000 + 37 * i + length),
      attention_mask: filled(() => 1),
      token_type_ids: filled(() => 0),
    };
  };
  const requests = [sentences(5, 1), sentences(23, 1), sentences(12, 2), sentences(1, 1)];
  const { answers, shapes } = await model.together(requests);
  expect(shapes).toEqual(["5,23"]);
  for (const [index, { last_hidden_state: expected }] of (await model.alone(requests)).entries()) {
    const { shape, data } = answers[index].last_hidden_state;
    expect(shape).toEqual(expected.shape);
    expect(Math.max(...data.map((value, i) => Math.abs(value - expected.data[i])))).toBeLessThan(1e-4);
  }
  expect(model.warnings).toEqual([]);
});
