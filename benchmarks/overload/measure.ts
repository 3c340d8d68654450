// Rounds of a peak and then an overload, against one server.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type LoadReport, sumFigures } from "../../src/bench/figures.js";
import { GrpcSender } from "../../src/bench/grpc-sender.js";
import { HttpSender } from "../../src/bench/http-sender.js";
import { type LoadRequest, runOpenLoop } from "../../src/bench/open-loop.js";
import type { Reply, Sender } from "../../src/bench/sender.js";
import type { Layout } from "../models.js";
import { mainThreadCpuSeconds } from "../process-tree.js";
import { progress } from "../rounds.js";
import { HOST, type Server } from "../servers.js";
import { checkedRequests, type InstalledModel } from "./model.js";
import type { ProbedServer } from "./probed-server.js";
import type { ProbeResult } from "./prober.js";

export const PROTOCOLS = ["http", "grpc"] as const;
export type Protocol = (typeof PROTOCOLS)[number];

/** Several times what the default queue holds, so that the server and not the generator says no. */
const MOST_IN_FLIGHT = 4096;
const GRPC_CONNECTIONS = 8;
/** Four full batches, so the model never waits. */
const PEAK_IN_FLIGHT = 32;
const WARM_UP_SECONDS = 2;
const PEAK_SECONDS = 3;

export interface OverloadOptions {
  readonly protocol?: Protocol;
  readonly rounds: number;
  readonly seconds: number;
  readonly capacity: number;
  readonly factor: number;
  readonly timeout: number;
  readonly seed: number;
  readonly layout: Layout;
}

export interface Round {
  /** Right answers a second. */
  readonly peak: number;
  readonly goodput: number;
  readonly offered: number;
  readonly load: LoadReport;
  readonly probes: readonly ProbeResult[];
  /** Once a second. */
  readonly megabytes: readonly number[];
  /** The event loop's time over all requests, of which nine in ten are refusals. */
  readonly serverMicroseconds: number;
  readonly generatorMicroseconds: number;
}

export interface ProtocolResult {
  readonly protocol: Protocol;
  readonly rounds: readonly Round[];
}

export async function measureOverload(
  protocol: Protocol,
  probed: ProbedServer,
  model: InstalledModel,
  options: OverloadOptions,
): Promise<ProtocolResult> {
  const { server } = probed;
  const rounds: Round[] = [];
  try {
    while (rounds.length < options.rounds) {
      // Each round opens its connections anew, as a crowd that has just arrived would.
      const sender = openSender(protocol, server);
      const requests = checkedRequests(model, sender);
      if (rounds.length === 0) await closedLoopGoodput(requests, WARM_UP_SECONDS);
      const peak = await closedLoopGoodput(requests, PEAK_SECONDS);
      const round = await overload(probed, requests, peak, {
        ...options,
        seed: options.seed + rounds.length,
      });
      sender.close();
      rounds.push(round);
      progress(
        `${protocol} round ${rounds.length}: peak ${peak.toFixed(0)}/s, then ${round.goodput.toFixed(0)}/s`,
      );
    }
  } catch (error) {
    throw server.child.hasEnded ? server.child.endedError() : error;
  } finally {
    probed.stop();
  }
  return { protocol, rounds };
}

function openSender(protocol: Protocol, { ports }: Server): Sender {
  return protocol === "http"
    ? new HttpSender({ host: HOST, port: ports.http, maxConnections: MOST_IN_FLIGHT })
    : new GrpcSender({
        host: HOST,
        port: ports.grpc,
        connections: GRPC_CONNECTIONS,
        maxOpenCalls: MOST_IN_FLIGHT,
      });
}

/** The best that the server can do: the model is never idle, and nothing is refused. */
async function closedLoopGoodput(requests: readonly LoadRequest[], seconds: number): Promise<number> {
  const start = performance.now();
  let answered = 0;
  const client = async (first: number) => {
    for (let turn = first; performance.now() - start < seconds * 1000; turn++) {
      const request = requests[turn % requests.length]!;
      const reply = await new Promise<Reply>((resolve) => request.send(resolve));
      if (reply.kind !== "ok") throw new Error(`a request failed with no overload: ${reply.message()}`);
      request.check?.(reply.responses());
      answered++;
    }
  };
  await Promise.all(Array.from({ length: PEAK_IN_FLIGHT }, (_, first) => client(first)));
  return (answered * 1000) / (performance.now() - start);
}

async function overload(
  { server, probe }: ProbedServer,
  requests: readonly LoadRequest[],
  peak: number,
  options: OverloadOptions,
): Promise<Round> {
  const { seconds, factor, timeout, seed } = options;
  const probing = await probe(seconds);

  const pids = server.child.pids();
  const cpuSeconds = () => [pids[0]!, process.pid].map(mainThreadCpuSeconds);
  const before = cpuSeconds();
  const arrivals = { distribution: "poisson", seed, stages: [{ seconds, rate: factor * peak }] } as const;
  const [load, megabytes, probes] = await Promise.all([
    runOpenLoop({ arrivals, requests, timeoutMs: timeout * 1000 }),
    sampleMemory(pids[0]!, seconds),
    probing.results,
  ]);
  const { lateness, outcomes } = load.total;
  const sent = lateness.count - outcomes.unsent.count;
  const [serverMicroseconds, generatorMicroseconds] = cpuSeconds().map(
    (now, i) => ((now - before[i]!) * 1e6) / sent,
  ) as [number, number];
  return {
    peak,
    // The queue drains after the load has stopped, with the machine to itself, and that does not count.
    goodput: sumFigures(load.intervals.slice(0, seconds)).outcomes.ok.count / seconds,
    offered: sent / seconds,
    load,
    probes,
    megabytes,
    serverMicroseconds,
    generatorMicroseconds,
  };
}

/** Resident, and not proportional: reading the latter locks the server's address space while its pages are walked. */
async function sampleMemory(pid: number, seconds: number): Promise<number[]> {
  const start = performance.now();
  const samples: number[] = [];
  while (samples.length < seconds) {
    await sleep(Math.max(0, start + 1000 * (samples.length + 1) - performance.now()));
    samples.push(Number(/^VmRSS:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024);
  }
  return samples;
}
