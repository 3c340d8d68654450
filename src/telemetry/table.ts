/** A boxed table in Triton's layout, whose rows scripts look for. Only the last column may be long. */
export function formatTable(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map((cell) => cell.split("\n")[0]!));
  const widths = cells[0]!.map((_, column) =>
    Math.min(60, Math.max(...cells.map((row) => row[column]!.length))),
  );
  const rule = `+${widths.map((width) => "-".repeat(width + 2)).join("+")}+`;
  const lines = cells.map(
    (row) => `| ${row.map((cell, column) => cell.padEnd(widths[column]!)).join(" | ")} |`,
  );
  return [rule, lines[0], rule, ...lines.slice(1), rule].join("\n");
}
