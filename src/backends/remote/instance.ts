// One instance of a model: a worker, and its replacement whenever it is lost.
import { messageOf, NesoError } from "../../core/error.js";
import type { Log } from "../../core/log.js";
import type { ComputeTimes, Instance, Task } from "../contract.js";
import type { RemoteWorker } from "./worker.js";

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 30_000;
/** A worker that lasted this long, or served a batch, did not die of starting. */
const PROVEN_UPTIME_MS = 10_000;

const NO_TIME: ComputeTimes = { input: 0, infer: 0, output: 0 };
const NONE: readonly Task[] = [];

export interface Supervision {
  readonly name: string;
  readonly log: Log;
  createWorker(): RemoteWorker;
  /** Brings a new worker to where it can serve. */
  prepare(worker: RemoteWorker): Promise<void>;
  /** Whether every instance of the model has failed to restart, so that waiting for one is hopeless. */
  allDown(): boolean;
  availabilityChanged(): void;
}

export class RemoteInstance implements Instance {
  /** Why the last restart failed, until one succeeds. */
  restartFailure: string | undefined;
  readonly #supervision: Supervision;
  #worker: RemoteWorker;
  #serving = false;
  #closed = false;
  #backoffMs = 0;
  #restartTimer: NodeJS.Timeout | undefined;

  /** `worker` has not yet been initialized. */
  constructor(worker: RemoteWorker, supervision: Supervision) {
    this.#worker = worker;
    this.#supervision = supervision;
  }

  get isUp(): boolean {
    return this.#serving;
  }

  /** Requests wait for a restart. Once none can be hoped for, they are taken in order to be refused. */
  get available(): boolean {
    return this.#serving || this.#supervision.allDown();
  }

  async start(): Promise<void> {
    const worker = this.#worker;
    try {
      await this.#supervision.prepare(worker);
    } catch (error) {
      await worker.kill("failed to start");
      throw error;
    }
    const since = Date.now();
    this.#serving = true;
    this.restartFailure = undefined;
    worker.onLost = (error) => {
      this.#serving = false;
      if (worker.executions!.proven || Date.now() - since > PROVEN_UPTIME_MS) this.#backoffMs = 0;
      this.#restartAfter(error.message);
    };
  }

  #restartAfter(cause: string): void {
    if (this.#closed) return;
    const { log, name, availabilityChanged } = this.#supervision;
    log.error(`${cause}; restarting it${this.#backoffMs > 0 ? ` in ${this.#backoffMs} ms` : ""}`);
    this.#restartTimer = setTimeout(async () => {
      // What the old one held, such as a device's memory, must be free first.
      await this.#worker.gone;
      if (this.#closed) return;
      this.#worker = this.#supervision.createWorker();
      try {
        await this.start();
        log.info(`restarted instance '${name}'`);
      } catch (error) {
        this.restartFailure = messageOf(error);
        this.#restartAfter(`instance '${name}' failed to start: ${this.restartFailure}`);
      }
      availabilityChanged();
    }, this.#backoffMs);
    this.#backoffMs = Math.min(Math.max(2 * this.#backoffMs, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS);
  }

  execute(tasks: readonly Task[], finished: (times: ComputeTimes) => void): void {
    const worker = this.#worker;
    const { name } = this.#supervision;
    // A new worker would not know how far its predecessor had got with a rescheduled request.
    const isOrphan = (task: Task) => task.wasRescheduled && !worker.rescheduled.has(task);
    const refused = !this.#serving ? tasks : tasks.some(isOrphan) ? tasks.filter(isOrphan) : NONE;
    const why = this.#serving
      ? "was restarted while it held this request"
      : `cannot restart: ${this.restartFailure}`;

    if (refused.length < tasks.length) worker.executions!.start(tasks, finished, refused);
    else finished(NO_TIME);
    for (const task of refused) task.fail(new NesoError("unavailable", `instance '${name}' ${why}`), true);
  }

  probe(): Promise<boolean> {
    return this.#worker.probe();
  }

  async close(finalizeTimeoutMs: number): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#restartTimer);
    await (this.#serving ? this.#worker.finalize(finalizeTimeoutMs) : this.#worker.kill("was unloaded"));
  }
}
