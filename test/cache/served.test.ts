import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { failure, model, start, x } from "../javascript-backend/support.js";
import { call, metric, statistics } from "../support/http.js";
import { eventually } from "../support/shared-server.js";
import { startRedis } from "./support.js";

const CACHED = "response_cache { enable: true }";
const LOCAL = { kind: "local", settings: { size: "1000000" } };

/** Its answer tells how many times it has run. */
const counting = (first) =>
  model(
    `execute({ inputs }) {
      if (inputs.x.data[0] < 0) throw new Error("run " + runs++ + " failed");
      return { y: runs++ };
    }`,
    `let runs = ${first};`,
  );

/** An answer is kept, and counted, when its batch has finished, which can be just after the reply. */
async function serveCached(tree, options) {
  const server = await start(tree, options);
  const addresses = await server.listen();
  const idle = (name) => async () => (await statistics(addresses, name)).inference_stats.success.count;
  async function y(name, ...args) {
    const before = await idle(name)();
    const answer = await server.y(name, ...args);
    await eventually(idle(name)).toBe(before + 1);
    return answer;
  }
  return { ...server, ...addresses, y };
}

test.each(["local", "redis"])(
  "%s: hits skip the model, and are counted as Triton counts them",
  async (kind) => {
    const cache = kind === "local" ? LOCAL : { kind, settings: (await startRedis()).settings };
    const server = await serveCached(
      { "m/config.pbtxt": CACHED, "m/1/model.js": counting(0), "plain/1/model.js": counting(0) },
      { cache, metrics: { port: 0, summaryLatencies: true } },
    );
    const answers = [];
    for (const value of [5, 5, 6, 5]) answers.push(await server.y("m", x(value)));
    answers.push(await server.y("m", x(5), { parameters: { mode: "other" } }));
    expect(answers).toEqual([0, 0, 1, 0, 2]);
    expect(await server.infer("m", x(5), { id: "mine" })).toMatchObject({ id: "mine" });
    for (const run of [3, 4])
      expect((await failure(server.infer("m", x(-1)))).message).toContain(`run ${run}`);
    expect([await server.y("plain", x(5)), await server.y("plain", x(5))]).toEqual([0, 1]);

    const counts = async () => {
      const { inference_stats, inference_count } = await statistics(server, "m");
      const entries = Object.entries(inference_stats).map(([name, { count }]) => [name, count]);
      return { ...Object.fromEntries(entries), inference_count };
    };
    await eventually(counts).toEqual({
      ...{ success: 6, queue: 6, fail: 2, cache_hit: 3, cache_miss: 3 },
      ...{ compute_input: 3, compute_infer: 3, compute_output: 3, inference_count: 3 },
    });
    for (const [name, value] of Object.entries({
      nv_inference_request_success: 6,
      nv_inference_pending_request_count: 0,
      neso_request_duration_seconds_count: 6,
      nv_cache_num_hits_per_model: 3,
      nv_cache_num_misses_per_model: 3,
      nv_cache_hit_summary_per_model_count: 3,
    })) {
      expect(await metric(server, name, "m"), name).toBe(value);
    }
    expect(await metric(server, "nv_cache_miss_duration_per_model", "m")).toBeGreaterThan(0);
    const { text } = await call(server.metrics, "/metrics");
    expect(text).toContain("\nnv_cache_num_lookups 8\n");
    expect(text).not.toMatch(/nv_cache.*model="plain"/);
  },
);

test("an ensemble's hit skips its steps, until a step is replaced", async () => {
  const server = await serveCached(
    {
      "m/1/model.js": counting(0),
      "e/1/.keep": "",
      "e/config.pbtxt": `platform: "ensemble" ${CACHED}
        input { name: "x" data_type: TYPE_INT32 dims: 1 } output { name: "y" data_type: TYPE_INT32 dims: 1 }
        ensemble_scheduling { step { model_name: "m" model_version: -1
          input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }`,
    },
    { cache: LOCAL, modelControlMode: "explicit", loadModels: ["*"] },
  );
  expect([await server.y("e", x(5)), await server.y("e", x(5)), await server.y("m", x(5))]).toEqual([
    0, 0, 1,
  ]);
  writeFileSync(join(server.root, "m/1/model.js"), counting(100));
  await server.loadModel("m");
  expect([await server.y("e", x(5)), await server.y("e", x(5))]).toEqual([100, 100]);
});
