// The server's side of the conversation with one worker, from its start to its end.
import { messageOf, NesoError } from "../../core/error.js";
import type { OwnedBytes } from "../../core/owner.js";
import type { Connect, Connection } from "../../workers/connection.js";
import { FrameDecoder, NO_PAYLOAD, type Payload } from "../../workers/frames.js";
import type {
  Event,
  ImportOptions,
  ImportResult,
  InitializeOptions,
  Report,
  Work,
} from "../../workers/protocol.js";
import type { Task } from "../contract.js";
import { Executions } from "./executions.js";
import { fromWireError, type Link, toWireError } from "./link.js";
import { OutgoingCalls } from "./outgoing-calls.js";
import { Questions } from "./questions.js";
import type { ServingSettings, WorkerEnvironment } from "./settings.js";

const PROBE_TIMEOUT_MS = 5000;

interface Waiter {
  resolve(value: unknown): void;
  reject(error: NesoError): void;
}

export class RemoteWorker implements Link {
  /** Set once the model is initialized. */
  executions: Executions | undefined;
  /** Called once, as soon as the worker can no longer serve, and before its requests are failed. */
  onLost: ((error: NesoError) => void) | undefined;
  onUnstalled: (() => void) | undefined;
  /** Resolves when the process has gone. */
  readonly gone: Promise<void>;
  /** The requests that it asked to see again. */
  readonly rescheduled = new WeakSet<Task>();

  readonly #name: string;
  readonly #environment: WorkerEnvironment;
  readonly #calls: OutgoingCalls;
  readonly #questions: Questions;
  readonly #waiters = new Map<number, Waiter>();
  #connection: Connection | undefined;
  #lost: NesoError | undefined;
  #markGone!: () => void;
  #lastId = 0;
  #probing: Promise<boolean> | undefined;

  constructor(instanceName: string, environment: WorkerEnvironment) {
    this.#name = instanceName;
    this.#environment = environment;
    this.#calls = new OutgoingCalls(this, environment.host, () => this.onUnstalled?.());
    this.#questions = new Questions(environment.host);
    this.gone = new Promise((resolve) => {
      this.#markGone = resolve;
    });
  }

  /** Whether it can take no batch for now. */
  get stalled(): boolean {
    return this.#calls.stalled || this.executions?.isFull === true;
  }

  /** Starts the worker, and has it import the model. */
  async open(connect: Connect, options: ImportOptions): Promise<ImportResult> {
    const decoder = new FrameDecoder<Report>((report, payload) => this.#receive(report, payload));
    const { abandoned } = this.#environment;
    const abandon = () => void this.kill("was killed because the server is stopping");
    abandoned.addEventListener("abort", abandon);
    void this.gone.then(() => abandoned.removeEventListener("abort", abandon));
    try {
      if (abandoned.aborted) throw new NesoError("unavailable", "Server is stopping");
      this.#connection = await connect({
        data: (chunk) => {
          try {
            if (!this.#lost) decoder.push(chunk);
          } catch (thrown) {
            void this.kill(`broke its protocol with the server (${messageOf(thrown)})`);
          }
        },
        closed: (how) => {
          this.#lose(how);
          this.#markGone();
        },
      });
    } catch (error) {
      this.#markGone();
      throw error;
    }
    if (this.#lost) this.#connection.kill();
    return (await this.#ask((id) => this.sendWork(["import", id, options]))) as ImportResult;
  }

  async initialize(options: InitializeOptions, settings: ServingSettings): Promise<void> {
    await this.#ask((id) => this.sendWork(["initialize", id, options]));
    if (this.#lost) throw this.#lost;
    this.executions = new Executions(this, this.#environment.modelName, settings, {
      cancelled: () => this.#calls.cancelAbandoned(),
      rescheduled: (task) => this.rescheduled.add(task),
      gainedRoom: () => this.onUnstalled?.(),
      timedOut: () =>
        void this.kill(`passed its execution_timeout_ms of ${settings.executionTimeoutMs} and was killed`),
    });
  }

  /** Asks the model's readiness hook. While one answer is overdue, no more are asked for. */
  probe(): Promise<boolean> {
    this.#probing ??= new Promise((resolve) => {
      const timer = setTimeout(() => resolve(false), PROBE_TIMEOUT_MS);
      this.#ask((id) => this.sendEvent(["probe", id]))
        .catch((error: unknown) =>
          this.#environment.log.warn(`'${this.#name}' is not ready: ${messageOf(error)}`),
        )
        .then((ready) => {
          clearTimeout(timer);
          this.#probing = undefined;
          resolve(ready === true);
        });
    });
    return this.#probing;
  }

  /** Lets the model clean up and exit, and kills it if that takes too long. */
  async finalize(timeoutMs: number): Promise<void> {
    const timer = setTimeout(() => void this.kill(`took over ${timeoutMs / 1000} s to finalize`), timeoutMs);
    await this.#ask((id) => this.sendWork(["finalize", id])).catch((error: unknown) => {
      this.#environment.log.error(`while finalizing '${this.#name}': ${messageOf(error)}`);
    });
    await this.gone;
    clearTimeout(timer);
  }

  /** `why` completes "the worker ...". */
  kill(why: string): Promise<void> {
    this.#connection?.kill();
    this.#lose(why);
    return this.gone;
  }

  sendWork(message: Work, payload?: Payload): void {
    this.#connection!.sendWork((payload ?? NO_PAYLOAD).encode(message));
  }

  sendEvent(message: Event, payload?: Payload): void {
    this.#connection!.sendEvent((payload ?? NO_PAYLOAD).encode(message));
  }

  #ask(send: (id: number) => void): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#lost) throw this.#lost;
      this.#waiters.set(++this.#lastId, { resolve, reject });
      send(this.#lastId);
    });
  }

  #lose(how: string): void {
    if (this.#lost) return;
    const { modelName } = this.#environment;
    const error = new NesoError(
      "unavailable",
      `the worker of instance '${this.#name}' of model '${modelName}' ${how}`,
    );
    this.#lost = error;
    this.onLost?.(error);
    this.executions?.failAll(error);
    this.#calls.cancelAll();
    this.#questions.dropAll();
    for (const waiter of this.#waiters.values()) waiter.reject(error);
    this.#waiters.clear();
  }

  #receive(report: Report, payload: OwnedBytes): void {
    if (this.#lost) return;
    switch (report[0]) {
      case "answers":
        this.executions!.receive(report, payload);
        break;
      case "infer":
        this.#calls.start(report[1], report[2], payload, this.executions);
        break;
      case "cancel":
        this.#calls.cancel(report[1]);
        break;
      case "credit":
        this.#calls.credit(report[1], report[2]);
        break;
      case "ask":
        this.#questions.answer(report[2], payload).then(
          (value) => this.sendEvent(["reply", report[1], value ?? null, null]),
          (thrown: unknown) => this.sendEvent(["reply", report[1], null, toWireError(thrown)]),
        );
        break;
      case "metric":
        this.#questions.updateMetric(report[1], report[2], Number(report[3]));
        break;
      case "imported":
        this.#environment.imported?.(report[1], report[2]);
        break;
      case "log":
        this.#environment.log[report[1]](`[${this.#name}] ${report[2]}`);
        break;
      case "reply": {
        const [, id, value, error] = report;
        if (error) this.#waiters.get(id)?.reject(fromWireError(error));
        else this.#waiters.get(id)?.resolve(value);
        this.#waiters.delete(id);
        break;
      }
      default:
        throw new Error("a message is of no known type");
    }
  }
}
