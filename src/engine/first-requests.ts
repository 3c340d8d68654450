// On-demand mode: requests for a model that is not loaded wait here, and share one load.
import type { Clock } from "../core/clock.js";
import { messageOf, NesoError, quote, toNesoError } from "../core/error.js";
import { LATEST_VERSION } from "../core/request.js";
import type { Repository } from "../repository/repository.js";
import type { Router } from "./router.js";
import type { ServedModel } from "./served-model.js";

const USUAL_MOST_WAITERS = 1024;
const LONGEST_WAIT_MS = 300_000;
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;

/** Hears exactly one of these, in a later turn and in the order of arrival, unless it has gone. */
export interface Waiter {
  /** Set once its sender has cancelled or hung up. */
  readonly isGone: boolean;
  /** The model stays loaded until the sockets have been read once more. What this throws goes to `fail`. */
  proceed(): void;
  fail(error: NesoError): void;
}

interface Load {
  waiters: Waiter[];
  readonly ended: Promise<void>;
}

/** After a failed load, requests get its error for a while. */
interface Pause {
  readonly error: NesoError;
  readonly lengthMs: number;
  readonly until: number;
}

export class FirstRequests {
  readonly #repository: Repository<ServedModel>;
  readonly #router: Router;
  readonly #mostWaiters: number;
  readonly #clock: Clock;
  /** These are all by name. */
  readonly #loads = new Map<string, Load>();
  readonly #justLoaded = new Set<string>();
  readonly #pauses = new Map<string, Pause>();

  /** A `maxQueueSize` of 0 stands for the usual bound. */
  constructor(repository: Repository<ServedModel>, router: Router, maxQueueSize: number, clock: Clock) {
    this.#repository = repository;
    this.#router = router;
    this.#mostWaiters = maxQueueSize || USUAL_MOST_WAITERS;
    this.#clock = clock;
  }

  /** A request must not overtake those that are still waiting. */
  mustWait(name: string): boolean {
    return this.#loads.has(name) || !this.#router.isServing(name);
  }

  isAwaited(name: string): boolean {
    return this.#loads.has(name) || this.#justLoaded.has(name);
  }

  /** Throws if the request is refused. `from` is the id of a model that asks while it is itself loading. */
  add(name: string, waiter: Waiter, from?: string): void {
    const pause = this.#pauseOf(name);
    if (pause) throw pause;
    const ids = this.#repository.idsOf(name);
    if (from !== undefined) this.#repository.refuseCycle(from, ids);

    const load = this.#loads.get(name) ?? this.#begin(name);
    if (load.waiters.length >= this.#mostWaiters) load.waiters = load.waiters.filter(({ isGone }) => !isGone);
    if (load.waiters.length >= this.#mostWaiters) {
      const message = `Exceeds maximum queue size: ${this.#mostWaiters} requests wait for ${quote(name)} to load`;
      throw new NesoError("unavailable", message);
    }
    load.waiters.push(waiter);
    if (from !== undefined) void this.#repository.waitFrom(from, ids, () => load.ended);
  }

  /** Throws unless a request for the model would be tried. Loads nothing. */
  async checkLoadable(name: string): Promise<void> {
    await this.#find(name);
    const pause = this.#pauseOf(name);
    if (pause) throw pause;
  }

  get isIdle(): boolean {
    return this.#loads.size === 0;
  }

  async idle(): Promise<void> {
    await Promise.all([...this.#loads.values()].map(({ ended }) => ended));
  }

  #pauseOf(name: string): NesoError | undefined {
    const pause = this.#pauses.get(name);
    return pause && this.#clock.now() < pause.until ? pause.error : undefined;
  }

  #begin(name: string): Load {
    const overdue = setInterval(() => {
      const message = `model ${quote(name)} has not loaded after ${LONGEST_WAIT_MS / 1000} s`;
      tell(load.waiters.splice(0), new NesoError("unavailable", message));
    }, LONGEST_WAIT_MS).unref();
    const end = (error: NesoError | undefined) => {
      clearInterval(overdue);
      this.#loads.delete(name);
      this.#justLoaded.add(name);
      this.#clock.afterIo(() => this.#justLoaded.delete(name));
      tell(load.waiters, error);
    };
    const load: Load = {
      waiters: [],
      ended: this.#load(name).then(
        () => end(undefined),
        (thrown: unknown) => end(toNesoError(thrown)),
      ),
    };
    this.#loads.set(name, load);
    return load;
  }

  /** Gives the model's id, or throws what any request for an unknown or ambiguous name gets. */
  async #find(name: string): Promise<string> {
    const { catalog } = this.#repository;
    await catalog.sharedScan();
    const ids = this.#repository.idsOf(name);
    if (ids.length > 1 || !catalog.has(ids[0]!)) this.#router.resolve(name, LATEST_VERSION);
    return ids[0]!;
  }

  async #load(name: string): Promise<void> {
    const id = await this.#find(name);
    try {
      if (!this.#router.isServing(name)) await this.#repository.loadIfAbsent(id);
      this.#pauses.delete(name);
    } catch (thrown) {
      const earlier = this.#pauses.get(name)?.lengthMs;
      const lengthMs = earlier ? Math.min(2 * earlier, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
      const error = new NesoError(
        "unavailable",
        `model ${quote(name)} could not be loaded on demand: ${messageOf(thrown)}`,
      );
      this.#pauses.set(name, { error, lengthMs, until: this.#clock.now() + lengthMs });
      throw error;
    }
  }
}

function tell(waiters: readonly Waiter[], error: NesoError | undefined): void {
  for (const waiter of waiters) {
    if (waiter.isGone) continue;
    try {
      if (error) throw error;
      waiter.proceed();
    } catch (thrown) {
      waiter.fail(toNesoError(thrown));
    }
  }
}
