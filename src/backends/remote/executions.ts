// The requests that one worker holds.
import { performance } from "node:perf_hooks";
import { NesoError, toNesoError } from "../../core/error.js";
import type { OwnedBytes } from "../../core/owner.js";
import { parametersFromText, parametersToText } from "../../wire/json/parameters-text.js";
import { Payload, readTensors } from "../../workers/frames.js";
import type { Report, TraceContexts, WireRequest, WireResponse } from "../../workers/protocol.js";
import type { ComputeTimes, Task, TaskListener } from "../contract.js";
import { fromWireError, type Link, responseCost, STALL_LIMIT_MS } from "./link.js";
import type { ServingSettings } from "./settings.js";

type Answers = Extract<Report, [type: "answers", ...unknown[]]>;

interface Execution {
  readonly tasks: readonly Task[];
  readonly finished: (times: ComputeTimes) => void;
  readonly inputMs: number;
  readonly sentAt: number;
  readonly timer: NodeJS.Timeout | undefined;
}

export interface ExecutionEvents {
  cancelled(): void;
  rescheduled(task: Task): void;
  timedOut(): void;
  gainedRoom(): void;
}

/** One request, from when it is sent to the worker until the worker ends it. */
class Held implements TaskListener {
  /** Gone once the task has been ended, which can be before the worker has done with it. */
  task: Task | undefined;
  /** Called once the reader is no longer behind: it has caught up, left or been given up on. */
  afterStall: (() => void) | undefined = undefined;
  readonly #key: number;
  readonly #link: Link;
  readonly #events: ExecutionEvents;
  #uncredited = 0;
  #stall: NodeJS.Timeout | undefined = undefined;

  constructor(task: Task, key: number, link: Link, events: ExecutionEvents) {
    this.task = task;
    this.#key = key;
    this.#link = link;
    this.#events = events;
    task.listener = this;
  }

  get isStalled(): boolean {
    return this.#stall !== undefined;
  }

  cancelled(): void {
    this.#stopWaiting();
    this.#link.sendEvent(["cancel", this.#key]);
    this.#events.cancelled();
  }

  resumed(): void {
    this.#stopWaiting();
    if (this.#uncredited > 0) this.#link.sendEvent(["credit", this.#key, this.#uncredited]);
    this.#uncredited = 0;
  }

  /** Credit goes back at once while the reader keeps up, and otherwise when it has caught up. */
  delivered(cost: number, keepingUp: boolean): void {
    this.#uncredited += cost;
    if (keepingUp) this.resumed();
    else this.#stall ??= setTimeout(() => this.#abandon(), STALL_LIMIT_MS);
  }

  #abandon(): void {
    this.#link.sendEvent(["cancel", this.#key]);
    const message = `the stream was ended because its reader took nothing for ${STALL_LIMIT_MS / 1000} seconds`;
    this.take()?.fail(new NesoError("cancelled", message), true);
  }

  #stopWaiting(): void {
    if (this.#stall) clearTimeout(this.#stall);
    this.#stall = undefined;
    if (this.afterStall) queueMicrotask(this.afterStall);
    this.afterStall = undefined;
  }

  /** Gives the task up, for the caller to end. */
  take(): Task | undefined {
    const { task } = this;
    this.#stopWaiting();
    this.task = undefined;
    if (task) task.listener = undefined;
    return task;
  }
}

function traceContexts(tasks: readonly Task[], requests: readonly WireRequest[]): TraceContexts | undefined {
  let contexts: TraceContexts | undefined;
  for (let i = 0; i < tasks.length; i++) {
    const context = tasks[i]!.trace?.context;
    if (context === undefined) continue;
    contexts ??= {};
    contexts[requests[i]![0]] = context;
  }
  return contexts;
}

export class Executions {
  readonly #link: Link;
  readonly #modelName: string;
  readonly #settings: ServingSettings;
  readonly #events: ExecutionEvents;
  readonly #executions = new Map<number, Execution>();
  readonly #held = new Map<number, Held>();
  #lastNumber = 0;
  #lastKey = 0;
  #whenEmpty: (() => void) | undefined;
  /** Whether the worker has ever finished an execution. */
  proven = false;

  constructor(link: Link, modelName: string, settings: ServingSettings, events: ExecutionEvents) {
    this.#link = link;
    this.#modelName = modelName;
    this.#settings = settings;
    this.#events = events;
  }

  /** The tasks of every execution that is running. */
  get running(): (readonly Task[])[] {
    return [...this.#executions.values()].map(({ tasks }) => tasks);
  }

  get idleSlots(): number {
    return this.#settings.concurrentExecutions - this.#executions.size;
  }

  get isFull(): boolean {
    return this.#held.size >= (this.#settings.mostStreams ?? Infinity);
  }

  /** Resolves when no request is waiting for an answer from this worker. */
  async emptied(): Promise<void> {
    while ([...this.#held.values()].some(({ task }) => task)) {
      await new Promise<void>((resolve) => {
        this.#whenEmpty = resolve;
      });
    }
  }

  tasksOf(execution: number): readonly Task[] | undefined {
    return this.#executions.get(execution)?.tasks;
  }

  traceOf(key: number): Task["trace"] {
    return this.#held.get(key)?.task?.trace;
  }

  /** `tasks` identifies the execution. Those in `refused` are not sent, and stay the caller's to end. */
  start(tasks: readonly Task[], finished: Execution["finished"], refused: readonly Task[]): void {
    const began = performance.now();
    const sent = refused.length === 0 ? tasks : tasks.filter((task) => !refused.includes(task));
    const number = ++this.#lastNumber;
    const payload = new Payload();
    const requests = sent.map(
      ({ id, parameters, controls, outputNames, inputs }): WireRequest => [
        ++this.#lastKey,
        id,
        parametersToText(parameters),
        parametersToText(controls),
        outputNames,
        payload.add(inputs),
      ],
    );
    const contexts = traceContexts(sent, requests);
    try {
      this.#link.sendWork(
        contexts ? ["execute", number, requests, contexts] : ["execute", number, requests],
        payload,
      );
    } catch (thrown) {
      finished({ input: performance.now() - began, infer: 0, output: 0 });
      for (const task of sent) task.fail(toNesoError(thrown), true);
      return;
    }
    for (let i = 0; i < sent.length; i++) {
      const key = requests[i]![0];
      this.#held.set(key, new Held(sent[i]!, key, this.#link, this.#events));
    }
    const { executionTimeoutMs } = this.#settings;
    const timer = executionTimeoutMs ? setTimeout(this.#events.timedOut, executionTimeoutMs) : undefined;
    const sentAt = performance.now();
    this.#executions.set(number, { tasks, finished, inputMs: sentAt - began, sentAt, timer });
  }

  receive([, answers, finished, rescheduled]: Answers, payload: OwnedBytes): void {
    // The next batch goes out before these answers are encoded, unless some of this one is to go round again.
    if (finished !== null && rescheduled.length === 0) this.#finish(finished);
    const wasFull = this.isFull;
    for (const [key, ...response] of answers) this.#answer(key, response, payload);
    if (finished !== null && rescheduled.length > 0) this.#reschedule(rescheduled, finished);
    if (wasFull && !this.isFull) this.#events.gainedRoom();
    this.#whenEmpty?.();
  }

  /** A request gets fresh credit each time round, so it must not go round while its reader is behind. */
  #reschedule(keys: readonly number[], finished: number): void {
    const stalled = keys.map((key) => this.#held.get(key)).find((held) => held?.isStalled);
    if (stalled && this.#executions.has(finished)) {
      stalled.afterStall = () => {
        if (this.#executions.has(finished)) this.#reschedule(keys, finished);
      };
      return;
    }
    for (const key of keys) {
      const task = this.#held.get(key)?.take();
      this.#held.delete(key);
      if (task === undefined) continue;
      this.#events.rescheduled(task);
      task.reschedule();
    }
    this.#finish(finished);
  }

  #finish(number: number): void {
    const execution = this.#executions.get(number);
    if (execution === undefined) throw new Error(`execution ${number} finished twice, or never began`);
    this.#executions.delete(number);
    this.proven = true;
    if (execution.timer) clearTimeout(execution.timer);
    execution.finished({ input: execution.inputMs, infer: performance.now() - execution.sentAt, output: 0 });
  }

  #answer(key: number, [last, listed, parametersText, wireError]: WireResponse, payload: OwnedBytes): void {
    const held = this.#held.get(key);
    if (held === undefined) throw new Error(`request ${key} was answered after its end`);
    // Whatever a malformed answer makes throw comes first, while the request can still be failed.
    const outputs = listed === null ? undefined : readTensors(listed, payload);
    const reported = wireError ? fromWireError(wireError) : undefined;
    if (last) this.#held.delete(key);
    const { decoupled, checkOutputs } = this.#settings;
    const final = last || !decoupled;
    const task = final ? held.take() : held.task;
    if (task === undefined) return;

    let error = reported ?? (outputs && checkOutputs(outputs, task.rows));
    let parameters: ReturnType<typeof parametersFromText>;
    try {
      parameters = parametersFromText(parametersText, this.#modelName);
    } catch (thrown) {
      error ??= new NesoError("internal", toNesoError(thrown).message);
    }
    const keepingUp = error
      ? task.fail(error, final)
      : task.respond(outputs ?? (decoupled ? undefined : []), final, parameters);
    if (!final && !task.cancelled) held.delivered(responseCost(outputs), keepingUp);
  }

  /** The worker is gone. */
  failAll(error: NesoError): void {
    const [executions, held] = [[...this.#executions.values()], [...this.#held.values()]];
    this.#executions.clear();
    this.#held.clear();
    this.#whenEmpty?.();
    for (const request of held) request.take()?.fail(error, true);
    for (const { finished, inputMs, sentAt, timer } of executions) {
      clearTimeout(timer);
      finished({ input: inputMs, infer: performance.now() - sentAt, output: 0 });
    }
  }
}
