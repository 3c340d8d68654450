// A server, and the process that probes it.
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Child } from "../child.js";
import { HOST, type Server, startNeso } from "../servers.js";
import type { ProbeResult } from "./prober.js";

const PROBER = fileURLToPath(new URL("prober.ts", import.meta.url));
/** It collects its garbage before it probes, and has room for all that follows, so no pause of its own is timed. */
const PROBER_FLAGS = ["--import=tsx", "--expose-gc", "--min-semi-space-size=64", "--no-memory-reducer"];
const PROBER_GRACE_SECONDS = 30;

export interface ProbedServer {
  readonly server: Server;
  /** Resolves once the prober is warm, and has begun. */
  probe(seconds: number): Promise<{ results: Promise<ProbeResult[]> }>;
  stop(): void;
}

export async function startProbedServer(repository: string): Promise<ProbedServer> {
  const server = await startNeso(repository);
  const { http, grpc } = server.ports;
  const prober = new Child(process.execPath, [...PROBER_FLAGS, PROBER, HOST, `${http}`, `${grpc}`]);
  const lines = createInterface(prober.process.stdout)[Symbol.asyncIterator]();
  const nextLine = async (): Promise<string> => {
    const { done, value } = await lines.next();
    if (done) throw prober.endedError();
    return value;
  };
  return {
    server,
    async probe(seconds) {
      prober.process.stdin.write(`${seconds}\n`);
      const overdue = setTimeout(() => prober.kill(), (seconds + PROBER_GRACE_SECONDS) * 1000).unref();
      await nextLine();
      const results = nextLine().finally(() => clearTimeout(overdue));
      return { results: results.then(JSON.parse) };
    },
    stop() {
      prober.kill();
      server.stop();
    },
  };
}
