// Changes one model after another while it serves.
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../src/core/error.js";
import { HOST, type Server } from "../servers.js";
import type { Choices } from "./choices.js";
import { HANG_MS } from "./client.js";
import type { Ledger } from "./ledger.js";
import type { LiveModel } from "./live-model.js";

export const UPDATES = ["new versions", "reloads", "instance changes", "broken updates"] as const;
type Update = (typeof UPDATES)[number];

const LONGEST_PAUSE_MS = 600;

export async function keepUpdating(
  models: readonly LiveModel[],
  server: Server,
  ledger: Ledger,
  choices: Choices,
): Promise<void> {
  const all = models.flatMap((model) =>
    UPDATES.filter(
      (update) => model.kind.file || update === "new versions" || update === "broken updates",
    ).map((update) => ({ model, update })),
  );
  // Drawn without putting back, so that a short run too sees each of them.
  const left: typeof all = [];
  while (ledger.goesOn) {
    if (left.length === 0) left.push(...all);
    const { model, update } = left.splice(choices.below(left.length), 1)[0]!;
    try {
      await apply(update, model, server, ledger);
      ledger.count(model.kind.name, update);
    } catch (thrown) {
      ledger.fault(`${model.kind.name}, in one of its ${update}: ${messageOf(thrown)}`);
    }
    await sleep(choices.below(LONGEST_PAUSE_MS));
  }
}

async function apply(update: Update, model: LiveModel, server: Server, ledger: Ledger): Promise<void> {
  if (update === "broken updates") {
    const mend = model.writeSomethingBroken();
    if ((await load(model, server)) === undefined) throw new Error("it loaded");
    mend();
  } else if (update === "new versions") model.writeNewVersion();
  else if (update === "reloads") model.writeNewStamp();
  else model.writeOtherInstanceCount();

  for (;;) {
    const beganAt = performance.now();
    const error = await load(model, server);
    if (error === undefined) return model.loaded();
    if (!ledger.killExplains(error, model.workedOnBy, beganAt)) throw new Error(error);
  }
}

/** Gives the server's error, if it has one. */
async function load({ kind }: LiveModel, { ports }: Server): Promise<string | undefined> {
  const url = `http://${HOST}:${ports.http}/v2/repository/models/${kind.name}/load`;
  const response = await fetch(url, { method: "POST", signal: AbortSignal.timeout(HANG_MS) });
  const text = await response.text();
  return response.ok ? undefined : `HTTP ${response.status}: ${text}`;
}
