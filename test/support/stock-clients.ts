import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterAll, beforeAll } from "vitest";
import { PYTHON, ROOT } from "../../scripts/python-environment.js";

/** The ways in which Triton's Python client can send a request. */
export const WAYS = ["json", "binary", "grpc", "stream"];

/** Drives test/python/stock_clients.py, one call at a time. */
export function startStockClients(server) {
  const script = join(ROOT, "test", "python", "stock_clients.py");
  const child = spawn(PYTHON, [script, server.http, server.grpc], {
    env: { ...process.env, no_grpc_proxy: "127.0.0.1" },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function run(...call) {
    child.stdin.write(`${JSON.stringify(call)}\n`);
    const { value, done } = await lines.next();
    if (done) throw new Error(`stock_clients.py ended during ${call[0]}`);
    return JSON.parse(value);
  }
  return {
    run,
    http: (name, ...args) => run("method", "http", name, args),
    grpc: (name, ...args) => run("method", "grpc", name, args),
    async infer(way, model, tensors, { outputs = [], ...options } = {}) {
      const inputs = tensors.map(({ bytes, ...tensor }) => ({ ...tensor, hex: bytes.toString("hex") }));
      const result = await run("infer", way, model, inputs, outputs, options);
      for (const output of Object.values(result.outputs ?? {})) output.bytes = Buffer.from(output.hex, "hex");
      return result;
    },
    close: () => child.kill(),
  };
}

/** For a server of `useServer`, and filled in likewise. */
export function useStockClients(server) {
  const clients = {};
  beforeAll(() => void Object.assign(clients, startStockClients(server)));
  afterAll(() => clients.close?.());
  return clients;
}
