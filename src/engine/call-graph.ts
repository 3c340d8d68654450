// Finds calls between models that could never finish, because every instance that could take them is
// itself waiting for a call. Such a knot is always tied by a new call, so checking each new one suffices.
import type { Execution, Stall } from "../core/host.js";

/** A model version. */
export interface Callee {
  /** How many executions it can run at once. */
  readonly slots: number;
}

export interface GraphCall {
  readonly model: Callee;
  /** The execution that is running it. Absent while it waits in the queue, and after that has finished. */
  readonly execution: Execution | undefined;
  readonly isQueued: boolean;
}

/** An execution's tasks are calls of one model, beside any filler rows. */
function modelOf(execution: Execution): Callee {
  return (execution.find((task) => "model" in task) as GraphCall).model;
}

/** A warm-up runs before its instance takes requests, so nothing can be waiting for it. */
export function isTracked(execution: Execution): boolean {
  return execution.some((task) => "model" in task);
}

function isRunning(execution: Execution): boolean {
  return execution.some((call) => (call as GraphCall).execution === execution);
}

/** Stand-ins for the slots that a stalled instance cannot use, so that they count as waiting too. */
export function stalledSlots(model: Callee, stall: Stall): Execution[] {
  return Array.from({ length: stall.idleSlots }, () => {
    const standIn: GraphCall[] = [
      {
        model,
        isQueued: false,
        get execution() {
          return stall.isOver ? undefined : standIn;
        },
      },
    ];
    return standIn;
  });
}

export class CallGraph {
  readonly #waits = new Map<Execution, Set<GraphCall>>();
  /** For each model, how many of its executions are in `#waits`. */
  readonly #waitingIn = new Map<Callee, number>();

  /** Whether `holds` would wait for ever on a new call to `callee`. */
  wouldDeadlock(callee: Callee, holds: readonly Execution[]): boolean {
    const own = holds.filter((execution) => modelOf(execution) === callee).length;
    if (holds.length === 0 || (this.#waitingIn.get(callee) ?? 0) + own < callee.slots) return false;

    const proposed: GraphCall = { model: callee, execution: undefined, isQueued: true };
    this.add(proposed, holds);
    const stuck = this.#stuckExecutions();
    this.remove(proposed, holds);
    return holds.some((execution) => stuck.has(execution));
  }

  /** Starts by doubting every waiting execution, and clears each whose calls can all get an instance. */
  #stuckExecutions(): Set<Execution> {
    const stuck = new Set([...this.#waits.keys()].filter(isRunning));
    const stuckIn = new Map<Callee, number>();
    const count = (execution: Execution, change: number) =>
      stuckIn.set(modelOf(execution), (stuckIn.get(modelOf(execution)) ?? 0) + change);
    for (const execution of stuck) count(execution, 1);

    const canFinish = ({ model, execution, isQueued }: GraphCall) =>
      isQueued ? (stuckIn.get(model) ?? 0) < model.slots : execution === undefined || !stuck.has(execution);
    for (let before = -1; before !== stuck.size; ) {
      before = stuck.size;
      for (const execution of stuck) {
        if (![...this.#waits.get(execution)!].every(canFinish)) continue;
        stuck.delete(execution);
        count(execution, -1);
      }
    }
    return stuck;
  }

  add(call: GraphCall, holds: readonly Execution[]): void {
    for (const execution of holds) {
      if (!this.#waits.has(execution)) {
        this.#waits.set(execution, new Set());
        this.#countWaiting(execution, 1);
      }
      this.#waits.get(execution)!.add(call);
    }
  }

  remove(call: GraphCall, holds: readonly Execution[]): void {
    for (const execution of holds) {
      const calls = this.#waits.get(execution);
      if (!calls?.delete(call) || calls.size > 0) continue;
      this.#waits.delete(execution);
      this.#countWaiting(execution, -1);
    }
  }

  #countWaiting(execution: Execution, change: number): void {
    const model = modelOf(execution);
    const waiting = (this.#waitingIn.get(model) ?? 0) + change;
    if (waiting > 0) this.#waitingIn.set(model, waiting);
    else this.#waitingIn.delete(model);
  }
}
