// The same Python models and the same stock clients, on Neso and on the real Triton.
// To add a case, write a function in probe/cases, and put any model that it needs in models.
import { describe, expect, test } from "vitest";
import { ensureTriton } from "../../scripts/reference-triton.js";
import { DIFFERENCES } from "./differences.js";
import { observeNeso, observeTriton } from "./observe.js";

ensureTriton();
// Both are left to finish and clean up, even if one fails.
const observations = [observeNeso(), observeTriton()];
await Promise.allSettled(observations);
const [neso, triton] = await Promise.all(observations);

function observed(results, name) {
  expect(results, "no such case").toHaveProperty([name]);
  const { observed, crash } = results[name];
  expect(crash).toBeUndefined();
  // Otherwise two servers could agree on an error that the case did not mean to provoke.
  expect(JSON.stringify(observed)).not.toContain('"says_instead"');
  return observed;
}

const differing = new Set(DIFFERENCES.flatMap(({ cases }) => Object.keys(cases)));

describe("Neso does what Triton does", () => {
  for (const name of Object.keys(triton).filter((name) => !differing.has(name))) {
    test(name, () => expect(observed(neso, name)).toEqual(observed(triton, name)));
  }
});

for (const { reason, cases } of DIFFERENCES) {
  describe(reason, () => {
    for (const [name, expected] of Object.entries(cases)) {
      test(name, () => {
        expect({ neso: observed(neso, name), triton: observed(triton, name) }).toEqual(expected);
        expect(expected.neso).not.toEqual(expected.triton);
      });
    }
  });
}
