import type { Socket } from "node:net";

/** What the requests on one socket share. Several are open at once when a client pipelines. */
export class Connection {
  /** How many have arrived. */
  requests = 0;
  /** Called when the socket closes. Node itself tells only the request whose turn it is to be answered. */
  readonly hangUpCallbacks = new Set<() => void>();

  constructor(socket: Socket) {
    socket.once("close", () => {
      for (const callback of this.hangUpCallbacks) callback();
    });
  }
}
