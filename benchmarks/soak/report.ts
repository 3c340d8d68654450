// The soak run's results as Markdown.
import { figure, list, table } from "../markdown.js";
import { describeHardware } from "../report.js";
import { mediansOver } from "../spread.js";
import type { MemorySample, SoakOptions, SoakResult } from "./run.js";
import { UPDATES } from "./updates.js";

const REQUESTS = ["right over HTTP", "right over gRPC", "right over stream", "cancelled", "lost to a kill"];
const MEMORY_ROWS = 10;

export function formatSoakReport(result: SoakResult, { seed }: SoakOptions): string {
  const { faults } = result.ledger;
  return [
    `Hardware: ${describeHardware()}. Seed ${seed}, ${figure(result.seconds, 0)} s.`,
    countTable(result, REQUESTS),
    countTable(result, [...UPDATES, "kills"]),
    memoryTable(result),
    faults.length > 0
      ? list("Faults:", faults)
      : "No faults: every answer was right, every error had its cause, and the server exited with 0 on SIGTERM.",
  ].join("\n\n");
}

function countTable({ ledger, models }: SoakResult, columns: readonly string[]): string {
  const row = (title: string, names: readonly string[]) => [
    title,
    ...columns.map((column) =>
      figure(
        names.reduce((sum, name) => sum + (ledger.counts.get(name)?.get(column) ?? 0), 0),
        0,
      ),
    ),
  ];
  return table(
    ["Model", ...columns.map((column) => column[0]!.toUpperCase() + column.slice(1))],
    [...models.map((model) => row(`\`${model}\``, [model])), row("All", models)],
  );
}

function memoryTable({ memory, seconds }: SoakResult): string {
  const rows = Math.min(MEMORY_ROWS, memory.length);
  const figures: (keyof MemorySample)[] = ["serverMegabytes", "treeMegabytes", "processes"];
  const columns = figures.map((name) =>
    mediansOver(
      memory.map((sample) => sample[name]),
      rows,
    ),
  );
  return table(
    ["Up to second", "Server's median PSS, MB", "With its workers, MB", "Processes"],
    Array.from({ length: rows }, (_, row) =>
      [(seconds * (row + 1)) / rows, ...columns.map((column) => column[row]!)].map((value) =>
        figure(value, 0),
      ),
    ),
  );
}
