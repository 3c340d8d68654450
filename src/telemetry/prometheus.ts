// Prometheus's text format.
import type { Histogram } from "./histogram.js";

export type Labels = Readonly<Record<string, string>>;
export type MetricType = "counter" | "gauge" | "histogram" | "summary";

function escapeText(text: string): string {
  return text.replaceAll("\\", "\\\\").replaceAll("\n", "\\n");
}

function formatNumber(value: number): string {
  if (Number.isFinite(value) || Number.isNaN(value)) return String(value);
  return value > 0 ? "+Inf" : "-Inf";
}

export class PrometheusText {
  readonly #lines: string[] = [];

  /** Starts a family. All its samples must follow before the next one. */
  family(name: string, type: MetricType, help: string): void {
    this.#lines.push(`# HELP ${name} ${escapeText(help)}`, `# TYPE ${name} ${type}`);
  }

  sample(name: string, labels: Labels, value: number): void {
    // Sorted, as Triton prints them: scripts match whole series by their text.
    const pairs = Object.keys(labels)
      .sort()
      .map((key) => `${key}="${escapeText(labels[key]!).replaceAll('"', '\\"')}"`);
    this.#lines.push(`${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${formatNumber(value)}`);
  }

  histogram(name: string, labels: Labels, { bounds, counts, sum }: Histogram): void {
    let total = 0;
    counts.forEach((count, bucket) => {
      total += count;
      this.sample(`${name}_bucket`, { ...labels, le: formatNumber(bounds[bucket] ?? Infinity) }, total);
    });
    this.sample(`${name}_sum`, labels, sum);
    this.sample(`${name}_count`, labels, total);
  }

  toString(): string {
    return `${this.#lines.join("\n")}\n`;
  }
}
