import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ensureMiniLm } from "../../scripts/minilm.js";
import { runPython } from "../support/python.js";
import { startNeso } from "../support/server.js";
import { expectCleanExit } from "../support/shared-server.js";
import { WAYS } from "../support/stock-clients.js";

const name = "minilm";
const clients = 32;

let repository = "";
let server = null;
let results = {};

beforeAll(async () => {
  const files = ensureMiniLm();
  repository = mkdtempSync(join(tmpdir(), "neso-minilm-"));
  mkdirSync(join(repository, name, "1"), { recursive: true });
  symlinkSync(files.model, join(repository, name, "1", "model.onnx"));
  server = await startNeso([`--model-repository=${repository}`]);
  results = await runPython("minilm_clients.py", {
    ...files,
    name,
    clients,
    http: server.http,
    grpc: server.grpc,
  });
});

afterAll(async () => {
  if (repository) rmSync(repository, { recursive: true });
  if (server) await expectCleanExit(server);
});

test.each(WAYS)("with no config, MiniLM gives 32 clients at once ONNX Runtime's answers: %s", (way) => {
  expect(results[way].answers).toBe(2 * clients);
  expect(results[way].largestError).toBeLessThan(1e-4);
});

test("the statistics count every request, and show batches above 1", () => {
  const batches = WAYS.flatMap((way) => Object.entries(results[way].batches));
  expect(batches.reduce((rows, [size, count]) => rows + size * count, 0)).toBe(2 * clients * WAYS.length);
  expect(Math.max(...batches.map(([size]) => size))).toBeGreaterThan(1);
});
