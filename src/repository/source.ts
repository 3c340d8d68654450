import type { ModelConfig } from "../config/types.js";
import { NesoError } from "../core/error.js";

/** The model is described well enough, but has nothing to load. */
export class NoVersionError extends NesoError {
  constructor(message: string) {
    super("invalid_argument", message);
  }
}

export interface VersionSpec {
  readonly version: number;
  readonly directory: string;
  /** The same only while this version's files and the model's config are, on every server that reads them. */
  readonly revision?: string;
}

/** A model as it ought to be served. */
export interface ModelSpec {
  readonly name: string;
  readonly directory: string;
  /** With its defaults filled in, but not yet completed by its backend. */
  readonly config: ModelConfig;
  /** What a batchable model gets when neither its config nor a flag gives a size. */
  readonly defaultMaxBatchSize: number;
  /** Those that the version policy selects. Never empty. */
  readonly versions: readonly VersionSpec[];
  /** The source's fingerprint when this was read, if anyone will ask whether it has changed. */
  readonly fingerprint?: string;
  /** Frees what was made for this spec, once none of its versions is loaded. */
  readonly dispose?: () => Promise<void>;
}

/** Where models come from. */
export interface ModelSource {
  /** For messages. */
  readonly location: string;
  /** The names of the models that are there now. */
  list(): Promise<string[]>;
  /** Throws if the model's layout or config is at fault. `config` replaces the model's own. */
  describe(name: string, config?: ModelConfig): Promise<ModelSpec>;
  /** Changes whenever the model does. */
  fingerprint(name: string): Promise<string>;
}
