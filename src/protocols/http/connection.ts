import type { Socket } from "node:net";

/** What the requests on one socket share. Several are open at once when a client pipelines. */
export class Connection {
  /** How many have arrived. */
  requests = 0;
  /** How many of those have their whole reply, sent or not. */
  answered = 0;
  readonly #socket: Socket;
  #progress = -1;
  #progressAt = 0;
  /** Only a client that pipelines has more than the first. */
  #first: (() => void) | undefined = undefined;
  #others: Set<() => void> | undefined = undefined;

  constructor(socket: Socket) {
    this.#socket = socket;
    socket.on("close", () => {
      this.#first?.();
      for (const callback of this.#others ?? []) callback();
    });
  }

  /** Calls back when the socket closes. Node itself tells only the request whose turn it is to be answered. */
  watch(callback: () => void): void {
    if (this.#first === undefined) this.#first = callback;
    else this.#others = (this.#others ?? new Set()).add(callback);
  }

  /**
   * Closes it if it has been idle, or its client has not read, for too long. This is called now and then, so that
   * no request needs a timer. Node itself times the arrival of requests.
   */
  sweep(now: number, idleMs: number, transferMs: number): void {
    const socket = this.#socket;
    const unsent = socket.writableLength;
    // A client that sends and never reads makes no progress.
    const progress = socket.bytesWritten - unsent + (unsent > 0 ? 0 : socket.bytesRead);
    const isWorking = unsent === 0 && this.answered < this.requests;
    if (isWorking || progress !== this.#progress) this.#progressAt = now;
    this.#progress = progress;
    if (now - this.#progressAt >= (unsent > 0 ? transferMs : idleMs)) socket.destroy();
  }

  unwatch(callback: () => void): void {
    if (this.#first === callback) this.#first = undefined;
    else this.#others?.delete(callback);
  }
}
