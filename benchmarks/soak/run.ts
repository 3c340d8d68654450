// One soak run, from the server's start to its exit.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PYTHON } from "../../scripts/python-environment.js";
import { messageOf } from "../../src/core/error.js";
import { isRunning, pssMegabytes } from "../process-tree.js";
import { progress } from "../rounds.js";
import { scratchFolder } from "../scratch.js";
import { getText, pythonFlag, type Server, startNeso } from "../servers.js";
import { Choices } from "./choices.js";
import { SoakClient } from "./client.js";
import { keepKilling, Roster } from "./kills.js";
import { Ledger } from "./ledger.js";
import { LiveModel } from "./live-model.js";
import { describeModels, rosterPath } from "./models.js";
import { keepUpdating } from "./updates.js";

const CLIENTS_PER_MODEL = 3;
/** Small enough that the run also evicts. */
const CACHE_BYTES = 8 << 20;
const SAMPLE_MS = 1000;
const SAMPLES_PER_PROGRESS = 30;
const SETTLE_SECONDS = 30;
/** Beyond the server's own exit timeout. */
const EXIT_SECONDS = 60;

export interface SoakOptions {
  readonly minutes: number;
  readonly seed: number;
}

export interface MemorySample {
  readonly serverMegabytes: number;
  readonly treeMegabytes: number;
  readonly processes: number;
}

export interface SoakResult {
  readonly ledger: Ledger;
  readonly models: readonly string[];
  readonly memory: readonly MemorySample[];
  readonly seconds: number;
}

export async function runSoak({ minutes, seed }: SoakOptions): Promise<SoakResult> {
  const choices = new Choices(seed);
  const folder = scratchFolder("soak");
  const repository = join(folder, "models");
  const models: LiveModel[] = [];
  for (const kind of await describeModels(folder)) {
    const parts = models.filter((model) => kind.parts?.includes(model.kind.name));
    models.push(new LiveModel(kind, parts, repository, choices.fork()));
  }
  const server = await startNeso(repository, [
    "--model-control-mode=explicit",
    "--load-model=*",
    `--cache-config=local,size=${CACHE_BYTES}`,
    pythonFlag(PYTHON),
  ]);

  const ledger = new Ledger(minutes * 60);
  const roster = new Roster(rosterPath(folder), () => server.child.pids());
  const start = performance.now();
  watchLog(server, ledger);
  const clients = models.flatMap((model) =>
    Array.from({ length: CLIENTS_PER_MODEL }, () => new SoakClient(model, server, ledger, choices.fork())),
  );
  const [memory] = await Promise.all([
    sampleMemory(server, ledger),
    keepUpdating(models, server, ledger, choices.fork()),
    keepScraping(server, ledger),
    keepKilling(roster, ledger, choices.fork()),
    ...clients.map((client) => client.run()),
  ]);
  const seconds = (performance.now() - start) / 1000;

  const fault = (thrown: unknown) => ledger.fault(messageOf(thrown));
  if (ledger.faults.length === 0) await expectRest(server, models, roster).catch(fault);
  await expectCleanExit(server).catch(fault);
  return { ledger, models: models.map(({ kind }) => kind.name), memory, seconds };
}

/** These words mark a fault of the server's own, even one that no client hears of. */
function watchLog({ child }: Server, ledger: Ledger): void {
  child.process.stderr.on("data", (chunk: Buffer) => {
    const complaint = /.*(unexpected error|Warning:).*/.exec(String(chunk));
    if (complaint) ledger.fault(`the server logged: ${complaint[0]}`);
  });
}

async function sampleMemory({ child }: Server, ledger: Ledger): Promise<MemorySample[]> {
  const samples: MemorySample[] = [];
  do {
    const pids = child.pids();
    const serverMegabytes = pssMegabytes(pids.slice(0, 1));
    const treeMegabytes = serverMegabytes + pssMegabytes(pids.slice(1));
    if (
      samples.push({ serverMegabytes, treeMegabytes, processes: pids.length }) % SAMPLES_PER_PROGRESS ===
      0
    ) {
      progress(
        `server ${serverMegabytes.toFixed(0)} MB, all ${pids.length} processes ${treeMegabytes.toFixed(0)} MB`,
      );
    }
    await sleep(SAMPLE_MS);
  } while (ledger.goesOn);
  return samples;
}

/** A cache that never hit could never have given a stale answer, and the run would prove nothing of it. */
async function keepScraping({ ports }: Server, ledger: Ledger): Promise<void> {
  let cacheWasHit = false;
  try {
    while (ledger.goesOn) {
      await sleep(SAMPLE_MS);
      const metrics = await getText(ports.metrics, "/metrics");
      cacheWasHit ||= /^nv_cache_num_hits_per_model\{.*\} [^0]/m.test(metrics);
    }
    if (!cacheWasHit && ledger.faults.length === 0) ledger.fault("the metrics never showed a cache hit");
  } catch (thrown) {
    ledger.fault(`a scrape failed: ${messageOf(thrown)}`);
  }
}

/** With its clients gone, the server must become ready, with nothing waiting and no worker too many or too few. */
async function expectRest(server: Server, models: readonly LiveModel[], roster: Roster): Promise<void> {
  const { ports } = server;
  await eventually(async () => {
    await getText(ports.http, "/v2/health/ready");
    const stuck = /^nv_inference_pending_request_count\{.*\} [^0].*/m.exec(
      await getText(ports.metrics, "/metrics"),
    );
    if (stuck) throw new Error(`with no client left, the metrics say ${stuck[0]}`);
    const running = roster.list();
    for (const { kind, workers } of models) {
      const count = running.filter(({ model }) => model === kind.name).length;
      if (count !== workers)
        throw new Error(`${kind.name} has ${count} workers, and ought to have ${workers}`);
    }
  });
}

/** A server exits 0 only once every request has let go of its model, so this also finds leaked ones. */
async function expectCleanExit({ child }: Server): Promise<void> {
  const pids = child.pids();
  child.process.kill("SIGTERM");
  await child.succeed(EXIT_SECONDS);
  await eventually(async () => {
    const left = pids.filter(isRunning);
    if (left.length > 0) throw new Error(`these processes outlived the server: ${left}`);
  });
}

async function eventually(check: () => Promise<void>): Promise<void> {
  const until = performance.now() + SETTLE_SECONDS * 1000;
  for (;;) {
    try {
      return await check();
    } catch (thrown) {
      if (performance.now() > until) throw thrown;
      await sleep(100);
    }
  }
}
