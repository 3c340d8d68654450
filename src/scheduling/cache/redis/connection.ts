import { connect, type Socket } from "node:net";
import { ByteBudget } from "../../../core/byte-budget.js";
import type { Alarm, Clock } from "../../../core/clock.js";
import { Queue } from "../../queue.js";
import { encodeCommand, type Reply, ReplyReader } from "./resp.js";

export const LARGEST_VALUE = 64 << 20;
/** Of commands that have not been answered. There is room for lookups beside the largest value. */
const MOST_PENDING_BYTES = LARGEST_VALUE + (16 << 20);
const COMMAND_OVERHEAD_BYTES = 512;
/** A command gets extra time for the bytes that travel ahead of its reply, as if they moved this fast. */
const BYTES_PER_MS = 50_000;

/** Without a reply if the command could not be sent, or the connection ended first. */
export type Replied = (reply: Reply | undefined) => void;

interface Pending {
  readonly replied: Replied;
  readonly cost: number;
  readonly timeoutMs: number;
  readonly dueAt: number;
  readonly bytesReadBefore: number;
  previous: Pending | undefined;
  next: Pending | undefined;
}

/** One pipelined connection. It ends for good at its first fault, and a late reply is a fault. */
export class Connection {
  readonly #socket: Socket;
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #ended: (why: string, wasIdle: boolean) => void;
  readonly #pending = new Queue<Pending>();
  readonly #budget = new ByteBudget(MOST_PENDING_BYTES);
  #watchingUntil = Infinity;
  #isOpen = true;

  constructor(host: string, port: number, clock: Clock, ended: (why: string, wasIdle: boolean) => void) {
    this.#clock = clock;
    this.#ended = ended;
    // If it was this process that stood still, the reply is in the socket, and is read first.
    this.#alarm = clock.createAlarm(() => clock.afterIo(() => this.#checkLateness()));
    const reader = new ReplyReader(LARGEST_VALUE, (reply) => this.#heard(reply));
    this.#socket = connect({ host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 })
      .on("data", (chunk: Buffer) => reader.push(chunk) || this.end("what answers there is not Redis"))
      .on("error", (error: NodeJS.ErrnoException) => this.end(error.code ?? error.message))
      .on("close", () => this.end("it closed the connection"))
      .unref();
  }

  send(words: readonly string[], value: Buffer | undefined, timeoutMs: number, replied: Replied): void {
    const cost = (value?.length ?? 0) + COMMAND_OVERHEAD_BYTES;
    if (!this.#isOpen || !this.#budget.take(cost)) {
      replied(undefined);
      return;
    }
    const socket = this.#socket;
    const dueAt = this.#clock.now() + timeoutMs + this.#budget.used / BYTES_PER_MS;
    const bytesReadBefore = socket.bytesRead;
    this.#pending.push({
      replied,
      cost,
      timeoutMs,
      dueAt,
      bytesReadBefore,
      previous: undefined,
      next: undefined,
    });
    this.#watchUntil(dueAt);
    socket.cork();
    for (const piece of encodeCommand(words, value)) socket.write(piece);
    socket.uncork();
  }

  end(why: string): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.#alarm.clear();
    this.#socket.destroy();
    this.#ended(why, this.#pending.first === undefined);
    while (this.#pending.first) this.#finishOldest(undefined);
  }

  #heard(reply: Reply): void {
    if (this.#pending.first) this.#finishOldest(reply);
    else this.end("it answered what was not asked");
  }

  #finishOldest(reply: Reply | undefined): void {
    const oldest = this.#pending.first!;
    this.#pending.remove(oldest);
    this.#budget.give(oldest.cost);
    oldest.replied(reply);
  }

  #watchUntil(deadline: number): void {
    if (deadline >= this.#watchingUntil) return;
    this.#watchingUntil = deadline;
    this.#alarm.set(deadline);
  }

  #checkLateness(): void {
    this.#watchingUntil = Infinity;
    const oldest = this.#pending.first;
    if (oldest === undefined) return;
    const deadline = oldest.dueAt + (this.#socket.bytesRead - oldest.bytesReadBefore) / BYTES_PER_MS;
    if (this.#clock.now() < deadline) this.#watchUntil(deadline);
    else this.end(`it did not answer within ${oldest.timeoutMs} ms`);
  }
}
