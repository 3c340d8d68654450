// The one machine that loads and unloads. Callers only say what ought to be served.
import { type ErrorCode, messageOf, NesoError, quote, toNesoError } from "../core/error.js";
import type { Log } from "../core/log.js";
import { LATEST_VERSION } from "../core/request.js";
import { Semaphore } from "../core/semaphore.js";
import { didYouMean } from "../core/suggest.js";
import type { ModelSpec, VersionSpec } from "./source.js";

export interface Servable {
  readonly version: number;
  /** Waits for the requests that it holds, then frees the model. */
  unload(): Promise<void>;
}

export type VersionState = "LOADING" | "READY" | "UNLOADING" | "UNAVAILABLE";

export interface VersionStatus {
  readonly version: number;
  readonly state: VersionState;
  readonly reason: string;
}

export const UNLOADED = "unloaded";

const KIND_NAMES: Record<ErrorCode, string> = {
  invalid_argument: "Invalid argument",
  not_found: "Not found",
  already_exists: "Already exists",
  permission_denied: "Permission denied",
  unavailable: "Unavailable",
  unsupported: "Unsupported",
  cancelled: "Cancelled",
  internal: "Internal",
  unknown: "Unknown",
};

export function reasonOf(error: NesoError): string {
  return `${KIND_NAMES[error.code]}: ${error.message}`;
}

interface Entry<Model> {
  /** What takes requests, in rising order of version. It is replaced whole. */
  serving: readonly Model[];
  readonly statuses: Map<number, VersionStatus>;
  /** Changes to one model wait their turn. */
  turn: Promise<unknown>;
}

export interface ReconcilerOptions<Model> {
  readonly load: (spec: ModelSpec, version: VersionSpec) => Promise<Model>;
  readonly concurrentLoads: number;
  readonly retries: number;
  readonly log: Log;
}

export class Reconciler<Model extends Servable> {
  readonly #entries = new Map<string, Entry<Model>>();
  readonly #options: ReconcilerOptions<Model>;
  readonly #loads: Semaphore;

  constructor(options: ReconcilerOptions<Model>) {
    this.#options = options;
    this.#loads = new Semaphore(options.concurrentLoads);
  }

  /** The version that a request for this name and version goes to. */
  resolve(name: string, version: number): Model {
    const entry = this.#entries.get(name);
    const model =
      version === LATEST_VERSION ? entry?.serving.at(-1) : entry?.serving.find((m) => m.version === version);
    if (model) return model;

    const unknown = `Request for unknown model: ${quote(name)}`;
    if (!entry) throw new NesoError("not_found", `${unknown} is not found${didYouMean(name, this.names())}`);
    if (version === LATEST_VERSION) throw new NesoError("not_found", `${unknown} has no available versions`);
    throw entry.statuses.has(version)
      ? new NesoError("unavailable", `${unknown} version ${version} is not at ready state`)
      : new NesoError("not_found", `${unknown} version ${version} is not found`);
  }

  /** Every model that was ever asked for. */
  names(): string[] {
    return [...this.#entries.keys()].sort();
  }

  serving(name: string): readonly Model[] {
    return this.#entries.get(name)?.serving ?? [];
  }

  statuses(name: string): VersionStatus[] {
    return [...(this.#entries.get(name)?.statuses.values() ?? [])].sort((a, b) => a.version - b.version);
  }

  /**
   * Makes the model match `spec`, or unloads it. New versions load beside the old and replace them at
   * once. If any fails, all are dropped, the old ones keep serving, and the promise rejects.
   */
  reconcile(name: string, spec: ModelSpec | undefined): Promise<void> {
    let entry = this.#entries.get(name);
    if (entry === undefined) {
      if (spec === undefined) return Promise.resolve();
      entry = { serving: [], statuses: new Map(), turn: Promise.resolve() };
      this.#entries.set(name, entry);
    }
    const change = entry.turn.then(() => this.#change(name, entry, spec));
    entry.turn = change.catch(() => {});
    return change;
  }

  async #change(name: string, entry: Entry<Model>, spec: ModelSpec | undefined): Promise<void> {
    const { log } = this.#options;
    const setStatus = (version: number, state: VersionState, reason = "") =>
      entry.statuses.set(version, { version, state, reason });

    const loaded = spec ? await this.#loadAll(spec, entry) : [];
    const replaced = entry.serving;
    entry.serving = loaded;
    // A version that once failed, and is no longer wanted, must not keep the server unready.
    for (const { version, state } of entry.statuses.values()) {
      if (state === "READY") setStatus(version, "UNLOADING");
      else setStatus(version, "UNAVAILABLE", UNLOADED);
    }
    for (const { version } of loaded) setStatus(version, "READY");
    if (spec) log.info(`successfully loaded '${name}'`);

    await Promise.all(
      replaced.map(async (model) => {
        await this.#unload(name, model);
        if (entry.statuses.get(model.version)?.state === "READY") return;
        setStatus(model.version, "UNAVAILABLE", UNLOADED);
        log.info(`successfully unloaded '${name}' version ${model.version}`);
      }),
    );
  }

  async #loadAll(spec: ModelSpec, entry: Entry<Model>): Promise<Model[]> {
    const { name } = spec;
    const setUnlessServing = (version: number, state: VersionState, reason: string) => {
      if (entry.statuses.get(version)?.state !== "READY")
        entry.statuses.set(version, { version, state, reason });
    };
    const loaded: Model[] = [];
    const failures = new Map<number, string>();
    await Promise.all(
      spec.versions.map(async (wanted) => {
        setUnlessServing(wanted.version, "LOADING", "");
        try {
          loaded.push(await this.#loads.run(() => this.#loadWithRetries(spec, wanted)));
        } catch (thrown) {
          const reason = reasonOf(toNesoError(thrown));
          failures.set(wanted.version, reason);
          this.#options.log.error(`failed to load '${name}' version ${wanted.version}: ${reason}`);
        }
      }),
    );
    if (failures.size === 0) return loaded.sort((a, b) => a.version - b.version);

    await Promise.all(loaded.map((model) => this.#unload(name, model)));
    for (const { version } of spec.versions) {
      setUnlessServing(version, "UNAVAILABLE", failures.get(version) ?? UNLOADED);
    }
    const causes = [...failures].map(
      ([version, why]) => `version ${version} is at UNAVAILABLE state: ${why}`,
    );
    throw new NesoError("invalid_argument", `load failed for model '${name}': ${causes.join("; ")}`);
  }

  async #loadWithRetries(spec: ModelSpec, wanted: VersionSpec): Promise<Model> {
    const { load, retries, log } = this.#options;
    log.debug(`loading '${spec.name}' version ${wanted.version}`);
    for (let attempt = 0; ; attempt++) {
      try {
        return await load(spec, wanted);
      } catch (error) {
        if (attempt >= retries) throw error;
        log.warn(`trying '${spec.name}' version ${wanted.version} again, after: ${messageOf(error)}`);
      }
    }
  }

  async #unload(name: string, model: Model): Promise<void> {
    await model.unload().catch((error: unknown) => {
      this.#options.log.error(`while unloading '${name}' version ${model.version}: ${messageOf(error)}`);
    });
  }
}
