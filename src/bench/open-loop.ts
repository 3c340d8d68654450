// Sends requests at their planned times, however many are still unanswered.
import type { Alarm, Clock } from "../core/clock.js";
import { invalidArgument, messageOf } from "../core/error.js";
import type { InferResponse } from "../core/request.js";
import { systemClock } from "../platform/system-clock.js";
import { type ArrivalPlan, arrivalTimes, checkPlan, durationMs } from "./arrivals.js";
import { Figures, type LoadReport, type Outcome, sumFigures } from "./figures.js";
import type { HangUp, Reply, Send } from "./sender.js";

/** While catching up, replies are read after each this many requests. */
const LONGEST_BURST = 64;

export interface LoadRequest {
  readonly send: Send;
  /** Throws if the answer is wrong. Without it, answers are not decoded. */
  check?(responses: InferResponse[]): void;
}

export interface OpenLoopOptions {
  readonly arrivals: ArrivalPlan;
  /** Sent in turn, again and again. */
  readonly requests: readonly LoadRequest[];
  /** This long after its planned time, the client hangs up. */
  readonly timeoutMs: number;
  readonly intervalMs?: number;
  readonly clock?: Clock;
}

/** Resolves once the plan's time is over and every request has ended. */
export function runOpenLoop(options: OpenLoopOptions): Promise<LoadReport> {
  return new Promise((resolve) => {
    const { arrivals, requests, timeoutMs, intervalMs = 1000, clock = systemClock } = options;
    checkPlan(arrivals);
    if (requests.length === 0) throw invalidArgument("there are no requests to send");
    if (!(timeoutMs > 0 && intervalMs > 0))
      throw invalidArgument("the timeout and the interval must be above 0");
    new OpenLoop({ ...options, intervalMs, clock }, resolve).turn();
  });
}

interface Flight {
  readonly planned: number;
  hangUp: HangUp | undefined;
}

class OpenLoop {
  readonly #options: Required<OpenLoopOptions>;
  readonly #finished: (report: LoadReport) => void;
  readonly #arrivals: Iterator<number, undefined>;
  readonly #alarm: Alarm;
  readonly #start: number;
  readonly #end: number;
  /** Oldest first, which is also the order of their timeouts. */
  readonly #flights = new Set<Flight>();
  readonly #intervals: Figures[] = [];
  readonly #examples: LoadReport["examples"] = {};
  #next: number;
  #offered = 0;

  constructor(options: Required<OpenLoopOptions>, finished: (report: LoadReport) => void) {
    this.#options = options;
    this.#finished = finished;
    this.#arrivals = arrivalTimes(options.arrivals);
    this.#alarm = options.clock.createAlarm(() => this.turn());
    this.#start = options.clock.now();
    this.#end = this.#start + durationMs(options.arrivals);
    this.#next = this.#nextArrival();
  }

  turn(): void {
    const { clock } = this.#options;
    const nextTimeout = this.#expire(clock.now());
    let burst = 0;
    for (; this.#next <= clock.now(); this.#next = this.#nextArrival()) {
      if (burst++ === LONGEST_BURST) {
        clock.afterIo(() => this.turn());
        return;
      }
      this.#send(this.#next);
    }
    if (this.#next === Infinity && this.#flights.size === 0) {
      if (clock.now() >= this.#end) this.#finish();
      else this.#alarm.set(this.#end);
    } else {
      this.#alarm.set(Math.min(this.#next, nextTimeout));
    }
  }

  #nextArrival(): number {
    return this.#start + (this.#arrivals.next().value ?? Infinity);
  }

  /** Hangs up on those that are overdue, and gives the soonest time at which another can be. */
  #expire(now: number): number {
    const { timeoutMs } = this.#options;
    for (const flight of this.#flights) {
      if (flight.planned + timeoutMs > now) return flight.planned + timeoutMs;
      this.#flights.delete(flight);
      flight.hangUp!();
      this.#record("timeout", flight.planned, now);
    }
    return this.#next + timeoutMs;
  }

  #send(planned: number): void {
    const { clock, requests, timeoutMs } = this.#options;
    const request = requests[this.#offered++ % requests.length]!;
    const now = clock.now();
    this.#intervalAt(planned).lateness.record(now - planned);
    const flight: Flight = { planned, hangUp: undefined };
    if (now < planned + timeoutMs)
      flight.hangUp = request.send((reply) => this.#replied(flight, request, reply));
    if (flight.hangUp) this.#flights.add(flight);
    else this.#record("unsent", planned, now);
  }

  #replied(flight: Flight, request: LoadRequest, reply: Reply): void {
    const now = this.#options.clock.now();
    this.#flights.delete(flight);
    this.#record(this.#judge(request, reply), flight.planned, now);
    // The alarm may be set for this request's timeout, long after the run is over.
    if (this.#next === Infinity && this.#flights.size === 0) this.#alarm.set(this.#end);
  }

  #judge(request: LoadRequest, reply: Reply): Outcome {
    if (reply.kind !== "ok") {
      this.#examples[reply.kind] ??= reply.message();
      return reply.kind;
    }
    try {
      request.check?.(reply.responses());
      return "ok";
    } catch (thrown) {
      this.#examples.wrong ??= messageOf(thrown);
      return "wrong";
    }
  }

  #record(outcome: Outcome, planned: number, now: number): void {
    this.#intervalAt(now).outcomes[outcome].record(now - planned);
  }

  #intervalAt(time: number): Figures {
    const index = Math.floor((time - this.#start) / this.#options.intervalMs);
    while (this.#intervals.length <= index) this.#intervals.push(new Figures());
    return this.#intervals[index]!;
  }

  #finish(): void {
    const { intervalMs, arrivals } = this.#options;
    const intervals = this.#intervals;
    while (intervals.length < durationMs(arrivals) / intervalMs) intervals.push(new Figures());
    this.#finished({ intervalMs, intervals, total: sumFigures(intervals), examples: this.#examples });
  }
}
