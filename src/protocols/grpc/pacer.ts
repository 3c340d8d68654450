// After any pause of an overloaded server, one turn of the event loop would take in every call that had piled up,
// and a probe needs up to three turns. So while most calls are refused, a turn reads the messages of only a few.
import type { Clock } from "../../core/clock.js";

/** About a millisecond of work. */
export const CALLS_PER_TURN = 8;
/** A turn also takes this share of those that wait, so they keep moving when other work makes turns long. */
const SHARE_PER_TURN = 1 / 16;
/** Each call that is read spends one, so pacing lasts while over half are refused. */
const CREDIT_FOR_REFUSAL = 2;
export const MOST_CREDIT = 128;
/** Beyond this the loop itself is too slow, and only long turns hold its clients back. */
export const MOST_WAITING_CALLS = 1024;
/** What a call has not read is in no budget. */
export const MOST_UNREAD_BYTES = 64 << 10;

interface Pausable {
  readonly unreadBytes: number;
  pause(): void;
  resume(): void;
}

function isLarge(call: Pausable | undefined): boolean {
  return call !== undefined && call.unreadBytes > MOST_UNREAD_BYTES;
}

export class Pacer {
  readonly #clock: Pick<Clock, "afterIo">;
  /** Oldest first. */
  readonly #waiting: Pausable[] = [];
  #credit = 0;
  #room = CALLS_PER_TURN;
  #turnWillEnd = false;

  constructor(clock: Pick<Clock, "afterIo">) {
    this.#clock = clock;
  }

  noteRefusal(): void {
    this.#credit = Math.min(this.#credit + CREDIT_FOR_REFUSAL, MOST_CREDIT);
  }

  /** Pauses a call that has just begun, if it must wait for a later turn. None overtakes an earlier one. */
  pace(call: Pausable): void {
    const waiting = this.#waiting;
    if (this.#credit === 0 && waiting.length === 0) return;
    this.#awaitTurnEnd();
    if (this.#room > 0 && waiting.length === 0) {
      this.#room--;
      this.#credit--;
      return;
    }
    // One turn can read megabytes from each of hundreds of connections.
    if (isLarge(waiting.at(-1))) this.#resume(waiting.length);
    else if (waiting.length === MOST_WAITING_CALLS) this.#resume(1);
    call.pause();
    waiting.push(call);
  }

  #resume(count: number): void {
    const calls = this.#waiting.splice(0, count);
    this.#credit = Math.max(0, this.#credit - calls.length);
    for (const call of calls) call.resume();
  }

  #awaitTurnEnd(): void {
    if (this.#turnWillEnd) return;
    this.#turnWillEnd = true;
    this.#clock.afterIo(this.#endTurn);
  }

  readonly #endTurn = (): void => {
    const waiting = this.#waiting;
    const usual = this.#room + Math.floor(waiting.length * SHARE_PER_TURN);
    this.#resume(this.#credit === 0 ? waiting.length : Math.max(usual, waiting.findLastIndex(isLarge) + 1));
    this.#room = CALLS_PER_TURN;
    this.#turnWillEnd = false;
    if (waiting.length > 0) this.#awaitTurnEnd();
  };
}
