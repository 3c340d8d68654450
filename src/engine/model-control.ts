import { invalidArgument, NesoError, quote } from "../core/error.js";
import type { LoadOverride } from "../core/host.js";
import type { Reconciler } from "../repository/reconciler.js";
import type { Repository } from "../repository/repository.js";
import type { ServedModel } from "./served-model.js";

export type ControlMode = "none" | "explicit";

/** A model that asks for a load or an unload. While it is itself still loading, others may wait on it. */
export interface Asker {
  readonly name: string;
  isLoading: boolean;
}

function checkName(name: string): void {
  if (name.trim() === "") throw invalidArgument("Model name cannot be empty");
  if (/[/\\\0]/.test(name) || name === "." || name === "..") {
    throw invalidArgument(`model name must not contain path traversal characters: ${quote(name)}`);
  }
}

/** Loading and unloading on request. */
export class ModelControl {
  readonly #repository: Repository<ServedModel>;
  readonly #reconciler: Reconciler<ServedModel>;
  readonly #mode: ControlMode;
  /** For each model that is loading, the model whose turn it is waiting for. */
  readonly #waitsFor = new Map<Asker, string>();
  #stopped = false;

  constructor(repository: Repository<ServedModel>, reconciler: Reconciler<ServedModel>, mode: ControlMode) {
    this.#reconciler = reconciler;
    this.#repository = repository;
    this.#mode = mode;
  }

  stop(): void {
    this.#stopped = true;
  }

  /** Resolves once the model serves. */
  load(name: string, override: LoadOverride, asker?: Asker): Promise<void> {
    return this.#change(name, asker, () => this.#repository.load(name, override));
  }

  /** Resolves once the model refuses new requests, which is before it has answered those that it holds. */
  unload(name: string, asker?: Asker): Promise<void> {
    return this.#change(name, asker, () => this.#repository.unload(name));
  }

  async #change(name: string, asker: Asker | undefined, change: () => Promise<void>): Promise<void> {
    if (this.#mode !== "explicit") {
      throw new NesoError(
        "unavailable",
        "explicit model load / unload is not allowed if polling is enabled or the control mode is 'none': " +
          "start the server with --model-control-mode=explicit",
      );
    }
    if (this.#stopped) throw new NesoError("unavailable", "Server is stopping");
    checkName(name);
    if (!asker?.isLoading) return change();

    if (this.#leadsTo(name, asker.name)) {
      throw invalidArgument(
        `model '${asker.name}' cannot load or unload '${name}', which is waiting for it to load`,
      );
    }
    // Each instance of the model may be asking, so each wait has a key of its own.
    const wait = { ...asker };
    this.#waitsFor.set(wait, name);
    await this.#reconciler.awaitFromLoad(change()).finally(() => this.#waitsFor.delete(wait));
  }

  #leadsTo(from: string, to: string): boolean {
    return (
      from === to || [...this.#waitsFor].some(([{ name }, next]) => name === from && this.#leadsTo(next, to))
    );
  }
}
