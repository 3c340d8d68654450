import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { CACHE, PYTHON, ROOT } from "../../scripts/python-environment.js";

const SCRIPT = join(ROOT, "test", "python", "make_models.py");
const HASH = createHash("sha256").update(readFileSync(SCRIPT)).digest("hex").slice(0, 16);
const FOLDER = join(CACHE, "test-models", HASH);

/** The repositories that test/python/make_models.py describes. */
export const MODELS = join(FOLDER, "models");
export const BROKEN_MODELS = join(FOLDER, "broken");

export function ensureModels() {
  if (existsSync(FOLDER)) return;
  mkdirSync(dirname(FOLDER), { recursive: true });
  // Renamed last, so that an interrupted or simultaneous run never sees half a repository.
  const draft = mkdtempSync(`${FOLDER}-`);
  try {
    execFileSync(PYTHON, [SCRIPT, draft], { stdio: "inherit" });
    if (!existsSync(FOLDER)) renameSync(draft, FOLDER);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}
