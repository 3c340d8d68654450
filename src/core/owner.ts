/**
 * Counts who can still see memory that will be reused or freed. Its creator holds the first count.
 * A tensor passed to a function is borrowed for that call: whoever keeps it longer retains its owner.
 */
export class Owner {
  #holders = 1;
  readonly #free: () => void;

  constructor(free: () => void) {
    this.#free = free;
  }

  retain(): void {
    if (this.#holders === 0) throw new Error("a buffer was retained after its release");
    this.#holders++;
  }

  release(): void {
    if (this.#holders === 0) throw new Error("a buffer was released twice");
    if (--this.#holders === 0) this.#free();
  }
}

/** Bytes, and their owner unless the garbage collector looks after them. */
export interface OwnedBytes {
  readonly bytes: Uint8Array;
  readonly owner: Owner | undefined;
}

export function retainAll(items: readonly OwnedBytes[]): void {
  for (let i = 0; i < items.length; i++) items[i]!.owner?.retain();
}

export function releaseAll(items: readonly OwnedBytes[]): void {
  for (let i = 0; i < items.length; i++) items[i]!.owner?.release();
}
