import { type Random, seededRandom } from "../../src/bench/random.js";

export class Choices {
  readonly #random: Random;

  constructor(seed: number) {
    this.#random = seededRandom(seed);
  }

  below(bound: number): number {
    return Math.floor(this.#random() * bound);
  }

  oneIn(count: number): boolean {
    return this.below(count) === 0;
  }

  among<T>(items: readonly T[]): T {
    return items[this.below(items.length)]!;
  }

  /** Choices for another actor, which do not depend on how the actors' turns interleave. */
  fork(): Choices {
    return new Choices(this.below(2 ** 31));
  }
}
