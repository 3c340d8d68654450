import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PYTHON } from "../../../scripts/python-environment.js";
import { runScript } from "../../embedding/script.js";
import { modelPath } from "./models.js";

const input = { modelFile: modelPath("double") };
const INFER = `[...(await server.infer("double", { x: { data: Float32Array.of(1, 2), shape: [1, 2] } })).outputs.y.data]`;

describe.runIf(process.platform === "linux")("NESO_ONNXRUNTIME_LIBRARY", () => {
  const startWith = (library) =>
    runScript(
      `const lines = [];
      const log = { debug() {}, warn() {}, error() {}, info: (line) => lines.push(line) };
      try {
        const server = await createServer({ ...input, log });
        console.log(JSON.stringify({ lines, y: ${INFER} }));
      } catch (error) {
        console.log(JSON.stringify({ error: error.message }));
      }`,
      { input, env: { NESO_ONNXRUNTIME_LIBRARY: library } },
    );

  test("selects the library of Python's wheel", async () => {
    const packages = execFileSync(PYTHON, ["-c", "import sysconfig; print(sysconfig.get_path('platlib'))"]);
    const folder = join(packages.toString().trim(), "onnxruntime", "capi");
    const file = readdirSync(folder).find((name) => name.startsWith("libonnxruntime.so."));
    const { lines, y } = await startWith(join(folder, file));
    expect(lines).toContain(`using ONNX Runtime ${file.slice("libonnxruntime.so.".length)}`);
    expect(y).toEqual([2, 4]);
  });

  test.for(["/no/such/libonnxruntime.so", modelPath("double"), "libm.so.6"])(
    "is named, with its value, when it is %s",
    async (library) => {
      const { error } = await startWith(library);
      expect(error).toContain(`cannot load ONNX Runtime from '${library}'`);
      expect(error).toContain("NESO_ONNXRUNTIME_LIBRARY");
    },
  );
});

test("a garbage collection between loading the library and opening a session does no harm", async () => {
  const y = await runScript(
    `const { ortApi } = await import("./dist/backends/onnx/c-api.js");
    async function collect() {
      // Finalizers run in a later turn.
      for (let i = 0; i < 3; i++) await new Promise((done) => setImmediate(done, gc()));
    }
    ortApi();
    await collect();
    const server = await createServer(input);
    await collect();
    console.log(JSON.stringify(${INFER}));
    await server.close();`,
    { input, nodeFlags: ["--expose-gc"] },
  );
  expect(y).toEqual([2, 4]);
});

test.for([
  [undefined, "1"],
  ["true", "true"],
])("native code sees ORT_DISABLE_TELEMETRY=%s as %s", async ([given, expected]) => {
  const seen = await runScript(
    `const { libcFunction } = await import("./dist/platform/native.js");
    await createServer(input);
    console.log(JSON.stringify(libcFunction("const char *getenv(const char *)")("ORT_DISABLE_TELEMETRY")));`,
    { input, env: { ORT_DISABLE_TELEMETRY: given } },
  );
  expect(seen).toBe(expected);
});
