export interface Entrant {
  /** It must call `leave` later, or at once. */
  enter(): void;
}

/** `max_inflight_requests`: how many requests one step has open, over all of an ensemble's runs. */
export class Gate {
  readonly #waiting = new Set<Entrant>();
  #room: number;
  #admitting = false;

  constructor(room: number) {
    this.#room = room;
  }

  /** True if the caller may go in now. Otherwise its `enter` is called in its turn. */
  tryEnter(entrant: Entrant): boolean {
    const isOpen = this.#room > 0 && this.#waiting.size === 0;
    if (isOpen) this.#room--;
    else this.#waiting.add(entrant);
    return isOpen;
  }

  /** For one that is inside, or still waiting. */
  leave(entrant: Entrant): void {
    if (this.#waiting.delete(entrant)) return;
    this.#room++;
    if (this.#admitting) return;
    this.#admitting = true;
    for (const next of this.#waiting) {
      if (this.#room === 0) break;
      this.#waiting.delete(next);
      this.#room--;
      next.enter();
    }
    this.#admitting = false;
  }
}
