// Kills workers at random, among them some that are draining or that a load has just started.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Choices } from "./choices.js";
import type { Ledger } from "./ledger.js";

const SHORTEST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 4000;

/** The workers that have signed a file with their id and their model's name. */
export class Roster {
  readonly #path: string;
  readonly #livePids: () => number[];
  readonly #modelOf = new Map<number, string>();
  #linesRead = 0;

  constructor(path: string, livePids: () => number[]) {
    this.#path = path;
    this.#livePids = livePids;
  }

  /** Forgets those that are gone, since in a long run their ids go to other models' workers. */
  list(): { pid: number; model: string }[] {
    const lines = [...readFileSync(this.#path, "utf8").matchAll(/^(\d+) (\w+)\n/gm)];
    for (const [, pid, model] of lines.slice(this.#linesRead)) this.#modelOf.set(Number(pid), model!);
    this.#linesRead = lines.length;
    const live = this.#livePids();
    for (const pid of this.#modelOf.keys()) if (!live.includes(pid)) this.#modelOf.delete(pid);
    return [...this.#modelOf].map(([pid, model]) => ({ pid, model }));
  }
}

export async function keepKilling(roster: Roster, ledger: Ledger, choices: Choices): Promise<void> {
  while (ledger.goesOn) {
    await sleep(SHORTEST_PAUSE_MS + choices.below(LONGEST_PAUSE_MS - SHORTEST_PAUSE_MS));
    const workers = roster.list();
    if (workers.length === 0) continue;
    const { pid, model } = choices.among(workers);
    try {
      process.kill(pid, "SIGKILL");
      ledger.killed(model);
    } catch {
      // It ended by itself in the meantime.
    }
  }
}
