// Node accepts one connection in each turn of the event loop, so a health probe on a new connection would wait
// for the whole of a crowd that came before it. Here the crowd waits, and probes are let in ahead of it.
import type { Server } from "node:net";
import { type RawSockets, rawSocketsOf } from "../../platform/raw-sockets.js";

const PROBE = /^GET \/(v2\/health\/|health\/|ping)/;
const PROBE_BYTES = "GET /v2/health/".length;

const MOST_WAITING = 4096;
/** Node drops the kernel's whole line when descriptors run out, so the lobby never takes the last of them. */
const KEPT_SPARE = 256;

// Each keeps a turn's share of the work to about a millisecond.
const ACCEPTS_IN_A_TURN = 128;
const PEEKS_IN_A_TURN = 64;
const ENTRIES_IN_A_TURN = 4;

class Lobby {
  readonly #server: Server;
  readonly #sockets: RawSockets;
  /** Oldest first. */
  readonly #waiting = new Set<number>();
  /** Those of them that have yet to say what they want. */
  readonly #unheard = new Set<number>();
  #isTurnDue = false;

  constructor(server: Server, sockets: RawSockets) {
    this.#server = server;
    this.#sockets = sockets;
  }

  /** Empties the kernel's line. */
  readonly gather = (): void => {
    if (this.#isTurnDue || !this.#server.listening) return;
    this.#acceptSome();
    this.#awaitTurn();
  };

  #acceptSome(): void {
    if (!this.#sockets.anyInLine()) return;
    const room = Math.min(MOST_WAITING - this.#waiting.size, this.#sockets.spare() - KEPT_SPARE);
    for (let left = Math.min(room, ACCEPTS_IN_A_TURN); left > 0; left--) {
      const descriptor = this.#sockets.accept();
      if (descriptor === undefined) return;
      this.#waiting.add(descriptor);
      this.#unheard.add(descriptor);
    }
  }

  #awaitTurn(): void {
    this.#isTurnDue = this.#waiting.size > 0;
    if (this.#isTurnDue) setImmediate(this.#turn);
  }

  readonly #turn = (): void => {
    if (this.#server.listening) {
      this.#acceptSome();
      this.#letProbesIn();
      for (const descriptor of firstOf(this.#waiting, ENTRIES_IN_A_TURN)) this.#letIn(descriptor);
    } else {
      // As the kernel has done with those that were still in its line.
      for (const descriptor of this.#waiting) this.#sockets.close(descriptor);
      this.#waiting.clear();
    }
    this.#awaitTurn();
  };

  #letProbesIn(): void {
    for (const descriptor of firstOf(this.#unheard, PEEKS_IN_A_TURN)) {
      const start = this.#sockets.peek(descriptor);
      this.#unheard.delete(descriptor);
      if (start === undefined) this.#unheard.add(descriptor);
      else if (PROBE.test(start)) this.#letIn(descriptor);
    }
  }

  #letIn(descriptor: number): void {
    this.#waiting.delete(descriptor);
    this.#unheard.delete(descriptor);
    this.#sockets.handOver(descriptor);
  }
}

function firstOf(descriptors: ReadonlySet<number>, most: number): number[] {
  const first: number[] = [];
  for (const descriptor of descriptors) if (first.push(descriptor) === most) break;
  return first;
}

/** For a listening server of plain HTTP. Under TLS, a probe cannot be told from the rest. */
export function letProbesPassCrowds(server: Server): void {
  const sockets = rawSocketsOf(server, PROBE_BYTES);
  if (sockets) server.on("connection", new Lobby(server, sockets).gather);
}
