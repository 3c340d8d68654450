import type { Clock } from "../../core/clock.js";
import { NesoError, toNesoError } from "../../core/error.js";
import type { Parameters } from "../../core/request.js";
import { Queue } from "../queue.js";
import type { QueueBound } from "../queue-bound.js";
import type { BatchObserver, Job, Scheduler } from "../scheduler.js";
import { Gate } from "./gate.js";
import type { Graph } from "./graph.js";
import { type Route, routeTo } from "./route.js";
import { type Course, type Part, Run } from "./run.js";

const MOST_FRAMES = 256;
const MOST_ROUTES_KEPT = 64;

/** The version that a step's request would go to now. Throws if there is none. */
export type HoldPart = (name: string, version: number, controls: Parameters | undefined) => Part;

export interface EnsembleSettings {
  readonly graph: Graph;
  /** 0 is no bound. */
  readonly maxInflight: number;
  readonly bound: QueueBound;
  readonly holdPart: HoldPart;
  readonly clock: Clock;
  readonly observer: BatchObserver;
}

/** An ensemble has no queue of its own: its requests wait in those of its steps, and it bounds their number. */
export class EnsembleScheduler implements Scheduler {
  readonly #settings: EnsembleSettings;
  readonly #course: Course;
  readonly #runs = new Queue<Run>();
  readonly #fullRoute: Route;
  readonly #routes = new Map<string, Route>();

  constructor(settings: EnsembleSettings) {
    const { graph, maxInflight, clock, observer } = settings;
    this.#settings = settings;
    this.#fullRoute = routeTo(
      graph,
      graph.outputs.map(({ name }) => name),
    );
    this.#course = {
      graph,
      gates: maxInflight > 0 ? graph.steps.map(() => new Gate(maxInflight)) : undefined,
      mostFrames: Math.min(maxInflight || Infinity, MOST_FRAMES),
      ended: (run) => {
        this.#runs.remove(run);
        const times = { input: 0, infer: clock.now() - run.job.arrival, output: 0 };
        observer.recordBatch(run.job.rows, times);
        run.job.executed(times);
      },
    };
  }

  enqueue(job: Job): void {
    const { bound, clock } = this.#settings;
    bound.check(job, this.#runs.length, (this.#runs.first?.job ?? job).arrival);
    const route = this.#routeTo(job.outputNames);
    const run = new Run(this.#course, route, this.#holdParts(route, job), job);
    if (!run.begin()) clock.beforeIo(() => run.advance());
    this.#runs.push(run);
    job.started(job.arrival, [job]);
  }

  withdraw(): boolean {
    return false;
  }

  flush(): void {}

  /** All at once, so that a request that was accepted finishes whatever is unloaded meanwhile. */
  #holdParts({ steps }: Route, job: Job): (Part | undefined)[] {
    const { graph, holdPart } = this.#settings;
    const parts: (Part | undefined)[] = [];
    try {
      for (const { index, modelName, version } of steps)
        parts[index] = holdPart(modelName, version, job.controls);
    } catch (thrown) {
      for (const part of parts) part?.release();
      const { code, message } = toNesoError(thrown);
      throw new NesoError(code, `in ensemble '${graph.name}', ${message}`);
    }
    return parts;
  }

  #routeTo(outputNames: readonly string[]): Route {
    const { graph } = this.#settings;
    if (outputNames.length === graph.outputs.length) return this.#fullRoute;
    const key = JSON.stringify(outputNames);
    let route = this.#routes.get(key);
    if (route === undefined) {
      if (this.#routes.size === MOST_ROUTES_KEPT) this.#routes.clear();
      route = routeTo(graph, outputNames);
      this.#routes.set(key, route);
    }
    return route;
  }
}
