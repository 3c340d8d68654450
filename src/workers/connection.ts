import type { OwnedBytes } from "../core/owner.js";

export interface ConnectionListener {
  /** Bytes from descriptor 3, which the listener may keep. */
  data(chunk: Uint8Array): void;
  /** The worker is gone, and all that it said has been delivered. `how` reads as "exited with status 1". */
  closed(how: string): void;
}

/** The server's end of a running worker: a child process, or a stand-in within this one. */
export interface Connection {
  /** Each takes over the frame, and releases it. After the worker has gone, frames are dropped. */
  sendWork(frame: OwnedBytes): void;
  sendEvent(frame: OwnedBytes): void;
  /** Ends it at once. `closed` follows in a later turn. */
  kill(): void;
}

export type Connect = (listener: ConnectionListener) => Promise<Connection>;
