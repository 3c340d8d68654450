import { invalidArgument, type NesoError, toNesoError } from "../core/error.js";
import type { Log } from "../core/log.js";
import { type Reconciler, reasonOf, type Servable, UNLOADED, type VersionState } from "./reconciler.js";
import type { ModelSource, ModelSpec } from "./source.js";

/** One row of the repository index. A model that was never loaded has only its name. */
export interface IndexEntry {
  name: string;
  version?: string;
  state?: VersionState;
  reason?: string;
}

const DUPLICATE = "model appears in two or more repositories";

/** All the sources together: it finds a model by name, and tells the reconciler what to serve. */
export class Repository<Model extends Servable> {
  readonly #sources: readonly ModelSource[];
  readonly #reconciler: Reconciler<Model>;
  readonly #log: Log;
  /** Models that were refused before any version began to load, with the reason. */
  readonly #rejected = new Map<string, string>();

  constructor(sources: readonly ModelSource[], reconciler: Reconciler<Model>, log: Log) {
    // The same folder given twice is one repository.
    this.#sources = [...new Map(sources.map((source) => [source.location, source])).values()];
    this.#reconciler = reconciler;
    this.#log = log;
  }

  /** Loads every model. One that fails is logged and shown in the index; an unreadable source throws. */
  async loadAll(): Promise<void> {
    const found = await this.#scan();
    await Promise.allSettled([...found].map(([name, sources]) => this.#load(name, sources)));
  }

  async unloadAll(): Promise<void> {
    await Promise.all(this.#reconciler.names().map((name) => this.#reconciler.reconcile(name, undefined)));
  }

  async index(): Promise<IndexEntry[]> {
    return [...(await this.#scan()).keys()].sort().flatMap((name) => this.#entriesOf(name));
  }

  /** The index of what was asked for, without reading the sources again. */
  statuses(): IndexEntry[] {
    const names = new Set([...this.#reconciler.names(), ...this.#rejected.keys()]);
    return [...names].sort().flatMap((name) => this.#entriesOf(name));
  }

  failures(): IndexEntry[] {
    return this.statuses().filter(({ state, reason }) => state === "UNAVAILABLE" && reason !== UNLOADED);
  }

  #entriesOf(name: string): IndexEntry[] {
    const statuses = this.#reconciler.statuses(name);
    if (statuses.length > 0) {
      return statuses.map(({ version, state, reason }) => ({
        name,
        version: String(version),
        state,
        ...(reason && { reason }),
      }));
    }
    const reason = this.#rejected.get(name);
    return [reason === undefined ? { name } : { name, state: "UNAVAILABLE", reason }];
  }

  async #scan(): Promise<Map<string, ModelSource[]>> {
    const found = new Map<string, ModelSource[]>();
    for (const source of this.#sources) {
      for (const name of await source.list()) found.set(name, [...(found.get(name) ?? []), source]);
    }
    return found;
  }

  async #load(name: string, sources: readonly ModelSource[]): Promise<void> {
    let spec: ModelSpec;
    try {
      if (sources.length > 1) {
        throw invalidArgument(`${DUPLICATE}: ${sources.map((source) => source.location).join(" and ")}`);
      }
      spec = await sources[0]!.describe(name);
    } catch (thrown) {
      const error: NesoError = toNesoError(thrown);
      this.#rejected.set(name, sources.length > 1 ? DUPLICATE : reasonOf(error));
      this.#log.error(`failed to load '${name}': ${error.message}`);
      throw error;
    }
    this.#rejected.delete(name);
    await this.#reconciler.reconcile(name, spec);
  }
}
