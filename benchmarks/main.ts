// `npm run bench`. Progress goes to stderr, the report to stdout, and every sample to a JSON file.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ensurePython } from "../scripts/python-environment.js";
import { ensureTriton } from "../scripts/reference-triton.js";
import { runContest } from "./contest.js";
import { BENCH_CACHE } from "./fixtures.js";
import { requireLoadGenerator } from "./load.js";
import { type Options, parseOptions, STARTUP } from "./options.js";
import { describeHardware, formatReport, listFaults, type Results } from "./report.js";
import { progress } from "./rounds.js";
import { measureStartup } from "./startup.js";

const RESULTS_FILE = join(BENCH_CACHE, "results.json");

/** Whatever is missing is found or installed now, and not minutes into the run. */
function setUp(options: Options): void {
  if (process.platform !== "linux") throw new Error("The benchmark reads /proc, so it runs only on Linux");
  options.workloads.forEach(requireLoadGenerator);
  ensurePython();
  for (const { model } of options.workloads) model.pretrained?.();
  if (options.triton) ensureTriton();
  mkdirSync(BENCH_CACHE, { recursive: true });
}

async function measureAll(options: Options): Promise<Results> {
  const results: Results = {
    hardware: describeHardware(),
    secondsPerRound: options.seconds,
    contests: [],
    errors: [],
  };
  async function attempt<T>(workload: string, measure: () => Promise<T>): Promise<T | undefined> {
    progress(workload);
    try {
      return await measure();
    } catch (error) {
      const { message } = error as Error;
      progress(`  failed, ${message}`);
      results.errors.push({ workload, message });
    }
  }

  for (const workload of options.workloads) {
    const contest = await attempt(workload.name, () => runContest(workload, options));
    if (contest) results.contests.push(contest);
  }
  if (options.startup) results.startup = await attempt(STARTUP, () => measureStartup(options));
  return results;
}

const options = parseOptions(process.argv);
try {
  setUp(options);
} catch (error) {
  console.error((error as Error).message);
  process.exit(1);
}

const results = await measureAll(options);
writeFileSync(RESULTS_FILE, `${JSON.stringify(results, null, 2)}\n`);
console.log(formatReport(results));
progress(`Every sample is in ${RESULTS_FILE}`);
process.exitCode = listFaults(results).length > 0 ? 1 : 0;
