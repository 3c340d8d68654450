// Keeps each ensemble in step with its parts: it goes when one does, and is built again when one comes or changes.
import { messageOf } from "../core/error.js";
import type { Log } from "../core/log.js";
import { nameOf } from "./catalog.js";
import { LoadFailure, type Reconciler } from "./reconciler.js";
import type { Servable } from "./serving-table.js";
import type { ModelSpec } from "./source.js";

export interface EnsembleSurroundings {
  /** The id that a step's model name stands for, seen from an ensemble. */
  readonly locate: (ensemble: string, name: string) => string;
  /** Hears of one whose load had failed, and that has now come up with its parts. */
  readonly recovered: (id: string) => void;
  readonly log: Log;
}

/** An ensemble that ought to serve, whether or not it can now. */
interface Wanted {
  /** It outlives the ensemble's copies, so its `dispose` is called here. */
  readonly spec: ModelSpec;
  /** Stands for the copies of its parts that it was last built on. */
  builtOn: string;
  neverLoaded: boolean;
}

export function partNames({ config }: ModelSpec): string[] {
  return [...new Set(config.ensemble_scheduling?.step.map((step) => step.model_name))];
}

export class Ensembles<Model extends Servable> {
  readonly #reconciler: Reconciler<Model>;
  readonly #locate: EnsembleSurroundings["locate"];
  readonly #recovered: EnsembleSurroundings["recovered"];
  readonly #log: Log;
  readonly #wanted = new Map<string, Wanted>();
  /** Those whose parts are being loaded for them. */
  readonly #preparing = new Map<string, ModelSpec>();

  constructor(reconciler: Reconciler<Model>, { locate, recovered, log }: EnsembleSurroundings) {
    this.#reconciler = reconciler;
    this.#locate = locate;
    this.#recovered = recovered;
    this.#log = log;
  }

  partsOf(id: string, spec = this.#wanted.get(id)?.spec): string[] {
    return spec ? partNames(spec).map((name) => this.#locate(id, name)) : [];
  }

  /** The ensembles that have a step with this model, or are about to. */
  usersOf(part: string): string[] {
    const all = [...this.#preparing, ...[...this.#wanted].map(([id, { spec }]) => [id, spec] as const)];
    return all.filter(([id, spec]) => this.partsOf(id, spec).includes(part)).map(([id]) => id);
  }

  /** Those whose present copy has a step with this model. Unlike the others, they never form a circle. */
  servingUsersOf(part: string): string[] {
    return this.usersOf(part).filter(
      (id) => this.#reconciler.isServing(id) && this.partsOf(id).includes(part),
    );
  }

  /** The ensembles from `id` round to itself again, if it were to have a step with `part`. */
  cycle(id: string, part: string, seen = new Set<string>()): string[] | undefined {
    if (part === id) return [id, id];
    if (seen.has(part) || !this.#reconciler.isServing(part)) return undefined;
    seen.add(part);
    for (const inner of this.partsOf(part)) {
      const rest = this.cycle(id, inner, seen);
      if (rest) return [id, part, ...rest.slice(1)];
    }
    return undefined;
  }

  /** In the ensemble's turn. One that fails with no older copy serving is tried again when a part changes. */
  async load(id: string, spec: ModelSpec, loadParts: () => Promise<void>): Promise<void> {
    const wanted = { spec, builtOn: "", neverLoaded: true };
    this.#preparing.set(id, spec);
    try {
      await loadParts().catch(async (error: unknown) => {
        await this.#dispose(spec);
        throw error;
      });
      const failure = await this.#build(id, wanted).catch((error: unknown) => error);
      if (failure && this.#reconciler.isServing(id)) await this.#dispose(spec);
      else {
        await this.forget(id);
        this.#wanted.set(id, wanted);
      }
      if (failure) throw failure;
    } finally {
      this.#preparing.delete(id);
    }
  }

  async forget(id: string): Promise<void> {
    const spec = this.#wanted.get(id)?.spec;
    this.#wanted.delete(id);
    if (spec) await this.#dispose(spec);
  }

  /** After a change to a model, and outside its turn. Never rejects. */
  async follow(changed: string): Promise<void> {
    const name = nameOf(changed);
    // An ensemble is itself behind if a part changed while it was being built.
    const affected = [...this.#wanted].filter(
      ([id, { spec }]) => (id === changed || partNames(spec).includes(name)) && this.#isBehind(id),
    );
    await Promise.all(
      affected.map(async ([id]) => {
        await this.#reconciler.inTurn(id, () => this.#catchUp(id));
        await this.follow(id);
      }),
    );
  }

  async #catchUp(id: string): Promise<void> {
    if (!this.#isBehind(id)) return;
    const wanted = this.#wanted.get(id)!;
    const wasServing = this.#reconciler.isServing(id);
    const lost = this.partsOf(id).find((part) => !this.#reconciler.isServing(part));
    if (lost !== undefined) {
      wanted.builtOn = this.#stampOf(id, wanted.spec);
      if (!wasServing) return;
      this.#log.warn(`unloading the ensemble '${nameOf(id)}' until its model '${nameOf(lost)}' is back`);
      return this.#reconciler.withdraw(id);
    }
    await this.#build(id, wanted).catch((error: unknown) => {
      // The old copy no longer fits its parts either.
      if (wasServing)
        this.#reconciler.withdraw(id, error instanceof LoadFailure ? error.reason : messageOf(error));
    });
  }

  async #build(id: string, wanted: Wanted): Promise<void> {
    const { spec } = wanted;
    wanted.builtOn = this.#stampOf(id, spec);
    const parts = new Map(partNames(spec).map((name) => [name, this.#locate(id, name)]));
    await this.#reconciler.apply(id, { ...spec, parts, dispose: undefined });
    if (wanted.neverLoaded) this.#recovered(id);
    wanted.neverLoaded = false;
  }

  #isBehind(id: string): boolean {
    const wanted = this.#wanted.get(id);
    return wanted !== undefined && wanted.builtOn !== this.#stampOf(id, wanted.spec);
  }

  #stampOf(id: string, spec: ModelSpec): string {
    return JSON.stringify(this.partsOf(id, spec).map((part) => [part, this.#reconciler.generationOf(part)]));
  }

  async #dispose({ name, dispose }: ModelSpec): Promise<void> {
    await dispose?.().catch((error: unknown) => {
      this.#log.warn(`while cleaning up after '${name}': ${messageOf(error)}`);
    });
  }
}
