// Connections as bare descriptors, which cost far less than Node's sockets. Only Linux has these.
import { statSync } from "node:fs";
import type { Server } from "node:net";
import { libcFunction } from "./native.js";

const SOCK_NONBLOCK_CLOEXEC = 0o4000 | 0o2000000;
const MSG_PEEK = 2;
const POLLIN = 1;
const NODE_CLIENT_SOCKET = 0;
/** Before Linux 6.2 nothing tells cheaply how many descriptors are open, so this many are taken to be. */
const PRESUMED_OPEN = 65_536;

// What Node's cluster module uses to hand a server a connection that was accepted elsewhere.
interface ClientHandle {
  open(descriptor: number): number;
}
interface ServerHandle {
  readonly fd: number;
  readonly constructor: new (kind: number) => ClientHandle;
  onconnection(error: number, client: ClientHandle): void;
}

export interface RawSockets {
  /** How many more descriptors the process may open. */
  spare(): number;
  /** Whether the kernel's line has anyone in it. This is far cheaper than an `accept` that finds no one. */
  anyInLine(): boolean;
  accept(): number | undefined;
  /** What has arrived so far, left unread. Undefined while nothing has. */
  peek(descriptor: number): string | undefined;
  /** The server takes it as if it had accepted it itself. */
  handOver(descriptor: number): void;
  close(descriptor: number): void;
}

function countOpen(): number {
  try {
    return statSync("/proc/self/fd").size || PRESUMED_OPEN;
  } catch {
    return PRESUMED_OPEN;
  }
}

/** For a server that is listening, and only until it closes. `peekBytes` is the most that `peek` shows. */
export function rawSocketsOf(server: Server, peekBytes: number): RawSockets | undefined {
  const handle = Reflect.get(server, "_handle") as ServerHandle | undefined;
  if (process.platform !== "linux" || !handle?.onconnection || !(handle.fd >= 0)) return undefined;
  const bind = (prototype: string) => libcFunction<(...args: unknown[]) => number>(prototype)!;
  const limit = bind("int getdtablesize()");
  const poll = bind("int poll(void *, uintptr_t, int)");
  const accept = bind("int accept4(int, void *, void *, int)");
  const receive = bind("intptr_t recv(int, void *, size_t, int)");
  // In a worker thread, Node's own would warn of a descriptor that it did not open.
  const close = bind("int close(int)");
  const watched = Int32Array.of(handle.fd, POLLIN);
  const seen = Buffer.alloc(peekBytes);
  return {
    spare: () => limit() - countOpen(),
    anyInLine: () => poll(watched, 1, 0) > 0,
    accept() {
      const descriptor = accept(handle.fd, null, null, SOCK_NONBLOCK_CLOEXEC);
      return descriptor < 0 ? undefined : descriptor;
    },
    peek(descriptor) {
      const length = receive(descriptor, seen, peekBytes, MSG_PEEK);
      return length < 0 ? undefined : seen.toString("latin1", 0, length);
    },
    handOver(descriptor) {
      const client = new handle.constructor(NODE_CLIENT_SOCKET);
      if (client.open(descriptor) === 0) handle.onconnection(0, client);
      else close(descriptor);
    },
    close,
  };
}
