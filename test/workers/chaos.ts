// Kills workers at random under load, and accounts for every request.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { connectGrpc, inferMessage } from "../support/grpc.js";
import { BINARY_OUTPUT, infer, pending, statistics } from "../support/http.js";
import { eventually, expectCleanExit } from "../support/shared-server.js";
import { bytesOf, int32Input, pattern, times } from "../support/tensors.js";
import { modelFiles, PYTHON_PREAMBLE, parameter } from "./models.js";
import { allGone, descendants, filesIn, startModels } from "./support.js";

const CLIENTS = 16;
const STREAM_LENGTH = 4;
/** Far beyond any restart: it only turns a hang into a failure that names the request. */
const HANG_MS = 90_000;

const BATCHED = "max_batch_size: 8 dynamic_batching {}";

const python = (body) => `${PYTHON_PREAMBLE}
class TritonPythonModel:
    def execute(self, requests):${body}
`;
const typescript = (members) => `import { defineModel } from "neso/model";
import { setTimeout as sleep } from "node:timers/promises";
export default defineModel({ ${members} });`;

/** Each model adds its own amount to every element. A stream adds 0, 1, 2 and so on. */
const ADDS = { py: 1, ts: 2, py_calls_ts: 12, ts_calls_py: 21 };
const STREAMS = ["py_stream", "ts_stream"];
const CALLERS = { py: "ts_calls_py", ts: "py_calls_ts" };
const MODELS = [...Object.keys(ADDS), ...STREAMS];

const TREE = {
  ...modelFiles(
    "py",
    "python",
    python(`
        time.sleep(0.002)
        return [answer(x_of(request) + 1) for request in requests]`),
    `${BATCHED} instance_group { count: 2 }`,
  ),
  ...modelFiles(
    "ts",
    "javascript",
    typescript("execute: ({ inputs }) => sleep(2, { y: inputs.x.data.map((x) => x + 2) })"),
    `${BATCHED} ${parameter("max_concurrent_executions", 4)}`,
  ),
  ...modelFiles(
    "py_calls_ts",
    "python",
    python(`
        results = [call("ts", x_of(request)) for request in requests]
        return [r if r.has_error() else answer(r.output_tensors()[0].as_numpy() + 10) for r in results]`),
    BATCHED,
  ),
  ...modelFiles(
    "ts_calls_py",
    "javascript",
    typescript(`async execute({ inputs, infer }) {
      return { y: (await infer("py", inputs)).outputs.y.data.map((x) => x + 20) };
    }`),
    BATCHED,
  ),
  ...modelFiles(
    "py_stream",
    "python",
    python(`
        sender = requests[0].get_response_sender()
        for step in range(${STREAM_LENGTH}):
            sender.send(answer(x_of(requests[0]) + step))
            time.sleep(0.001)
        sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)`),
    "max_batch_size: 1 model_transaction_policy { decoupled: true }",
  ),
  ...modelFiles(
    "ts_stream",
    "javascript",
    typescript(`async *stream({ inputs }) {
      for (let step = 0; step < ${STREAM_LENGTH}; step++) yield sleep(1, { y: inputs.x.data.map((x) => x + step) });
    }`),
    "max_batch_size: 1",
  ),
};

/** Gives whole numbers below a bound. */
function seededRandom(seed) {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

/** Each transport gives the outputs that came, and then "OK", "UNAVAILABLE" or what else went wrong. */
function transports(server, grpc) {
  const ending = ({ status, error }) =>
    ["OK", "UNAVAILABLE"].includes(status) ? status : `${status} ${error}`;
  const outputsOf = (responses) => responses.flatMap((response) => response.raw_output_contents ?? []);
  return {
    async http(model, input) {
      const reply = await infer(server, model, [input], BINARY_OUTPUT);
      if (reply.status === 200) return [[reply.binary], "OK"];
      return [[], reply.status === 503 ? "UNAVAILABLE" : `${reply.status} ${reply.text}`];
    },
    async grpc(model, input) {
      const result = await grpc.infer(model, [input]);
      return [outputsOf(result.messages), ending(result)];
    },
    async stream(model, input) {
      const options = { headers: { triton_grpc_error: "true" } };
      const result = await grpc.call("ModelStreamInfer", inferMessage(model, [input]), options);
      return [outputsOf(result.messages.flatMap((message) => message.infer_response ?? [])), ending(result)];
    },
  };
}

function withinLimit(answer) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve([[], "it hung"]), HANG_MS);
    answer.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Runs for at least `seconds`, and until some request has been hit. Gives the counts. */
export async function runChaos({ seed, seconds }) {
  const server = await startModels(TREE);
  const grpc = connectGrpc(server.grpc);
  onTestFinished(grpc.close);
  const send = transports(server, grpc);
  const counts = Object.fromEntries(MODELS.map((model) => [model, { OK: 0, UNAVAILABLE: 0 }]));
  const faults = [];
  let serial = 0;

  async function request(model, random) {
    const isStream = STREAMS.includes(model);
    const transport = isStream ? "stream" : ["http", "grpc", "stream"][random(3)];
    // A large one crosses the sockets in many pieces, so a kill can land inside it.
    const values = pattern(random(10) === 0 ? 50_000 : 4, ++serial);
    const [outputs, ending] = await withinLimit(send[transport](model, { ...int32Input(values), name: "x" }));

    const amounts = isStream ? times(STREAM_LENGTH, (step) => step) : [ADDS[model]];
    const isRight = (bytes, index) =>
      index < amounts.length && bytesOf(values.map((x) => x + amounts[index])).equals(bytes);
    const isWhole = ending === "OK" ? outputs.length === amounts.length : ending === "UNAVAILABLE";
    if (isWhole && outputs.every(isRight)) counts[model][ending]++;
    else
      faults.push(
        `${model} over ${transport}: ${ending}, after outputs that were right: [${outputs.map(isRight)}]`,
      );
    return ending;
  }

  const until = performance.now() + seconds * 1000;
  const someWereHit = () => Object.values(counts).some(({ UNAVAILABLE }) => UNAVAILABLE > 0);
  const goesOn = () => faults.length === 0 && (performance.now() < until || !someWereHit());
  const clients = times(CLIENTS, async (client) => {
    const random = seededRandom(seed + 1000 * (client + 1));
    // A client keeps to one model, or soon all would be waiting for whichever is restarting.
    while (goesOn()) if ((await request(MODELS[client % MODELS.length], random)) !== "OK") await sleep(20);
  });

  let kills = 0;
  for (const random = seededRandom(seed); goesOn(); await sleep(100 + random(500))) {
    const [, ...workers] = descendants(server.pid);
    try {
      process.kill(workers[random(workers.length)], "SIGKILL");
      kills++;
    } catch {
      // It had died already, or none was running.
    }
  }
  await Promise.all(clients);
  expect(faults).toEqual([]);

  for (const model of MODELS) await eventually(() => request(model, seededRandom(seed))).toBe("OK");
  expect(faults).toEqual([]);
  expect(await server.isReady()).toBe(true);

  const counted = async (model) => {
    const { success, fail } = (await statistics(server, model)).inference_stats;
    return { OK: success.count, UNAVAILABLE: fail.count };
  };
  const total = ({ OK, UNAVAILABLE }) => OK + UNAVAILABLE;
  for (const model of MODELS) {
    await eventually(() => pending(server, model)).toBe(0);
    const [own, callers] = [counts[model], counts[CALLERS[model]]];
    if (callers === undefined) {
      await eventually(() => counted(model)).toEqual(own);
      continue;
    }
    // A caller that failed may have died before its call, during it or after it.
    const seen = await counted(model);
    expect(seen.OK).toBeGreaterThanOrEqual(own.OK + callers.OK);
    expect(seen.UNAVAILABLE).toBeGreaterThanOrEqual(own.UNAVAILABLE);
    expect(total(seen)).toBeLessThanOrEqual(total(own) + total(callers));
  }

  grpc.close();
  const processes = descendants(server.pid);
  await expectCleanExit(server);
  await allGone(processes);
  expect(filesIn(server.temporary)).toEqual([]);
  return { kills, counts };
}
