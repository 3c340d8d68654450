// Probes a server's readiness from a process of its own, so that a busy generator cannot slow a probe.
// For each number of seconds that it reads, it prints a line once it is warm, probes, and prints JSON.
import { createInterface } from "node:readline";
import { GrpcSender } from "../../src/bench/grpc-sender.js";
import { HttpSender } from "../../src/bench/http-sender.js";
import { runOpenLoop } from "../../src/bench/open-loop.js";
import { frame } from "../../src/wire/grpc-framing.js";
import { SLOWEST_PROBE_MS } from "./targets.js";

const PROBES_PER_SECOND = 10;
const TIMEOUT_MS = 5000;
const ROOM = 256;
const READY = "/v2/health/ready";

export interface ProbeResult {
  readonly name: string;
  readonly answered: number;
  /** Of those, how many took longer than the target. */
  readonly late: number;
  readonly failed: number;
  readonly medianMs: number;
  readonly slowestMs: number;
}

const [host = "", httpPort, grpcPort] = process.argv.slice(2);
const http = { host, port: Number(httpPort), maxConnections: ROOM };
const kept = new HttpSender(http);
const fresh = new HttpSender({ ...http, freshConnections: true });
const grpc = new GrpcSender({ host, port: Number(grpcPort), connections: 1, maxOpenCalls: ROOM });
const PROBES = Object.entries({
  "HTTP, on its own connection": kept.prepareGet(READY),
  "HTTP, on fresh connections": fresh.prepareGet(READY),
  "gRPC, on its own connection": grpc.prepareCall("/grpc.health.v1.Health/Check", frame(new Uint8Array())),
});

function probeFor(seconds: number): Promise<ProbeResult[]> {
  return Promise.all(
    PROBES.map(async ([name, send], seed) => {
      const { total } = await runOpenLoop({
        arrivals: { distribution: "poisson", seed, stages: [{ seconds, rate: PROBES_PER_SECOND }] },
        requests: [{ send }],
        timeoutMs: TIMEOUT_MS,
      });
      const { ok } = total.outcomes;
      return {
        name,
        answered: ok.count,
        late: ok.count - ok.countUpTo(SLOWEST_PROBE_MS),
        failed: total.lateness.count - ok.count,
        medianMs: ok.percentile(50),
        slowestMs: ok.max,
      };
    }),
  );
}

for await (const seconds of createInterface(process.stdin)) {
  await probeFor(1);
  globalThis.gc!();
  console.log("warm");
  console.log(JSON.stringify(await probeFor(Number(seconds))));
}
for (const sender of [kept, fresh, grpc]) sender.close();
