import type { Tensor } from "../core/tensor.js";

/** Handing a run to a thread and hearing back takes about this long. */
const THREAD_HOP_MS = 0.075;
const MOST_REMEMBERED = 256;

/** What has been learned about runs of one set of input shapes and outputs. */
export class RunCost<Prepared> {
  /** Whatever the backend keeps in order to run this on the event loop. */
  prepared: Prepared | undefined = undefined;
  #ms = Infinity;

  /** False until it has been measured. */
  get isCheap(): boolean {
    return this.#ms < THREAD_HOP_MS;
  }

  record(elapsedMs: number): void {
    // Noise only ever adds time, so a quick run is believed at once and a slow one by degrees.
    this.#ms = elapsedMs < this.#ms ? elapsedMs : this.#ms + (elapsedMs - this.#ms) / 8;
  }
}

function sameShapes(a: readonly Tensor[], b: readonly Pick<Tensor, "name" | "shape">[]): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) {
    const { name, shape } = a[i]!;
    if (name !== b[i]!.name || shape.length !== b[i]!.shape.length) return false;
    for (let axis = 0; axis < shape.length; axis++) if (shape[axis] !== b[i]!.shape[axis]) return false;
  }
  return true;
}

/** Learns which runs are cheaper than the hop to a thread. Only for models whose shapes fix their cost. */
export class InlinePolicy<Prepared extends { release(): void }> {
  readonly #costs = new Map<string, RunCost<Prepared>>();
  #last:
    | { inputs: Pick<Tensor, "name" | "shape">[]; outputNames: readonly string[]; cost: RunCost<Prepared> }
    | undefined = undefined;

  costOf(inputs: readonly Tensor[], outputNames: readonly string[]): RunCost<Prepared> {
    const last = this.#last;
    if (last?.outputNames === outputNames && sameShapes(inputs, last.inputs)) return last.cost;

    const shapes = inputs.map(({ name, shape }) => ({ name, shape }));
    const key = JSON.stringify([shapes, outputNames]);
    let cost = this.#costs.get(key);
    if (cost === undefined) {
      if (this.#costs.size >= MOST_REMEMBERED) this.clear();
      cost = new RunCost();
      this.#costs.set(key, cost);
    }
    this.#last = { inputs: shapes, outputNames, cost };
    return cost;
  }

  /** False once it has been forgotten, after which nothing would release what it holds. */
  remembers(cost: RunCost<Prepared>): boolean {
    return [...this.#costs.values()].includes(cost);
  }

  clear(): void {
    for (const cost of this.#costs.values()) cost.prepared?.release();
    this.#costs.clear();
    this.#last = undefined;
  }
}
