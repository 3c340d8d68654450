import { parseConfigJson } from "../config/read.js";
import { invalidArgument, NesoError, quote, toNesoError } from "../core/error.js";
import type { LoadOverride } from "../core/host.js";
import type { Log } from "../core/log.js";
import { didYouMean } from "../core/suggest.js";
import { type Reconciler, reasonOf, type Servable, UNLOADED, type VersionState } from "./reconciler.js";
import { type ModelSource, type ModelSpec, NoVersionError } from "./source.js";
import { describeUpload } from "./upload.js";

/** One row of the repository index. A model that was never loaded has only its name. */
export interface IndexEntry {
  name: string;
  version?: string;
  state?: VersionState;
  reason?: string;
}

/** Each model's name, with the sources that have it. */
type Found = ReadonlyMap<string, readonly ModelSource[]>;

const DUPLICATE = "model appears in two or more repositories";

/** All the sources together: it finds a model by name, and tells the reconciler what to serve. */
export class Repository<Model extends Servable> {
  readonly #sources: readonly ModelSource[];
  readonly #reconciler: Reconciler<Model>;
  readonly #log: Log;
  /** Models that were refused before any version began to load, with the reason. */
  readonly #rejected = new Map<string, { reason: string; noVersion: boolean }>();
  #started = false;

  constructor(sources: readonly ModelSource[], reconciler: Reconciler<Model>, log: Log) {
    // The same folder given twice is one repository.
    this.#sources = [...new Map(sources.map((source) => [source.location, source])).values()];
    this.#reconciler = reconciler;
    this.#log = log;
  }

  /**
   * Loads the named models, or else all. One that fails is logged and shown in the index; an unreadable
   * source throws.
   */
  async loadAll(names?: readonly string[]): Promise<void> {
    const found = await this.#scan();
    const wanted = names === undefined || names.includes("*") ? [...found.keys()] : names;
    // Only a model that may be asked for again needs a fingerprint, which reads its whole folder.
    const plan = (name: string) => () => this.#plan(name, found, names === undefined ? undefined : {});
    await Promise.allSettled(wanted.map((name) => this.#reconciler.reconcile(name, plan(name))));
    this.#started = true;
  }

  /** Loading a model that has not changed does nothing, so a config that was sent earlier stays. */
  load(name: string, override: LoadOverride): Promise<void> {
    return this.#reconciler.reconcile(name, async () => this.#plan(name, await this.#scan(), override));
  }

  unload(name: string): Promise<void> {
    return this.#reconciler.reconcile(name, async () => void this.#rejected.delete(name));
  }

  async unloadAll(): Promise<void> {
    await this.#reconciler.settled();
    await Promise.all(
      this.#reconciler.names().map((name) => this.#reconciler.reconcile(name, async () => undefined)),
    );
    await this.#reconciler.settled();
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

  /** Whether a model that ought to serve does not, for want of a version. */
  get lacksVersions(): boolean {
    return [...this.#rejected].some(
      ([name, { noVersion }]) => noVersion && this.#reconciler.serving(name).length === 0,
    );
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
    const reason = this.#rejected.get(name)?.reason;
    return [reason === undefined ? { name } : { name, state: "UNAVAILABLE", reason }];
  }

  async #scan(): Promise<Found> {
    const found = new Map<string, ModelSource[]>();
    for (const source of this.#sources) {
      for (const name of await source.list()) found.set(name, [...(found.get(name) ?? []), source]);
    }
    return found;
  }

  async #plan(name: string, found: Found, request: LoadOverride | undefined): Promise<ModelSpec | "keep"> {
    try {
      const spec = await this.#describe(name, found, request);
      this.#rejected.delete(name);
      return spec;
    } catch (thrown) {
      const error = toNesoError(thrown);
      const duplicate = (found.get(name)?.length ?? 0) > 1;
      // A name that was only ever mistyped in a call is not worth remembering.
      if (found.has(name) || !this.#started) {
        const reason = duplicate ? DUPLICATE : reasonOf(error);
        this.#rejected.set(name, { reason, noVersion: error instanceof NoVersionError });
      }
      this.#log.error(`failed to load ${quote(name)}: ${error.message}`);
      const message = `failed to load ${quote(name)}, failed to poll from model repository: ${error.message}`;
      throw new NesoError(error.code, message);
    }
  }

  async #describe(
    name: string,
    found: Found,
    request: LoadOverride | undefined,
  ): Promise<ModelSpec | "keep"> {
    const config = request?.config ? parseConfigJson(request.config) : undefined;
    if (request?.files?.size) {
      if (config === undefined) throw invalidArgument("files need a 'config' parameter beside them");
      return describeUpload(name, config, request.files, this.#log);
    }
    const [source, ...others] = found.get(name) ?? [];
    if (source === undefined) {
      throw new NesoError(
        "not_found",
        `no repository has a model of that name${didYouMean(name, found.keys())}`,
      );
    }
    if (others.length > 0) {
      throw invalidArgument(
        `${DUPLICATE}: ${[source, ...others].map(({ location }) => location).join(" and ")}`,
      );
    }
    // A folder that cannot be read has no fingerprint, and `describe` says why.
    const fingerprint = request && (await source.fingerprint(name).catch(() => undefined));
    if (fingerprint && !config && this.#reconciler.isCurrent(name, fingerprint)) return "keep";
    return { ...(await source.describe(name, config)), fingerprint };
  }
}
