import { STREAM_WINDOW } from "../../workers/protocol.js";
import { Scope } from "./scope.js";

/** A request that has not had its last response. */
export class OpenRequest extends Scope {
  readonly key: number;
  #uncredited = 0;
  #resume = () => {};

  constructor(key: number, holds: number[]) {
    super(holds);
    this.key = key;
  }

  /** Waits while the client is too far behind. It always lets the event loop turn, to hear of a cancellation. */
  spend(cost: number): Promise<void> {
    this.#uncredited += cost;
    return new Promise((resolve) => {
      if (this.#uncredited < STREAM_WINDOW || this.cancelled) setImmediate(resolve);
      else this.#resume = resolve;
    });
  }

  credit(cost: number): void {
    this.#uncredited -= cost;
    if (this.#uncredited < STREAM_WINDOW) this.#resume();
  }

  override cancel(): void {
    super.cancel();
    this.#resume();
  }
}

/** Brings the server's events to the requests that they are about. */
export class OpenRequests {
  readonly #byKey = new Map<number, OpenRequest>();
  /** Cancellations that overtook their requests. */
  readonly #cancelledEarly = new Set<number>();
  #lastKey = -1;

  open(key: number, holds: number[]): OpenRequest {
    const request = new OpenRequest(key, holds);
    this.#lastKey = key;
    this.#byKey.set(key, request);
    if (this.#cancelledEarly.delete(key)) request.cancel();
    return request;
  }

  close(request: OpenRequest): void {
    this.#byKey.delete(request.key);
    request.end();
  }

  cancel(key: number): void {
    if (key > this.#lastKey) this.#cancelledEarly.add(key);
    else this.#byKey.get(key)?.cancel();
  }

  cancelAll(): void {
    for (const request of this.#byKey.values()) request.cancel();
  }

  credit(key: number, cost: number): void {
    this.#byKey.get(key)?.credit(cost);
  }
}
