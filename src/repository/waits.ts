/** Which loading models wait for which others, so that a wait that could never end is refused instead. */
export class Waits {
  readonly #waits = new Set<{ readonly from: string; readonly to: string }>();

  /** The models from `from` round to itself again, if it were to wait for `to`. */
  cycle(from: string, to: string): string[] | undefined {
    const seen = new Set<string>();
    const pathBack = (at: string): string[] | undefined => {
      if (at === from) return [at];
      if (seen.has(at)) return undefined;
      seen.add(at);
      for (const wait of this.#waits) {
        const rest = wait.from === at ? pathBack(wait.to) : undefined;
        if (rest) return [at, ...rest];
      }
      return undefined;
    };
    const path = pathBack(to);
    return path && [from, ...path];
  }

  during<T>(from: string, to: string, other: Promise<T>): Promise<T> {
    const wait = { from, to };
    this.#waits.add(wait);
    return other.finally(() => this.#waits.delete(wait));
  }
}
