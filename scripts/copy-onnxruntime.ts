// Copies ONNX Runtime's libraries into the package. Depending on onnxruntime-node instead would make
// every install run its script, which downloads from outside the npm registry.
import { copyFileSync, mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { BUNDLED_LIBRARIES, bundledLibraryPath } from "../src/backends/onnx/library-path.js";

const source = dirname(createRequire(import.meta.url).resolve("onnxruntime-node/package.json"));

for (const [target, file] of Object.entries(BUNDLED_LIBRARIES)) {
  const destination = bundledLibraryPath(target, file);
  mkdirSync(dirname(destination), { recursive: true });
  copyFileSync(join(source, "bin", "napi-v6", ...target.split("-"), file), destination);
}
