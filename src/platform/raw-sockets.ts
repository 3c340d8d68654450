// Connections as bare descriptors, which cost far less than Node's sockets. Only Linux has these.
import type { Server } from "node:net";
import { libcFunction } from "./native.js";

const SOCK_NONBLOCK_CLOEXEC = 0o4000 | 0o2000000;
const MSG_PEEK = 2;
const POLLIN = 1;
const NODE_CLIENT_SOCKET = 0;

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
  /** How many descriptors the process may have. */
  limit(): number;
  /** The next connection in the kernel's line, if there is one. */
  accept(): number | undefined;
  /** What has arrived so far, left unread. Undefined while it is open and silent. */
  peek(descriptor: number): string | undefined;
  /** The server takes it as if it had accepted it itself. False if it is still the caller's to close. */
  handOver(descriptor: number): boolean;
}

/** For a server that is listening, and only until it closes. `peekBytes` is the most that `peek` shows. */
export function rawSocketsOf(server: Server, peekBytes: number): RawSockets | undefined {
  const handle = Reflect.get(server, "_handle") as ServerHandle | undefined;
  if (process.platform !== "linux" || !handle?.onconnection || !(handle.fd >= 0)) return undefined;
  const accept = libcFunction<(listener: number, name: null, size: null, flags: number) => number>(
    "int accept4(int, void *, void *, int)",
  )!;
  const receive = libcFunction<(descriptor: number, into: Buffer, size: number, flags: number) => number>(
    "intptr_t recv(int, void *, size_t, int)",
  )!;
  const poll = libcFunction<(watched: Int32Array, count: number, timeoutMs: number) => number>(
    "int poll(void *, uintptr_t, int)",
  )!;
  const watched = Int32Array.of(handle.fd, POLLIN);
  const seen = Buffer.alloc(peekBytes);
  return {
    limit: libcFunction<() => number>("int getdtablesize()")!,
    accept() {
      // The kernel makes a whole socket before it finds that there is none to accept.
      if (poll(watched, 1, 0) <= 0) return undefined;
      const descriptor = accept(handle.fd, null, null, SOCK_NONBLOCK_CLOEXEC);
      return descriptor < 0 ? undefined : descriptor;
    },
    peek(descriptor) {
      const length = receive(descriptor, seen, peekBytes, MSG_PEEK);
      return length < 0 ? undefined : seen.toString("latin1", 0, length);
    },
    handOver(descriptor) {
      const client = new handle.constructor(NODE_CLIENT_SOCKET);
      if (client.open(descriptor) !== 0) return false;
      handle.onconnection(0, client);
      return true;
    },
  };
}
