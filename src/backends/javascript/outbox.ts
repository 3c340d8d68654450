import { messageOf } from "../../core/error.js";
import type { Log } from "../../core/log.js";
import type { OwnedBytes } from "../../core/owner.js";
import type { Tensor } from "../../core/tensor.js";
import { NO_PAYLOAD, Payload } from "../../workers/frames.js";
import {
  RESPONSE_COST,
  type Report,
  type WireError,
  type WireResponse,
  type WireTensor,
} from "../../workers/protocol.js";

export function costOf(outputs: readonly WireTensor[] | null): number {
  return (outputs ?? []).reduce((cost, [, , , , length]) => cost + length, RESPONSE_COST);
}

/** Everything that a worker says. The answers of one turn share a frame. */
export class Outbox {
  readonly log: Log;
  readonly #write: (frame: OwnedBytes) => void;
  #answers: [key: number, ...WireResponse][] = [];
  #payload = new Payload();

  /** `write` takes over each frame. */
  constructor(write: (frame: OwnedBytes) => void) {
    this.#write = write;
    const at = (level: keyof Log) => (message: string) => this.send(["log", level, String(message)]);
    this.log = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
  }

  send(report: Report, payload = NO_PAYLOAD): void {
    this.#write(payload.encode(report));
  }

  /** Gives the response's cost in credit. */
  respond(key: number, outputs: readonly Tensor[] | null, final: boolean): number {
    const listed = outputs && this.#payload.add(outputs);
    this.#queue([key, final, listed, "", null]);
    return costOf(listed);
  }

  fail(key: number, error: WireError): void {
    this.#queue([key, true, null, "", error]);
  }

  finish(execution: number): void {
    this.#flush(execution);
  }

  #queue(answer: [key: number, ...WireResponse]): void {
    if (this.#answers.push(answer) === 1) process.nextTick(() => this.#flush(null));
  }

  #flush(finished: number | null): void {
    const answers = this.#answers;
    const payload = this.#payload;
    if (answers.length === 0 && finished === null) return;
    this.#answers = [];
    this.#payload = new Payload();
    try {
      this.send(["answers", answers, finished, []], payload);
    } catch (tooLarge) {
      const error: WireError = ["internal", messageOf(tooLarge)];
      this.send(["answers", answers.map(([key, final]) => [key, final, null, "", error]), finished, []]);
    }
  }
}
