import { deepStrictEqual } from "node:assert";
import { expect, onTestFinished, test, vi } from "vitest";
import { RunCost } from "../../../src/backends/inline-policy.js";
import { createClient } from "../../../src/client/index.js";
import { ThreadTask } from "../../../src/platform/compute-threads.js";
import { serveModel } from "./models.js";

test("a large input that is quick to run stays on the event loop, and its answers are its own", async () => {
  const server = await serveModel("double", "max_batch_size: 40000");
  const client = createClient(`http://${(await server.listen()).http}`);
  vi.spyOn(RunCost.prototype, "isCheap", "get").mockReturnValue(true);
  const hops = vi.spyOn(ThreadTask.prototype, "call");
  onTestFinished(() => vi.restoreAllMocks());
  for (let round = 0; round < 5; round++) {
    const data = Float32Array.from({ length: 80_000 }, (_, at) => at + round);
    const { outputs } = await client.infer("m", { x: { data, shape: [40_000, 2] } });
    deepStrictEqual(
      outputs.y.data,
      data.map((value) => 2 * value),
    );
  }
  expect(hops).not.toHaveBeenCalled();
});
