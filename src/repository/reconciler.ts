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
  spec: ModelSpec | undefined;
  readonly statuses: Map<number, VersionStatus>;
}

function setStatus(entry: Entry<unknown>, version: number, state: VersionState, reason = ""): void {
  entry.statuses.set(version, { version, state, reason });
}

/** A version that once failed, and is no longer wanted, must not keep the server unready. */
function forgetFailures(entry: Entry<unknown>): void {
  for (const { version, state } of entry.statuses.values()) {
    if (state === "UNAVAILABLE") setStatus(entry, version, state, UNLOADED);
  }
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
  /** Changes to one model wait their turn. */
  readonly #turns = new Map<string, Promise<unknown>>();
  readonly #draining = new Set<Promise<void>>();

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

  /** Whether what serves was read from a source with this fingerprint. */
  isCurrent(name: string, fingerprint: string): boolean {
    return this.#entries.get(name)?.spec?.fingerprint === fingerprint;
  }

  /**
   * Makes the model match what `plan` gives when its turn comes: a spec, nothing, or "keep". New versions
   * load beside the old and replace them at once, which is when this resolves. If any fails, all are
   * dropped, the old ones keep serving, and it rejects.
   */
  reconcile(name: string, plan: () => Promise<ModelSpec | undefined | "keep">): Promise<void> {
    const change = (this.#turns.get(name) ?? Promise.resolve()).then(async () => {
      const spec = await plan();
      if (spec === "keep") forgetFailures(this.#entries.get(name)!);
      else await this.#change(name, spec);
    });
    const turn: Promise<unknown> = change
      .catch(() => {})
      .then(() => this.#turns.get(name) === turn && this.#turns.delete(name));
    this.#turns.set(name, turn);
    return change;
  }

  /** For a load that waits for another change: meanwhile it does not count against the limit on loads. */
  awaitFromLoad(change: Promise<void>): Promise<void> {
    return this.#loads.lend(change);
  }

  /** Resolves when no change is under way, and every replaced version has answered its requests and gone. */
  async settled(): Promise<void> {
    while (this.#turns.size + this.#draining.size > 0)
      await Promise.all([...this.#turns.values(), ...this.#draining]);
  }

  async #change(name: string, spec: ModelSpec | undefined): Promise<void> {
    const entry: Entry<Model> = this.#entries.get(name) ?? {
      serving: [],
      spec: undefined,
      statuses: new Map(),
    };
    if (spec) this.#entries.set(name, entry);
    const loaded = spec ? await this.#loadAll(spec, entry) : [];
    const replaced = { models: entry.serving, spec: entry.spec };
    entry.serving = loaded;
    entry.spec = spec;
    forgetFailures(entry);
    for (const { version } of replaced.models) setStatus(entry, version, "UNLOADING");
    for (const { version } of loaded) setStatus(entry, version, "READY");
    if (spec) this.#options.log.info(`successfully loaded '${name}'`);

    // Draining is not part of the turn: a stream that stays open must not hold up the next load.
    const draining: Promise<void> = Promise.all(
      replaced.models.map((model) => this.#drain(name, entry, model)),
    )
      .then(() => this.#dispose(replaced.spec))
      .finally(() => this.#draining.delete(draining));
    this.#draining.add(draining);
  }

  async #drain(name: string, entry: Entry<Model>, model: Model): Promise<void> {
    await this.#unload(name, model);
    if (entry.statuses.get(model.version)?.state !== "UNLOADING") return;
    setStatus(entry, model.version, "UNAVAILABLE", UNLOADED);
    this.#options.log.info(`successfully unloaded '${name}' version ${model.version}`);
  }

  async #dispose(spec: ModelSpec | undefined): Promise<void> {
    await spec?.dispose?.().catch((error: unknown) => {
      this.#options.log.warn(`while cleaning up after '${spec.name}': ${messageOf(error)}`);
    });
  }

  async #loadAll(spec: ModelSpec, entry: Entry<Model>): Promise<Model[]> {
    const { name } = spec;
    const setUnlessServing = (version: number, state: VersionState, reason: string) => {
      if (entry.statuses.get(version)?.state !== "READY") setStatus(entry, version, state, reason);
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
    await this.#dispose(spec);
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
