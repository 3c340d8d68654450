// What is being served now, and the state of every version that was ever asked for.
import type { ModelConfig } from "../config/types.js";
import { type ErrorCode, NesoError, quote } from "../core/error.js";
import { LATEST_VERSION } from "../core/request.js";
import { didYouMean } from "../core/suggest.js";
import type { ModelSpec } from "./source.js";

export interface Servable {
  readonly version: number;
  /** For a stateful model that has been replaced: resolves when its last sequence has ended. */
  readonly sequencesEnded?: (() => Promise<void>) | undefined;
  /** Takes on the instance groups and version policy of `config`. If this rejects, nothing has changed. */
  reconfigure(config: ModelConfig): Promise<void>;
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

export function isFailure({ state, reason }: { state?: VersionState; reason?: string }): boolean {
  return state === "UNAVAILABLE" && reason !== UNLOADED;
}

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

export class Entry<Model> {
  readonly name: string;
  /** What takes requests, in rising order of version. It is replaced whole. */
  serving: readonly Model[] = [];
  spec: ModelSpec | undefined = undefined;
  /** Counts the changes to `serving`. */
  generation = 0;
  /** Copies that are on their way out, oldest first. */
  readonly leaving = new Set<Model>();
  /** Those of them that still take the requests of their sequences, each with the way to stop that. */
  readonly lingering = new Map<Model, () => void>();
  readonly statuses = new Map<number, VersionStatus>();

  constructor(name: string) {
    this.name = name;
  }

  setStatus(version: number, state: VersionState, reason = ""): void {
    this.statuses.set(version, { version, state, reason });
  }

  /** A version that once failed, and is no longer wanted, must not keep the server unready. */
  forgetFailures(): void {
    for (const { version, state } of this.statuses.values()) {
      if (state === "UNAVAILABLE") this.setStatus(version, state, UNLOADED);
    }
  }
}

export function isVersion({ version }: { readonly version: number }, wanted: number): boolean {
  return wanted === LATEST_VERSION || wanted === version;
}

/** Models go by their ids here. */
export class ServingTable<Model extends Servable> {
  protected readonly entries = new Map<string, Entry<Model>>();

  /** The version that a request goes to. */
  find(id: string, version: number): Model | undefined {
    const serving = this.entries.get(id)?.serving;
    if (serving === undefined) return undefined;
    for (let at = serving.length - 1; at >= 0; at--) if (isVersion(serving[at]!, version)) return serving[at];
    return undefined;
  }

  /** As `find`, but throws the reason why there is none. */
  resolve(id: string, version: number): Model {
    const model = this.find(id, version);
    if (model) return model;

    const entry = this.entries.get(id);
    const unknown = `Request for unknown model: ${quote(entry?.name ?? id)}`;
    if (!entry) {
      const names = this.ids().map((known) => this.entries.get(known)!.name);
      throw new NesoError("not_found", `${unknown} is not found${didYouMean(id, names)}`);
    }
    if (version === LATEST_VERSION) throw new NesoError("not_found", `${unknown} has no available versions`);
    throw entry.statuses.has(version)
      ? new NesoError("unavailable", `${unknown} version ${version} is not at ready state`)
      : new NesoError("not_found", `${unknown} version ${version} is not found`);
  }

  /** Every model that was ever asked for. */
  ids(): string[] {
    return [...this.entries.keys()].sort();
  }

  has(id: string): boolean {
    return this.entries.has(id);
  }

  serving(id: string): readonly Model[] {
    return this.entries.get(id)?.serving ?? [];
  }

  isServing(id: string): boolean {
    return (this.entries.get(id)?.serving.length ?? 0) > 0;
  }

  /** Newest first. */
  leaving(id: string): Model[] {
    return [...(this.entries.get(id)?.leaving ?? [])].reverse();
  }

  /** The replaced copies whose sequences go on, newest first, if there are any. */
  lingering(id: string): Model[] | undefined {
    const lingering = this.entries.get(id)?.lingering;
    return lingering?.size ? [...lingering.keys()].reverse() : undefined;
  }

  specOf(id: string): ModelSpec | undefined {
    return this.entries.get(id)?.spec;
  }

  generationOf(id: string): number {
    return this.entries.get(id)?.generation ?? 0;
  }

  statuses(id: string): VersionStatus[] {
    return [...(this.entries.get(id)?.statuses.values() ?? [])].sort((a, b) => a.version - b.version);
  }
}
