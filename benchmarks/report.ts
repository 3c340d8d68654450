// The results as Markdown.
import { availableParallelism, cpus, totalmem } from "node:os";
import type { ContestResult, Standing } from "./contest.js";
import { figure, list, table, withSpread } from "./markdown.js";
import { STARTUP } from "./options.js";
import type { Spread } from "./spread.js";
import type { StartupResult } from "./startup.js";
import type { ContenderName } from "./workloads.js";

export interface Results {
  readonly hardware: string;
  readonly secondsPerRound: number;
  readonly contests: ContestResult[];
  startup?: StartupResult;
  /** What could not be measured at all, and why. */
  readonly errors: { readonly workload: string; readonly message: string }[];
}

const LABELS: Record<ContenderName, string> = {
  neso: "Neso",
  floor: "Floor",
  loop: "Loop",
  triton: "Triton 2.51, Python backend",
};

export function describeHardware(): string {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GB`;
  const cores = `${availableParallelism()} cores shared with the load generator`;
  return `${cpus()[0]?.model}, ${cores}, ${memory}, ${process.platform} ${process.arch}, Node ${process.version}`;
}

/** Every missed target and every workload that failed, a line each. */
export function listFaults({ contests, startup, errors }: Results): string[] {
  return [
    ...contests.flatMap(({ workload, missedTargets }) => missedTargets.map((miss) => `${workload}: ${miss}`)),
    ...(startup?.missedTargets.map((miss) => `${STARTUP}: ${miss}`) ?? []),
    ...errors.map(({ workload, message }) => `${workload}: not measured, ${firstLine(message)}`),
  ];
}

export function formatReport(results: Results): string {
  const { contests, startup } = results;
  const sections = [`Hardware: ${results.hardware}.`];
  if (contests.length > 0) {
    sections.push(
      `Medians of rounds of ${results.secondsPerRound} s, with the lowest and highest in brackets. ` +
        "A ratio is requests a second over the baseline's in the same round. A layout is instances x threads.",
      ratioTable(contests),
      detailTable(contests),
    );
  }
  if (startup) sections.push(startupTable(startup));

  const voided = contests.flatMap(({ workload, voidedRounds }) =>
    voidedRounds.map((reason) => `${workload}: ${firstLine(reason)}`),
  );
  if (voided.length > 0) sections.push(list("Rounds that were void and run again:", voided));
  const dropOuts = contests.flatMap(({ workload, dropOuts }) =>
    dropOuts.map((reason) => `${workload}: ${firstLine(reason)}`),
  );
  if (dropOuts.length > 0)
    sections.push(list("Bystanders that failed, and sat out the other rounds:", dropOuts));
  const faults = listFaults(results);
  sections.push(faults.length > 0 ? list("Targets missed:", faults) : "Every target is met.");
  return sections.join("\n\n");
}

function ratioTable(contests: readonly ContestResult[]): string {
  return table(
    ["Workload", "Baseline", "Target", LABELS.neso, LABELS.triton],
    contests.map(({ workload, baseline, target, standings: { neso, triton } }) => [
      `\`${workload}\``,
      LABELS[baseline],
      target.toFixed(2),
      withSpread(neso!.ratio, 2),
      triton ? withSpread(triton.ratio, 2) : "",
    ]),
  );
}

function detailTable(contests: readonly ContestResult[]): string {
  return table(
    ["Workload", "Contender", "Layout", "Rounds", "Requests/s", "CPU µs/request", "PSS MB"],
    contests.flatMap(({ workload, standings }) =>
      labelled<Standing>(standings).map(([label, standing], index) => [
        index === 0 ? `\`${workload}\`` : "",
        label,
        standing.layout ?? "",
        `${standing.samples.length}`,
        withSpread(standing.requestsPerSecond, 0),
        figure(standing.cpuMicrosecondsPerRequest.median, 0),
        figure(standing.pssMegabytes.median, 0),
      ]),
    ),
  );
}

function startupTable({ seconds, targetSeconds }: StartupResult): string {
  return table(
    ["Server", "Seconds from spawn to ready, with `tiny`", "Target"],
    labelled<Spread>(seconds).map(([label, spread]) => [
      label,
      withSpread(spread, 2),
      label === LABELS.neso ? targetSeconds.toFixed(2) : "",
    ]),
  );
}

function labelled<T>(byContender: Partial<Record<ContenderName, T>>): [string, T][] {
  return Object.entries(byContender).map(([name, value]) => [LABELS[name as ContenderName], value]);
}

function firstLine(text: string): string {
  return text.split("\n", 1)[0]!;
}
