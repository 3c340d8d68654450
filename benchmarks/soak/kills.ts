// Kills workers at random, among them some that are draining or that a load has just started.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Server } from "../servers.js";
import type { Choices } from "./choices.js";
import type { Ledger } from "./ledger.js";

const SHORTEST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 4000;

export function listWorkers(roster: string, server: Server): { pid: number; model: string }[] {
  const lines = readFileSync(roster, "utf8").matchAll(/^(\d+) (\w+)\n/gm);
  const modelOf = new Map([...lines].map(([, pid, model]) => [Number(pid), model!]));
  // The roster also lists workers that are gone, whose ids may now be strangers'.
  return server.child.pids().flatMap((pid) => (modelOf.has(pid) ? { pid, model: modelOf.get(pid)! } : []));
}

export async function keepKilling(
  roster: string,
  server: Server,
  ledger: Ledger,
  choices: Choices,
): Promise<void> {
  while (ledger.goesOn) {
    await sleep(SHORTEST_PAUSE_MS + choices.below(LONGEST_PAUSE_MS - SHORTEST_PAUSE_MS));
    const workers = listWorkers(roster, server);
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
