import type { Spread } from "./spread.js";

export function withSpread({ median, min, max }: Spread, digits: number): string {
  const middle = figure(median, digits);
  return min === max ? middle : `${middle} (${figure(min, digits)} to ${figure(max, digits)})`;
}

export function figure(value: number, digits: number): string {
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export function table(header: readonly string[], rows: readonly string[][]): string {
  return [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

export function list(title: string, items: readonly string[]): string {
  return `${title}\n\n${items.map((item) => `- ${item}`).join("\n")}`;
}
