// One instance of a model: a worker, and its replacement whenever it is lost.
import { messageOf, NesoError } from "../../core/error.js";
import type { Log } from "../../core/log.js";
import type { ComputeTimes, Instance, Task } from "../contract.js";
import type { RemoteWorker } from "./worker.js";

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 30_000;
/** Requests wait for a worker that was able to start, so a run of them that crash it must not hold up the rest. */
const LONGEST_BACKOFF_AFTER_CRASH_MS = 2000;
/** A restart counts as hung after this many times as long as the first start, plus the stub timeout. */
const RESTART_SLOWNESS = 4;
/** A worker that lasted this long, or served a batch, did not die of starting. */
const PROVEN_UPTIME_MS = 10_000;

const NO_TIME: ComputeTimes = { input: 0, infer: 0, output: 0 };
const NONE: readonly Task[] = [];

export interface Supervision {
  readonly name: string;
  readonly concurrency: number;
  readonly log: Log;
  readonly abandoned: AbortSignal;
  readonly stubTimeoutMs: number;
  createWorker(): RemoteWorker;
  /** Brings a new worker to where it can serve. */
  prepare(worker: RemoteWorker): Promise<void>;
  /** Whether every instance of the model has failed to restart, so that waiting for one is hopeless. */
  allDown(): boolean;
  availabilityChanged(): void;
  closing(): void;
}

export class RemoteInstance implements Instance {
  /** Why the last restart failed, until one succeeds. */
  restartFailure: string | undefined;
  restarts = 0;
  readonly #supervision: Supervision;
  #worker: RemoteWorker;
  #serving = false;
  #closed = false;
  #backoffMs = 0;
  #restartLimitMs = 0;
  #restartTimer: NodeJS.Timeout | undefined;

  /** `worker` has not yet been initialized. */
  constructor(worker: RemoteWorker, supervision: Supervision) {
    this.#worker = worker;
    this.#supervision = supervision;
  }

  get concurrency(): number {
    return this.#supervision.concurrency;
  }

  get isUp(): boolean {
    return this.#serving;
  }

  /** Requests wait for a restart. Once none can be hoped for, they are taken in order to be refused. */
  get available(): boolean {
    if (this.#serving) return !this.#worker.stalled;
    return this.#supervision.abandoned.aborted || this.#supervision.allDown();
  }

  /** `loadBegan` is a time of `performance.now()`. */
  async start(loadBegan: number): Promise<void> {
    await this.#bringUp();
    const tookMs = Math.ceil(performance.now() - loadBegan);
    this.#restartLimitMs = RESTART_SLOWNESS * tookMs + this.#supervision.stubTimeoutMs;
  }

  async #bringUp(): Promise<void> {
    const worker = this.#worker;
    try {
      await this.#supervision.prepare(worker);
    } catch (error) {
      await worker.kill("failed to start");
      throw error;
    }
    const since = performance.now();
    this.#serving = true;
    this.restartFailure = undefined;
    worker.onUnstalled = this.#supervision.availabilityChanged;
    worker.onLost = (error) => {
      this.#serving = false;
      this.restarts++;
      if (worker.executions!.proven || performance.now() - since > PROVEN_UPTIME_MS) this.#backoffMs = 0;
      this.#backoffMs = Math.min(this.#backoffMs, LONGEST_BACKOFF_AFTER_CRASH_MS);
      this.#restartAfter(error.message);
    };
  }

  #restartAfter(cause: string): void {
    const { log, abandoned } = this.#supervision;
    if (this.#closed || abandoned.aborted) return;
    log.error(`${cause}; restarting it${this.#backoffMs > 0 ? ` in ${this.#backoffMs} ms` : ""}`);
    this.#restartTimer = setTimeout(() => void this.#restart(), this.#backoffMs);
    this.#backoffMs = Math.min(Math.max(2 * this.#backoffMs, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS);
  }

  async #restart(): Promise<void> {
    const { log, name, createWorker, availabilityChanged } = this.#supervision;
    // What the old one held, such as a device's memory, must be free first.
    await this.#worker.gone;
    if (this.#closed) return;
    this.#worker = createWorker();
    const hung = setTimeout(() => {
      void this.#worker.kill(`was still starting after ${Math.round(this.#restartLimitMs / 1000)} s`);
      // It may only have been slow.
      this.#restartLimitMs *= 2;
    }, this.#restartLimitMs);
    try {
      await this.#bringUp();
      log.info(`restarted instance '${name}'`);
    } catch (error) {
      this.restartFailure = messageOf(error);
      this.#restartAfter(`instance '${name}' failed to start: ${this.restartFailure}`);
    }
    clearTimeout(hung);
    availabilityChanged();
  }

  execute(tasks: readonly Task[], finished: (times: ComputeTimes) => void): void {
    const worker = this.#worker;
    const { name } = this.#supervision;
    // A new worker would not know how far its predecessor had got with a rescheduled request.
    const isOrphan = (task: Task) => task.wasRescheduled && !worker.rescheduled.has(task);
    const refused = !this.#serving ? tasks : tasks.some(isOrphan) ? tasks.filter(isOrphan) : NONE;
    const why = this.#serving
      ? "was restarted while it held this request"
      : `cannot restart: ${this.restartFailure ?? "the server is stopping"}`;

    if (refused.length < tasks.length) worker.executions!.start(tasks, finished, refused);
    else finished(NO_TIME);
    for (const task of refused) task.fail(new NesoError("unavailable", `instance '${name}' ${why}`), true);
  }

  probe(): Promise<boolean> {
    return this.#worker.probe();
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#restartTimer);
    this.#supervision.closing();
    // A decoupled model can go on answering after its execution has finished.
    if (this.#serving) await this.#worker.executions!.emptied();
    await (this.#serving
      ? this.#worker.finalize(this.#supervision.stubTimeoutMs)
      : this.#worker.kill("was unloaded"));
  }
}
