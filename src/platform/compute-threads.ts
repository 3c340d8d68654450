// Neso's own threads, for native calls and long computations. libuv's pool will not do: it has four
// threads, and shares them with file and zlib work.
import { Worker } from "node:worker_threads";
import { type ErrorCode, NesoError } from "../core/error.js";
import { cpuBudget } from "./cpu-budget.js";
import { compiledModuleUrl } from "./package-files.js";

/** What runs on a thread. Buffers that it adds to `transfer` come back without a copy. */
export type ThreadFunction<Argument, Result> = (argument: Argument, transfer: ArrayBuffer[]) => Result;

export type ThreadCall = [module: string, name: string, argument: unknown];
export type ThreadReply = [result: unknown] | [result: undefined, code: ErrorCode, message: string];

export type ThreadCallback<Result> = (error: NesoError | undefined, result: Result) => void;

interface Job {
  readonly call: ThreadCall;
  readonly done: ThreadCallback<never>;
}

interface Thread {
  readonly worker: Worker;
  job: Job | undefined;
}

const idle: Thread[] = [];
const waiting: Job[] = [];
let threadCount = 0;
let startingCount = 0;

/** More than the cores, so that a few slow models cannot keep every other one from running. */
function threadLimit(): number {
  return Math.max(8, 2 * cpuBudget());
}

function assign(thread: Thread, job: Job | undefined): void {
  thread.job = job;
  if (job) {
    thread.worker.ref();
    thread.worker.postMessage(job.call);
  } else {
    thread.worker.unref();
    idle.push(thread);
  }
}

function startThread(): void {
  const worker = new Worker(compiledModuleUrl("platform/compute-thread-main.js"), {
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 4 },
  });
  const thread: Thread = { worker, job: undefined };
  let starting = true;
  threadCount++;
  startingCount++;

  // The first message says only that the thread is up.
  worker.on("message", (reply: ThreadReply) => {
    if (starting) startingCount--;
    starting = false;
    const finished = thread.job;
    assign(thread, waiting.shift());
    finished?.done(reply.length === 3 ? new NesoError(reply[1], reply[2]) : undefined, reply[0] as never);
  });
  // Every death ends in an exit, but not every one is preceded by an error.
  let cause: Error | undefined;
  worker.on("error", (error) => {
    cause = error;
  });
  worker.on("exit", (status) => {
    threadCount--;
    if (starting) startingCount--;
    if (idle.includes(thread)) idle.splice(idle.indexOf(thread), 1);
    // A thread that cannot start takes one job with it, so that restarts cannot go on for ever.
    const lost = starting ? waiting.shift() : thread.job;
    growIfNeeded();
    const why = cause?.message ?? `it exited with status ${status}`;
    const error = new NesoError("internal", `a compute thread failed: ${why}`, { cause });
    lost?.done(error, undefined as never);
  });
}

function growIfNeeded(): void {
  if (waiting.length > startingCount && threadCount < threadLimit()) startThread();
}

/** Starts the first thread ahead of need, so that it boots while the caller does other work. */
export function prestartThread(): void {
  if (threadCount === 0) startThread();
}

/** A function that a compiled module exports, to be called on whichever thread is free. */
export class ThreadTask<Function extends ThreadFunction<never, unknown>> {
  readonly #module: string;
  readonly #name: string;

  constructor(module: string, name: string) {
    this.#module = module;
    this.#name = name;
  }

  call(argument: Parameters<Function>[0], done: ThreadCallback<ReturnType<Function>>): void {
    const job: Job = { call: [this.#module, this.#name, argument], done };
    // The thread that finished last has the warmest caches.
    const thread = idle.pop();
    if (thread) {
      assign(thread, job);
    } else {
      waiting.push(job);
      growIfNeeded();
    }
  }

  run(argument: Parameters<Function>[0]): Promise<ReturnType<Function>> {
    return new Promise((resolve, reject) => {
      this.call(argument, (error, result) => (error ? reject(error) : resolve(result)));
    });
  }
}
