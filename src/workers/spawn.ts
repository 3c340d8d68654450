import type { Socket } from "node:net";
import type { OwnedBytes } from "../core/owner.js";
import type { Connect } from "./connection.js";
import { type Command, describeExit, launch } from "./launcher.js";

/** How long a worker's exit and the closing of its socket may lie apart, before one forces the other. */
const CLOSING_GRACE_MS = 1000;

function send(socket: Socket, { bytes, owner }: OwnedBytes): void {
  if (!socket.writable) owner?.release();
  else if (owner) socket.write(bytes, () => owner.release());
  else socket.write(bytes);
}

/** Workers that are child processes. */
export function spawnWorker(command: Command): Connect {
  return async (listener) => {
    const child = await launch(command, 2);
    const [work, events] = child.sockets as [Socket, Socket];
    work.on("data", (chunk: Buffer) => listener.data(chunk));
    const silent = new Promise((resolve) => (work.closed ? resolve(undefined) : work.once("close", resolve)));

    void Promise.race([silent, child.exited]).then(async () => {
      const timer = setTimeout(() => {
        child.kill();
        work.destroy();
      }, CLOSING_GRACE_MS);
      const [exit] = await Promise.all([child.exited, silent]);
      clearTimeout(timer);
      events.destroy();
      listener.closed(describeExit(exit));
    });
    return {
      sendWork: (frame) => send(work, frame),
      sendEvent: (frame) => send(events, frame),
      kill: () => child.kill(),
    };
  };
}
