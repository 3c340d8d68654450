import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { ensurePerfAnalyzer } from "../../scripts/perf-analyzer.js";
import { statistics } from "../support/http.js";
import { useServer } from "../support/shared-server.js";

const REQUESTS = 100;
// Any three windows count as stable. With --request-count instead, perf_analyzer now and then never ends.
const MEASUREMENT = `--measurement-mode=count_windows --measurement-request-count=${REQUESTS} -s 1000000`;

const server = useServer(["--allow-client-shm=true"]);
let tool = {};
beforeAll(() => {
  tool = ensurePerfAnalyzer();
});

test.each([
  ["http", "add_sub", ""],
  ["http", "add_sub", "--async -b 2"],
  ["http", "add_sub", "--input-tensor-format=json --output-tensor-format=json"],
  ["http", "echo_BYTES", "--shape=IN:3"],
  ["http", "add_sub", "--shared-memory system"],
  ["grpc", "add_sub", ""],
  ["grpc", "add_sub", "--async -b 2"],
  ["grpc", "add_sub", "--streaming"],
  ["grpc", "add_sub", "--streaming --shared-memory system"],
  ["grpc", "echo_FP32", "--shape=IN:150528"],
  ["grpc", "echo_FP32", "--shape=IN:150528 --shared-memory system --output-shared-memory-size=602112"],
])("perf_analyzer measures over %s: %s %s", async (protocol, model, flags) => {
  const before = (await statistics(server, model)).inference_stats;
  const args = `-m ${model} -i ${protocol} -u ${server[protocol]} --concurrency-range=4 ${MEASUREMENT} ${flags}`;
  const env = { ...tool.env, no_proxy: "127.0.0.1", no_grpc_proxy: "127.0.0.1" };
  const { stdout } = await promisify(execFile)(tool.command, args.trim().split(" "), {
    env,
    timeout: 100_000,
    killSignal: "SIGKILL",
  });

  expect(stdout).toMatch(/Concurrency: 4, throughput: [\d.e+]+ infer\/sec/);
  // These come from the server's statistics.
  expect(stdout).toMatch(/Successful request count: [1-9]/);
  expect(stdout).toMatch(/queue \d+ usec \+ compute input \d+ usec \+ compute infer \d+ usec/);
  const after = (await statistics(server, model)).inference_stats;
  expect(after.success.count - before.success.count).toBeGreaterThanOrEqual(REQUESTS);
});
