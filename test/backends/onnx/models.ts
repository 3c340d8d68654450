// The models that test/python/onnx_models.py makes. They are kept until it or its packages change.
import { createHash } from "node:crypto";
import { existsSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { CACHE, ROOT } from "../../../scripts/python-environment.js";
import { copyOf, serveTree } from "../../repository/support.js";
import { runPython } from "../../support/python.js";

const hash = createHash("sha256");
for (const file of ["test/python/onnx_models.py", "requirements-dev.txt"]) {
  hash.update(readFileSync(join(ROOT, file)));
}
export const MODELS = join(CACHE, `test-models-${hash.digest("hex").slice(0, 16)}`);

if (!existsSync(MODELS)) {
  const staging = mkdtempSync(`${MODELS}-`);
  try {
    await runPython("onnx_models.py", null, [staging]);
    renameSync(staging, MODELS);
  } catch (error) {
    // Another test file may have got there first.
    if (!existsSync(MODELS)) throw error;
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

export const modelPath = (name) => join(MODELS, `${name}.onnx`);

/** A model's file, for a tree. */
export const onnx = (name) => copyOf(modelPath(name));

/** A repository that holds one of the models under the name `m`. */
export const modelTree = (name, config) => ({ "m/1/model.onnx": onnx(name), "m/config.pbtxt": config });

export const serveModel = (name, config, options) => serveTree(modelTree(name, config), options);

export const floats = (values, shape) => ({ data: Float32Array.from(values), shape });

/** What the models `double` and `triple` multiply by. */
export async function factorOf(server, name, version) {
  const { outputs } = await server.infer(name, { x: floats([1, 1], [1, 2]) }, { version });
  return outputs.y.data[0];
}
