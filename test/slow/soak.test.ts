import { execFile } from "node:child_process";
import { expect, test } from "vitest";
import { ROOT } from "../../scripts/python-environment.js";

test("a minute of traffic, updates, cancellations and kills has no fault", { timeout: 400_000 }, async () => {
  const args = ["--import=tsx", "benchmarks/soak.ts", "--minutes=1", "--seed=2"];
  const { error, stdout, stderr } = await new Promise((resolve) => {
    const options = { cwd: ROOT, timeout: 380_000 };
    execFile(process.execPath, args, options, (error, stdout, stderr) => resolve({ error, stdout, stderr }));
  });
  console.log(stdout);
  expect(error, stderr).toBeNull();
  // Each kind of request, update and mishap must have happened.
  const totals = stdout.match(/^\| All \|.*/gm).flatMap((row) => row.match(/[\d,]+/g));
  expect(totals).toHaveLength(10);
  expect(totals).not.toContain("0");
});
