import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import modules from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { runInNewContext } from "node:vm";
import { invalidArgument, messageOf } from "../../core/error.js";
import type { ModelDefinition } from "../../model/index.js";
import { compiledModuleUrl } from "../../platform/package-files.js";
import type { ImportOptions } from "../../workers/protocol.js";
import { checkDefinition } from "./check-definition.js";
import { type ImportFault, LOAD_MARK } from "./model-files.js";
import { load, resolve } from "./module-hooks.js";
import { describeWithPlace } from "./stacks.js";

/** The first Node that deprecates `register`, and warns of each use. */
const SYNCHRONOUS_HOOKS_FROM = 26;

let hooksAreRegistered = false;

function registerHooks(): void {
  if (Number.parseInt(process.versions.node, 10) >= SYNCHRONOUS_HOOKS_FROM) {
    (modules as unknown as { registerHooks(hooks: object): void }).registerHooks({ resolve, load });
  } else {
    modules.register(compiledModuleUrl("backends/javascript/module-hooks.js"));
  }
}

/** Node knows where a module's syntax is wrong, but adds that to the stack only when a script throws it. */
function revealPlace(error: SyntaxError): void {
  try {
    if (error.stack?.startsWith(error.name) && !error.stack.includes(LOAD_MARK)) {
      runInNewContext("throw error", { error });
    }
  } catch {}
}

function explain(thrown: unknown, { modelDirectory, versionDirectory }: ImportOptions): string {
  const { place, missingPackage } = Object(thrown) as Partial<ImportFault>;
  if (missingPackage !== undefined) {
    const folder = existsSync(join(versionDirectory, "package.json")) ? versionDirectory : modelDirectory;
    return `${messageOf(thrown)}; run 'npm install ${missingPackage}' in ${folder}`;
  }
  if (place !== undefined) return messageOf(thrown);
  if (thrown instanceof SyntaxError) revealPlace(thrown);
  return describeWithPlace(thrown);
}

/** Reads the model's files afresh each time. Packages are read once in a process. */
export async function importModel(options: ImportOptions): Promise<ModelDefinition> {
  if (!hooksAreRegistered) registerHooks();
  hooksAreRegistered = true;

  const url = `${pathToFileURL(options.modelFile).href}?${LOAD_MARK}=${randomUUID()}`;
  const exported = await import(url).catch((thrown) => {
    throw invalidArgument(explain(thrown, options));
  });
  try {
    return checkDefinition(exported.default);
  } catch (error) {
    throw invalidArgument(`${options.modelFile}: ${messageOf(error)}`);
  }
}
