// After any pause of an overloaded server, one turn of the event loop would take in every call that had piled up,
// and a probe needs up to three turns. So while calls are being refused, a turn reads the messages of only a few.
import type { Clock } from "../../core/clock.js";

/** About a millisecond of work. */
export const CALLS_PER_TURN = 8;
/** A turn also takes this share of those that wait, so they keep moving when other work makes turns long. */
const SHARE_PER_TURN = 1 / 16;
/** An overload counts as over after this many calls with no refusal. */
export const CALLS_AFTER_REFUSAL = 64;
/** Beyond this the loop itself is too slow, and only long turns hold its clients back. */
export const MOST_WAITING_CALLS = 1024;

interface Pausable {
  pause(): void;
  resume(): void;
}

export class Pacer {
  readonly #clock: Pick<Clock, "afterIo">;
  /** Oldest first. */
  readonly #waiting: Pausable[] = [];
  #callsToPace = 0;
  #room = CALLS_PER_TURN;
  #turnWillEnd = false;

  constructor(clock: Pick<Clock, "afterIo">) {
    this.#clock = clock;
  }

  noteRefusal(): void {
    this.#callsToPace = CALLS_AFTER_REFUSAL;
  }

  /** Pauses a call that has just begun, if it must wait for a later turn. None overtakes an earlier one. */
  pace(call: Pausable): void {
    if (this.#callsToPace > 0) this.#callsToPace--;
    else if (this.#waiting.length === 0) return;
    this.#awaitTurnEnd();
    if (this.#room > 0 && this.#waiting.length === 0) {
      this.#room--;
      return;
    }
    call.pause();
    if (this.#waiting.push(call) > MOST_WAITING_CALLS) this.#waiting.shift()!.resume();
  }

  #awaitTurnEnd(): void {
    if (this.#turnWillEnd) return;
    this.#turnWillEnd = true;
    this.#clock.afterIo(this.#endTurn);
  }

  readonly #endTurn = (): void => {
    const count = this.#room + Math.floor(this.#waiting.length * SHARE_PER_TURN);
    for (const call of this.#waiting.splice(0, count)) call.resume();
    this.#room = CALLS_PER_TURN;
    this.#turnWillEnd = false;
    if (this.#waiting.length > 0) this.#awaitTurnEnd();
  };
}
