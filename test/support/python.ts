import { execFile } from "node:child_process";
import { join } from "node:path";
import { PYTHON, ROOT } from "../../scripts/python-environment.js";

/** Runs a script of test/python with JSON on its standard input, and parses the JSON that it prints. */
export function runPython(script, input = null, args = []) {
  return new Promise((resolve, reject) => {
    const child = execFile(
      PYTHON,
      [join(ROOT, "test", "python", script), ...args],
      { maxBuffer: 1 << 28 },
      (error, stdout, stderr) => {
        if (error) reject(new Error(`${script} failed:\n${stderr}`));
        else resolve(JSON.parse(stdout));
      },
    );
    child.stdin.end(JSON.stringify(input));
  });
}
