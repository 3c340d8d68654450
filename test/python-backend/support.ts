import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { PYTHON } from "../../scripts/python-environment.js";
import { createServer } from "../../src/index.js";
import { connectGrpc, inferMessage } from "../support/grpc.js";

const SCRIPTED = readFileSync(new URL("scripted_model.py", import.meta.url), "utf8");

export const DECOUPLED = "model_transaction_policy { decoupled: true }";
export const TENSORS = `
  input { name: "X" data_type: TYPE_FP32 dims: -1 optional: true }
  output { name: "Y" data_type: TYPE_FP32 dims: -1 }
  output { name: "Z" data_type: TYPE_FP32 dims: -1 }`;

export function concurrent(count) {
  return `parameters { key: "max_concurrent_executions" value { string_value: "${count}" } }`;
}

/** A model of scripted_model.py. `members` are more methods of its class, indented by four. */
export function scripted(base, config = "", members = "    pass") {
  return {
    config: `max_batch_size: 8 ${TENSORS} ${config}`,
    source: `${SCRIPTED}\nclass TritonPythonModel(${base}):\n${members}\n`,
  };
}

/** The limit is only there to end a test that has failed. */
export function eventually(read) {
  return expect.poll(read, { timeout: 30_000, interval: 10 });
}

function streamValue({ error_message, infer_response }) {
  return error_message || JSON.parse(infer_response.parameters.value?.string_param ?? "null");
}

/** One server for a file, with `models` as `{ name: { config, source } }`. It is filled in before the tests. */
export function usePythonModels(models, options = {}) {
  const root = mkdtempSync(join(tmpdir(), "neso-python-"));
  const repository = join(root, "models");
  const neso = {
    repository,
    logged: [],
    mark: (name) => writeFileSync(join(root, name), ""),
    marked: (name) => eventually(() => existsSync(join(root, name))).toBe(true),

    /** Runs a script, and gives the value that it replied with. */
    async run(model, script, { inputs = {}, parameters, ...more } = {}) {
      const result = await neso.server.infer(model, inputs, {
        parameters: { script, ...parameters },
        ...more,
      });
      return JSON.parse(result.parameters.value ?? "null");
    },

    /** Opens a gRPC stream for one script. Nothing is read until `values` or `replies` is called. */
    stream(model, script) {
      const parameters = { script: { string_param: script } };
      const call = neso.channel
        .open("ModelStreamInfer")
        .send(inferMessage(model, [], { parameters }))
        .end();
      return Object.assign(call, { values: async () => (await call.result()).messages.map(streamValue) });
    },
  };

  beforeAll(async () => {
    for (const [name, { config, source }] of Object.entries(models)) {
      mkdirSync(join(repository, name, "1"), { recursive: true });
      writeFileSync(join(repository, name, "config.pbtxt"), `backend: "python" ${config}`);
      writeFileSync(join(repository, name, "1", "model.py"), source);
    }
    const keep = (level) => [level, (message) => neso.logged.push(`${level}: ${message}`)];
    neso.server = await createServer({
      modelRepository: repository,
      backendConfig: { python: { "python-runtime": PYTHON } },
      log: Object.fromEntries(["debug", "info", "warn", "error"].map(keep)),
      http: { port: 0 },
      grpc: { port: 0 },
      metrics: { port: 0 },
      ...options,
    });
    Object.assign(neso, await neso.server.listen());
    neso.channel = connectGrpc(neso.grpc);
  });

  afterAll(async () => {
    neso.channel?.close();
    try {
      // This rejects if a request was left open.
      await neso.server?.close();
    } finally {
      rmSync(root, { recursive: true });
    }
    expect(neso.logged.join("\n")).not.toMatch(/restarting it|neso_worker/);
  });
  return neso;
}
