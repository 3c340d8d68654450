// The time from spawning a server to its first 200 from the readiness probe, with the `tiny` model.
import { generateFixtures } from "./fixtures.js";
import { TINY } from "./models.js";
import type { Options } from "./options.js";
import { startFloor, startModelServer } from "./servers.js";
import { type Spread, spreadOf } from "./spread.js";
import { type ContenderName, STARTUP_TARGET_SECONDS, WORKLOADS } from "./workloads.js";

export interface StartupResult {
  readonly targetSeconds: number;
  readonly seconds: Partial<Record<ContenderName, Spread>>;
  readonly missedTargets: readonly string[];
}

export async function measureStartup(options: Options): Promise<StartupResult> {
  const workload = WORKLOADS.find(({ model }) => model === TINY)!;
  await generateFixtures(workload);
  const layout = options.layout ?? { instances: 1, threads: 1 };

  const names = options.triton ? (["neso", "floor", "triton"] as const) : (["neso", "floor"] as const);
  const timings = names.map((name) => ({ name, times: [] as number[] }));
  for (let round = 0; round < options.rounds; round++) {
    for (const { name, times } of timings) {
      const server = await (name === "floor" ? startFloor() : startModelServer(name, workload, layout));
      server.stop();
      times.push(server.secondsToReady);
    }
  }

  const seconds = Object.fromEntries(timings.map(({ name, times }) => [name, spreadOf(times)]));
  const { median } = seconds.neso!;
  const missedTargets =
    median > STARTUP_TARGET_SECONDS
      ? [`ready after ${median.toFixed(3)} s; the target is ${STARTUP_TARGET_SECONDS}`]
      : [];
  return { targetSeconds: STARTUP_TARGET_SECONDS, seconds, missedTargets };
}
