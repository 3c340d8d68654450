// The sequences that pass through an ensemble. Their state is in the models of its steps.
import type { ParameterValue } from "../core/request.js";
import type { LiveSequences } from "../scheduling/scheduler.js";

const FEWEST_TO_PRUNE = 64;

interface Part {
  readonly sequences: LiveSequences | undefined;
  readonly parts: () => readonly Part[];
}

function statefulBelow({ parts }: Part): LiveSequences[] {
  try {
    return parts().flatMap((part) => part.sequences ?? statefulBelow(part));
  } catch {
    // The model of a step is not being served, so no sequence can go on this way.
    return [];
  }
}

export class PassingSequences {
  readonly #ensemble: Part;
  readonly #ids = new Set<ParameterValue>();
  #pruneAt = FEWEST_TO_PRUNE;

  constructor(ensemble: Part) {
    this.#ensemble = ensemble;
  }

  /** For a request that has ended, by when its sequence is known to the steps. */
  add(id: ParameterValue): void {
    if (this.#ids.add(id).size >= this.#pruneAt) this.#prune();
  }

  anyIsLive(): boolean {
    this.#prune();
    return this.#ids.size > 0;
  }

  #prune(): void {
    const stateful = statefulBelow(this.#ensemble);
    for (const id of this.#ids) if (!stateful.some((live) => live.has(id))) this.#ids.delete(id);
    this.#pruneAt = Math.max(FEWEST_TO_PRUNE, 2 * this.#ids.size);
  }
}
