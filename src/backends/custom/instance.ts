// One instance of a backend in this process. It makes one call at a time, for a new batch or for open streams.

import { performance } from "node:perf_hooks";
import { cancellation, NesoError, toNesoError } from "../../core/error.js";
import { PinnedThread, type ThreadCallback, ThreadTask } from "../../platform/compute-threads.js";
import type { Placement } from "../../platform/placement.js";
import type { ComputeTimes, Instance, Task } from "../contract.js";
import type { createInstance, destroyInstance, Given, NativeInstance, runStep } from "./calls.js";
import type { Library } from "./loader.js";
import { OpenRequest, type RequestEvents } from "./open-request.js";
import { type AnswerRules, answerRules, describeModel, type InstanceSetup } from "./settings.js";

const CALLS = "backends/custom/calls.js";
const createOnThread = new ThreadTask<typeof createInstance>(CALLS, "createInstance");
const stepOnThread = new ThreadTask<typeof runStep>(CALLS, "runStep");
const destroyOnThread = new ThreadTask<typeof destroyInstance>(CALLS, "destroyInstance");

interface Batch {
  readonly requests: readonly OpenRequest[];
  readonly finished: (inferMs: number) => void;
}

export class CustomInstance implements Instance {
  readonly #native: NativeInstance;
  readonly #rules: AnswerRules;
  readonly #thread: PinnedThread | undefined;
  readonly #open = new Set<OpenRequest>();
  readonly #batches: Batch[] = [];
  /** Streams that wait for their next call, longest first. */
  readonly #ready = new Set<OpenRequest>();
  #released: bigint[] = [];
  #isCalling = false;
  #isStreamsTurn = false;
  #whenIdle: (() => void) | undefined;
  #closed: Promise<void> | undefined;

  static async create(
    library: Library,
    setup: InstanceSetup,
    placement?: Placement,
  ): Promise<CustomInstance> {
    const rules = answerRules(setup);
    const thread = placement && new PinnedThread(placement);
    try {
      const native = await createOnThread.run({ library, model: describeModel(setup) }, thread);
      return new CustomInstance(native, rules, thread);
    } catch (error) {
      thread?.release();
      throw error;
    }
  }

  private constructor(native: NativeInstance, rules: AnswerRules, thread: PinnedThread | undefined) {
    this.#native = native;
    this.#rules = rules;
    this.#thread = thread;
  }

  readonly #events: RequestEvents = {
    ready: (request) => {
      this.#ready.add(request);
      this.#advance();
    },
    ended: (request) => {
      const { stream } = request.native;
      this.#open.delete(request);
      if (stream !== 0n) this.#released.push(stream);
      this.#advance();
    },
  };

  execute(tasks: readonly Task[], finished: (times: ComputeTimes) => void): void {
    const began = performance.now();
    const requests: OpenRequest[] = [];
    const refused: [Task, NesoError][] = [];
    for (const task of tasks) {
      try {
        requests.push(this.#admit(task));
      } catch (thrown) {
        refused.push([task, toNesoError(thrown)]);
      }
    }
    const input = performance.now() - began;
    this.#batches.push({ requests, finished: (infer) => finished({ input, infer, output: 0 }) });
    this.#advance();
    for (const [task, error] of refused) task.fail(error, true);
  }

  #admit(task: Task): OpenRequest {
    const { decoupled, mostStreams, modelName } = this.#rules;
    if (decoupled && this.#open.size >= mostStreams) {
      const full = `an instance of model '${modelName}' has ${mostStreams} streams open`;
      throw new NesoError("unavailable", `${full}; try again, or raise the parameter max_concurrent_streams`);
    }
    const request = new OpenRequest(task, this.#rules, this.#events);
    this.#open.add(request);
    return request;
  }

  /** New batches and open streams take turns, so that neither can starve the other. */
  #advance(): void {
    if (this.#isCalling) return;
    this.#isCalling = true;
    const streams = this.#isStreamsTurn || this.#batches.length === 0 ? this.#takeStreams() : [];
    const batch = streams.length === 0 ? this.#batches.shift() : undefined;
    this.#isStreamsTurn = batch !== undefined;
    if (batch || streams.length > 0 || this.#released.length > 0) {
      this.#call(batch?.requests ?? streams, batch);
    } else {
      this.#isCalling = false;
      if (this.#open.size === 0) this.#whenIdle?.();
    }
  }

  #takeStreams(): OpenRequest[] {
    const taken: OpenRequest[] = [];
    let rows = 0;
    for (const request of this.#ready) {
      const { isCancelled } = request.native;
      rows += isCancelled ? 0 : request.task.rows;
      if (rows > this.#rules.mostRows && taken.length > 0) break;
      this.#ready.delete(request);
      if (isCancelled) request.fail(cancellation());
      else taken.push(request);
    }
    return taken;
  }

  #call(requests: readonly OpenRequest[], batch: Batch | undefined): void {
    const step = {
      instance: this.#native,
      released: this.#released,
      requests: requests.map(({ native }) => native.prepare()),
      outputCounts: requests.map(({ task }) => task.outputNames.length),
    };
    this.#released = [];
    const began = performance.now();
    const finish: ThreadCallback<Given[]> = (error, given) => {
      // Unless these requests may come again, the next batch computes while their answers are encoded.
      this.#isCalling = this.#rules.decoupled;
      batch?.finished(performance.now() - began);
      for (const [index, request] of requests.entries()) {
        if (error) request.fail(error);
        else request.answer(given[index]!);
      }
      if (this.#rules.decoupled) this.#isCalling = false;
      this.#advance();
    };
    stepOnThread.call(step, finish, this.#thread);
  }

  /** Asks the library to stop whatever it is doing. */
  cancelAll(): void {
    for (const request of this.#open) request.cancelled();
  }

  close(): Promise<void> {
    this.#closed ??= new Promise<void>((resolve) => {
      this.#whenIdle = resolve;
      this.#advance();
    })
      .then(() => destroyOnThread.run(this.#native, this.#thread))
      .finally(() => this.#thread?.release());
    return this.#closed;
  }
}
