/** Lets a fixed number of asynchronous jobs run at once, in the order that they asked. */
export class Semaphore {
  #free: number;
  readonly #waiting: (() => void)[] = [];

  constructor(permits: number) {
    this.#free = permits;
  }

  async run<T>(job: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      return await job();
    } finally {
      this.#release();
    }
  }

  /** Lets one more job run while a running one waits for `others`, which may themselves need a permit. */
  async lend<T>(others: Promise<T>): Promise<T> {
    this.#release();
    try {
      return await others;
    } finally {
      this.#free--;
    }
  }

  #release(): void {
    const next = this.#free < 0 ? undefined : this.#waiting.shift();
    if (next) next();
    else this.#free++;
  }
}
