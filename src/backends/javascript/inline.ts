// Runs the worker's runtime inside the server's process, behind a connection that behaves as sockets do.
import type { OwnedBytes } from "../../core/owner.js";
import type { Connect } from "../../workers/connection.js";
import { FrameDecoder } from "../../workers/frames.js";
import type { Event, Work } from "../../workers/protocol.js";

export const connectInline: Connect = async (listener) => {
  const { Runtime } = await import("./runtime.js");
  let ended = false;
  const end = (how: string) => {
    if (!ended) setImmediate(() => listener.closed(how));
    ended = true;
  };
  const runtime = new Runtime({
    writtenFields: [],
    // The listener may keep the bytes, so they are left to the garbage collector.
    write: ({ bytes }) => ended || setImmediate(() => listener.data(bytes)),
    exit: () => end("ended"),
  });
  const decoder = new FrameDecoder<Work | Event>((message, payload) => runtime.receive(message, payload));
  const send = (frame: OwnedBytes) => {
    const dropped = ended;
    setImmediate(() => {
      if (!dropped) decoder.push(frame.bytes);
      frame.owner?.release();
    });
  };
  return {
    sendWork: send,
    sendEvent: send,
    kill() {
      end("was abandoned, since inline code cannot be stopped");
      setImmediate(() => runtime.abandon());
    },
  };
};
