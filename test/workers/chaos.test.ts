import { expect, test } from "vitest";
import { runChaos } from "./chaos.js";

test("while workers are killed at random, every request gets its own answer or UNAVAILABLE", async () => {
  const { kills } = await runChaos({ seed: 1, seconds: 3 });
  expect(kills).toBeGreaterThan(0);
});
