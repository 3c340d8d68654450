import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { floats, MODELS, modelPath, onnx } from "../backends/onnx/models.js";
import { copyOf, linkTo, serve, writeTree } from "../repository/support.js";
import { runNeso } from "../support/server.js";
import { lastLine } from "./support.js";

async function init(tree, ...args) {
  const cwd = writeTree(tree);
  const result = await runNeso(["init", ...args, "--model-repository=my models"], { cwd });
  const modelRepository = join(cwd, "my models");
  return {
    ...result,
    files: () => readdirSync(cwd, { recursive: true }).sort(),
    // With completion off, the written config must stand by itself.
    serve: () => serve({ modelRepository, autoCompleteConfig: false }),
  };
}

test.for(["echo", "scalar", "vector", "optional", "string_classes"])(
  "the config written for %s serves it as the lone file is served",
  async (name) => {
    const written = await (await init({}, modelPath(name))).serve();
    const lone = await serve({ modelFile: modelPath(name) });
    expect({ ...written.modelConfig(name), default_model_filename: `${name}.onnx` }).toEqual(
      lone.modelConfig(name),
    );
  },
);

test("it lays out the folders under the chosen name, and says what to do next", async () => {
  const result = await init({ "a.onnx": onnx("double") }, "a.onnx", "--name=modèle", "--max-batch-size=8");
  const made = ["", "/modèle", "/modèle/1", "/modèle/1/model.onnx", "/modèle/config.pbtxt"];
  expect(result.files()).toEqual(["a.onnx", ...made.map((path) => `my models${path}`)]);
  expect(lastLine(result.stdout)).toBe("Serve it with: neso serve --model-repository='my models'");
  expect((await result.serve()).modelConfig("modèle").max_batch_size).toBe(8);
});

test.for([
  ["in several files", {}, modelPath("scattered/model")],
  [
    "behind symbolic links",
    {
      "blobs/1a2b": onnx("external/model"),
      "blobs/3c4d": copyOf(join(MODELS, "external/model.onnx_data")),
      "snapshot/model.onnx": linkTo("../blobs/1a2b"),
      "snapshot/model.onnx_data": linkTo("../blobs/3c4d"),
      "model.onnx": linkTo("snapshot/model.onnx"),
    },
    "model.onnx",
  ],
])("external data %s is copied too", async ([, tree, file]) => {
  const server = await (await init(tree, file)).serve();
  const { outputs } = await server.infer("model", { x: floats(new Array(64).fill(3), [1, 64]) });
  expect([...outputs.y.data]).toEqual(new Array(64).fill(7));
});

test.for([
  [
    "a model of that name",
    { "a.onnx": onnx("double"), "my models/a/mine": "" },
    [],
    "exists; choose another",
  ],
  ["a damaged file", { "a.onnx": "PK" }, [], "it is a zip archive"],
  ["a name that is a path", { "a.onnx": onnx("double") }, ["--name=../a"], "cannot name a model's folder"],
  [
    "a name that servers skip",
    { "a.onnx": onnx("double") },
    ["--name=node_modules"],
    "cannot name a model's",
  ],
  ["a size that cannot be", { "a.onnx": onnx("fixed") }, ["--max-batch-size=8"], "cannot batch"],
])("with %s it fails, and writes nothing", async ([, tree, flags, why]) => {
  const { status, stderr, files } = await init(tree, "a.onnx", ...flags);
  expect([status, lastLine(stderr)]).toEqual([1, expect.stringContaining(why)]);
  expect(files()).toEqual(readdirSync(writeTree(tree), { recursive: true }).sort());
});
