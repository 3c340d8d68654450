import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { BENCH_CACHE } from "./fixtures.js";

/** A folder of this run's own, which is removed when the process exits. */
export function scratchFolder(name: string): string {
  mkdirSync(BENCH_CACHE, { recursive: true });
  const folder = mkdtempSync(join(BENCH_CACHE, `${name}-`));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}
