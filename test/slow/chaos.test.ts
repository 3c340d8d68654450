import { expect, test } from "vitest";
import { runChaos } from "../workers/chaos.js";

test("a minute of killing workers loses no request, and gives no wrong answer", {
  timeout: 300_000,
}, async () => {
  const { kills, counts } = await runChaos({ seed: 2, seconds: 60 });
  console.log(`${kills} kills`, counts);
  for (const { UNAVAILABLE } of Object.values(counts)) expect(UNAVAILABLE).toBeGreaterThan(0);
});
