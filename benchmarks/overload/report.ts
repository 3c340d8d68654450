// The overload run's results as Markdown, and the targets that they miss.
import { describeShortfall, OUTCOMES, sumFigures } from "../../src/bench/figures.js";
import type { Latencies } from "../../src/bench/latencies.js";
import { figure, list, table, withSpread } from "../markdown.js";
import { layoutName } from "../models.js";
import { describeHardware } from "../report.js";
import { mediansOver, spreadOf } from "../spread.js";
import type { OverloadOptions, ProtocolResult, Round } from "./measure.js";
import { LEAST_GOODPUT, LEAST_SENT, MOST_GROWTH_MB, SLOWEST_PROBE_MS } from "./targets.js";

const NAMES = { http: "HTTP", grpc: "gRPC" };

const spreadOver = (rounds: readonly Round[], read: (round: Round) => number) => spreadOf(rounds.map(read));
const goodputRatio = ({ rounds }: ProtocolResult) =>
  spreadOver(rounds, ({ goodput, peak }) => goodput / peak);
const totalOf = ({ rounds }: ProtocolResult) => sumFigures(rounds.map(({ load }) => load.total));
const memoryByQuarter = ({ rounds }: ProtocolResult) =>
  mediansOver(
    rounds.flatMap(({ megabytes }) => megabytes),
    4,
  );

/** In the first quarter the queue fills and the heap finds its size. */
function memoryGrowth(result: ProtocolResult): number {
  const quarters = memoryByQuarter(result);
  return quarters[3]! - quarters[1]!;
}

function probesOf({ rounds }: ProtocolResult) {
  const count = (index: number, field: "answered" | "late" | "failed") =>
    rounds.reduce((sum, { probes }) => sum + probes[index]![field], 0);
  return rounds[0]!.probes.map(({ name }, index) => ({
    name,
    answered: count(index, "answered"),
    late: count(index, "late"),
    failed: count(index, "failed"),
    medianMs: spreadOver(rounds, ({ probes }) => probes[index]!.medianMs).median,
    slowestMs: spreadOver(rounds, ({ probes }) => probes[index]!.slowestMs).max,
  }));
}

export function listMisses(result: ProtocolResult): string[] {
  const misses: string[] = [];
  const { lateness, outcomes } = totalOf(result);
  const ratio = goodputRatio(result).median;
  if (ratio < LEAST_GOODPUT) misses.push(`goodput is ${ratio.toFixed(3)} of the peak`);
  const growth = memoryGrowth(result);
  if (growth > MOST_GROWTH_MB) misses.push(`memory grew by ${growth.toFixed(1)} MB`);
  for (const { name, failed, slowestMs } of probesOf(result)) {
    if (failed > 0) misses.push(`${failed} probes failed (${name})`);
    if (slowestMs > SLOWEST_PROBE_MS) misses.push(`a probe took ${slowestMs.toFixed(1)} ms (${name})`);
  }
  for (const outcome of ["wrong", "failed", "disconnected"] as const) {
    const [example] = result.rounds.flatMap(({ load }) => load.examples[outcome] ?? []);
    if (example !== undefined)
      misses.push(`${outcomes[outcome].count} requests ended as ${outcome}: ${example}`);
  }
  if (outcomes.unsent.count > (1 - LEAST_SENT) * lateness.count) {
    misses.push(`the generator could not send ${outcomes.unsent.count} of ${lateness.count} requests`);
  }
  return misses.map((miss) => `${NAMES[result.protocol]}: ${miss}`);
}

export function formatOverloadReport(results: readonly ProtocolResult[], options: OverloadOptions): string {
  const row = (title: string, target: string, cell: (result: ProtocolResult) => string) => [
    title,
    target,
    ...results.map(cell),
  ];
  const median = (title: string, read: (round: Round) => number) =>
    row(title, "", ({ rounds }) => withSpread(spreadOver(rounds, read), 0));
  const rows = [
    median("Peak goodput, requests/s", ({ peak }) => peak),
    median("Offered, requests/s", ({ offered }) => offered),
    median("Goodput, requests/s", ({ goodput }) => goodput),
    row("Goodput over the peak", `at least ${LEAST_GOODPUT}`, (result) =>
      withSpread(goodputRatio(result), 2),
    ),
    row("Outcomes", "", describeOutcomes),
    row("Refusals, ms: p50, p99, slowest", "", (result) => percentiles(totalOf(result).outcomes.refused)),
    row("Answers, ms: p50, p99, slowest", "", (result) => percentiles(totalOf(result).outcomes.ok)),
    ...probesOf(results[0]!).map(({ name }, index) =>
      row(`Probe (${name}), ms: p50, slowest`, `at most ${SLOWEST_PROBE_MS}`, (result) => {
        const { medianMs, slowestMs } = probesOf(result)[index]!;
        return inTurn([medianMs, slowestMs], 1);
      }),
    ),
    row(`Probes over ${SLOWEST_PROBE_MS} ms`, "0", (result) => {
      const total = (field: "answered" | "late") =>
        probesOf(result).reduce((sum, one) => sum + one[field], 0);
      return `${total("late")} of ${figure(total("answered"), 0)}`;
    }),
    row("Server's resident memory in each quarter of the run, MB", "", (result) =>
      inTurn(memoryByQuarter(result), 0),
    ),
    row("Growth from the second to the last, MB", `at most ${MOST_GROWTH_MB}`, (result) =>
      figure(memoryGrowth(result), 1),
    ),
    median("Server's event loop, CPU µs a request offered", (round) => round.serverMicroseconds),
    median("Generator, CPU µs a request", (round) => round.generatorMicroseconds),
  ];

  const sections = [
    `Hardware: ${describeHardware()}.`,
    `Rounds: ${options.rounds}, each of ${options.seconds} s of Poisson arrivals at ${options.factor} times the peak ` +
      `measured just before, with a client timeout of ${options.timeout} s. Layout: ${layoutName(options.layout)}. ` +
      "Rates are medians, with the lowest and highest in brackets. Times count from the planned send.",
    table(["", "Target", ...results.map(({ protocol }) => NAMES[protocol])], rows),
  ];
  const shortfalls = results.flatMap(({ protocol, rounds }) =>
    rounds.flatMap(({ load }, index) => {
      const shortfall = describeShortfall(load);
      return shortfall ? `${NAMES[protocol]}, round ${index + 1}. ${shortfall}` : [];
    }),
  );
  sections.push(
    shortfalls.length > 0 ? list("The generator's own limits:", shortfalls) : "The generator kept up.",
  );
  const misses = results.flatMap(listMisses);
  sections.push(misses.length > 0 ? list("Targets missed:", misses) : "Every target is met.");
  return sections.join("\n\n");
}

function describeOutcomes(result: ProtocolResult): string {
  const { outcomes } = totalOf(result);
  return OUTCOMES.filter((outcome) => outcomes[outcome].count > 0)
    .map((outcome) => `${figure(outcomes[outcome].count, 0)} ${outcome}`)
    .join("; ");
}

function percentiles(latencies: Latencies): string {
  return latencies.count === 0
    ? "none"
    : inTurn([latencies.percentile(50), latencies.percentile(99), latencies.max], 1);
}

function inTurn(values: readonly number[], digits: number): string {
  return values.map((value) => figure(value, digits)).join("; ");
}
