// Programs of their own, for what holds for a whole process: its memory, its libraries and its exit.
import { execFile } from "node:child_process";
import { onTestFinished } from "vitest";
import { ROOT } from "../../scripts/python-environment.js";

/** Starts a module that has `createServer` and `input` in scope. An `env` value of undefined unsets it. */
export function startScript(source, { input = null, env = {}, nodeFlags = [] } = {}) {
  const module = `import { createServer } from "neso"; const input = ${JSON.stringify(input)};\n${source}`;
  const args = [...nodeFlags, "--input-type=module", "--eval", module];
  let child: ReturnType<typeof execFile>;
  const exited = new Promise<string>((resolve, reject) => {
    const options = { cwd: ROOT, env: { ...process.env, ...env } };
    child = execFile(process.execPath, args, options, (error, stdout) => {
      if (error && !child.killed) reject(new Error(`${error.signal ?? error.code}: ${error.message}`));
      else resolve(stdout);
    });
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const printed = new Promise((resolve) => child.stdout.once("data", resolve));
  return { exited, firstOutput: Promise.race([printed, exited]) };
}

/** Waits for the script to exit by itself, and parses the JSON that it printed. */
export async function runScript(source, options) {
  return JSON.parse(await startScript(source, options).exited);
}
