import { execFile } from "node:child_process";
import { expect, test } from "vitest";
import { PYTHON, ROOT } from "../../scripts/python-environment.js";

test("the tests in python/tests pass", async () => {
  const { error, output } = await new Promise((resolve) => {
    execFile(PYTHON, ["-B", "-m", "pytest", "-q"], { cwd: ROOT }, (error, stdout, stderr) =>
      resolve({ error, output: stdout + stderr }),
    );
  });
  expect(error, output).toBeNull();
});
