// Hashing or copying a large tensor in one go would hold up the event loop, so it is spread over turns.
import type { Clock } from "../../core/clock.js";

/** About a millisecond of hashing. */
const SLICE_BYTES = 1 << 20;
const SLICES_IN_A_TURN = 4;

/** Work that yields wherever it can be put aside. */
export type Sliced<Result> = Generator<void, Result, void>;

/** Shows all the bytes to `visit` in order. It does not yield if they come to one slice or less. */
export function* visitBytes(pieces: readonly Uint8Array[], visit: (bytes: Uint8Array) => void): Sliced<void> {
  let sinceYield = 0;
  for (const piece of pieces) {
    for (let at = 0; at < piece.length; at += SLICE_BYTES) {
      const slice = piece.length > SLICE_BYTES ? piece.subarray(at, at + SLICE_BYTES) : piece;
      sinceYield += slice.length;
      if (sinceYield > SLICE_BYTES) {
        yield;
        sinceYield = slice.length;
      }
      visit(slice);
    }
  }
}

/** Runs sliced work in rounds, so that small work never waits for the whole of a large one. */
export class Slicer {
  readonly #clock: Clock;
  /** Each takes one step, and says whether there are more. */
  readonly #unfinished: (() => boolean)[] = [];
  #turnPending = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The first slice runs before this returns. Work that is no longer wanted is dropped, without `done`. */
  run<Result>(work: Sliced<Result>, done: (result: Result) => void, isWanted = () => true): void {
    const step = () => {
      if (!isWanted()) return false;
      const next = work.next();
      if (next.done) done(next.value);
      return !next.done;
    };
    if (!step()) return;
    this.#unfinished.push(step);
    this.#awaitTurn();
  }

  #awaitTurn(): void {
    if (this.#turnPending || this.#unfinished.length === 0) return;
    this.#turnPending = true;
    this.#clock.afterIo(() => {
      this.#turnPending = false;
      for (let slices = 0; slices < SLICES_IN_A_TURN; slices++) {
        const step = this.#unfinished.shift();
        if (step?.()) this.#unfinished.push(step);
      }
      this.#awaitTurn();
    });
  }
}
