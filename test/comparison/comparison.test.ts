// The same Python models and the same stock clients, on Neso and on the real Triton.
// To add a case, write a function in probe/cases; a new module there also needs a line in setups.ts.
// To run only some, give a pattern: npm run test:comparison -- -t 'sequences.direct|cache'
import { describe, expect, test } from "vitest";
import { ensureTriton } from "../../scripts/reference-triton.js";
import { DIFFERENCES } from "./differences/index.js";
import { listCases, observeNeso, observeTriton } from "./observe.js";
import { SETUPS } from "./setups.js";

// The first test of a setup waits for all of its cases.
const SETUP_LIMIT_MS = 900_000;

ensureTriton();
const casesOf = listCases(SETUPS.flatMap(({ modules }) => modules));

const differences = new Map(
  DIFFERENCES.flatMap(({ reason, cases }) =>
    Object.entries(cases).map(([name, expected]) => [name, { reason, expected }]),
  ),
);

async function observeBoth(setup, suite) {
  const chosen = suite.tasks.filter(({ mode }) => mode === "run").map(({ name }) => name);
  // Both are left to finish and clean up, even if one fails.
  const observations = [observeNeso(setup, chosen), observeTriton(setup, chosen)];
  await Promise.allSettled(observations);
  return Promise.all(observations);
}

function observed({ observed, crash }, server) {
  expect(crash, server).toBeUndefined();
  // Otherwise two servers could agree on an error that the case did not mean to provoke.
  expect(JSON.stringify(observed), server).not.toContain('"says_instead"');
  return observed;
}

function compare(name, results) {
  const [neso, triton] = [observed(results[0][name], "Neso"), observed(results[1][name], "Triton")];
  if (!differences.has(name)) return expect(neso).toEqual(triton);
  const { reason, expected } = differences.get(name);
  expect({ neso, triton }, reason).toEqual(expected);
  expect(expected.neso).not.toEqual(expected.triton);
}

for (const setup of SETUPS) {
  describe(setup.name, { timeout: SETUP_LIMIT_MS }, () => {
    let observing = null;
    for (const name of setup.modules.flatMap((module) => casesOf[module])) {
      test(name, async ({ task }) => {
        observing ??= observeBoth(setup, task.suite);
        compare(name, await observing);
      });
    }
  });
}

test("each difference names a case", () => {
  const names = Object.values(casesOf).flat();
  expect([...differences.keys()].filter((name) => !names.includes(name))).toEqual([]);
});
