import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

// Every Python that tests and benchmarks start inherits this, so ONNX Runtime sends no usage events.
process.env.ORT_DISABLE_TELEMETRY = "1";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const CACHE = join(ROOT, ".cache");

const ENVIRONMENT = join(CACHE, "python");
export const PYTHON = join(ENVIRONMENT, "bin", "python");

/** Builds the development environment, unless the one there already matches the requirements. */
export function ensurePython(): string {
  const requirements = join(ROOT, "requirements-dev.txt");
  const wanted = readFileSync(requirements, "utf8");
  const stamp = join(ENVIRONMENT, "installed.txt");
  if (existsSync(PYTHON) && existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return PYTHON;

  console.error(`Installing the development Python packages into ${ENVIRONMENT}`);
  execFileSync("python3", ["-m", "venv", ENVIRONMENT], { stdio: "inherit" });
  execFileSync(PYTHON, ["-m", "pip", "install", "-q", "--disable-pip-version-check", "-r", requirements], {
    stdio: "inherit",
  });
  writeFileSync(stamp, wanted);
  return PYTHON;
}
