import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

// The same from src/platform and dist/platform.
const ROOT = new URL("../../", import.meta.url);

/** The absolute path of a file that ships in the package, such as `proto/health.proto`. */
export function packagePath(relative: string): string {
  return fileURLToPath(new URL(relative, ROOT));
}

/** The URL of a compiled module. Threads and child processes cannot run the TypeScript source. */
export function compiledModuleUrl(relative: string): URL {
  return new URL(`dist/${relative}`, ROOT);
}

let version: string | undefined;

export function packageVersion(): string {
  version ??= (JSON.parse(readFileSync(packagePath("package.json"), "utf8")) as { version: string }).version;
  return version;
}
