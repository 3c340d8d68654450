import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { startNeso } from "../support/server.js";

export const EXAMPLE = "--model-repository=examples/models";

/** A server that is stopped when the test ends. */
export async function start(args, options) {
  const server = await startNeso(args, options);
  onTestFinished(() => server.stop());
  return server;
}

export const lastLine = (text) => text.trimEnd().split("\n").at(-1);

/** Runs the curl line that a server prints, as someone who pastes it would, and parses the answer. */
export async function tryPrintedLine(server) {
  const [, line] = await server.waitForOutput(/^ *(curl .*)\n/m);
  const { stdout } = await promisify(execFile)("sh", ["-c", line], {
    env: { ...process.env, no_proxy: "*" },
  });
  return JSON.parse(stdout);
}
