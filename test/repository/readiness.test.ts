import { expect, test } from "vitest";
import { factorOf, modelTree, onnx } from "../backends/onnx/models.js";
import { serveTree } from "./support.js";

const GOOD = modelTree("double");
const BAD_FILE = { "bad/1/model.onnx": "" };
const BAD_CONFIG = { "worse/1/model.onnx": onnx("double"), "worse/config.pbtxt": "nonsense" };

test("any failure stops the start, and the error names every model that failed", async () => {
  await expect(serveTree({ ...GOOD, ...BAD_FILE, ...BAD_CONFIG })).rejects.toThrow(
    /^failed to load 'bad', 'worse'; 'bad': .*it is empty$/,
  );
});

test.for([
  ["a failed version", true, false, BAD_FILE],
  ["a failed version", false, true, BAD_FILE],
  ["a model without versions", true, false, { "bare/config.pbtxt": 'backend: "onnxruntime"' }],
  ["a config that does not parse", true, true, BAD_CONFIG],
])("with %s and strict readiness %s, ready is %s", async ([, strictReadiness, ready, broken]) => {
  const server = await serveTree({ ...GOOD, ...broken }, { exitOnError: false, strictReadiness });
  expect(await server.isReady()).toBe(ready);
  expect(await factorOf(server, "m")).toBe(2);
  const failed = (await server.repositoryIndex()).filter(({ name }) => name !== "m");
  expect(failed).toMatchObject([
    { state: "UNAVAILABLE", reason: expect.stringMatching(/^Invalid argument: /) },
  ]);
});

test("an empty repository is ready", async () => {
  const server = await serveTree({});
  expect([await server.isReady(), await server.repositoryIndex()]).toEqual([true, []]);
});
