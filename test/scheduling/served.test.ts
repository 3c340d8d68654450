// The schedulers in a real server, over real models and clients. Their rules are tested beside this file.
import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { floats, onnx } from "../backends/onnx/models.js";
import { DOUBLE, failure, model, start, x } from "../javascript-backend/support.js";
import { emptyFolder, plain } from "../repository/support.js";
import { ports, steps } from "./world.js";

const ensemble = (name, text) => ({ [`${name}/1`]: emptyFolder, [`${name}/config.pbtxt`]: text });
const FLOATS = `max_batch_size: 4
  input { name: "in" data_type: TYPE_FP32 dims: 2 } output { name: "out" data_type: TYPE_FP32 dims: 2 }`;

/** It answers once the file `go` is in its folder. */
const WAITS = model(
  `setup: ({ modelDirectory }) => modelDirectory + "/go",
  async execute({ inputs, state, log }) {
    log.info("began " + inputs.x.data[0]);
    while (!existsSync(state)) await new Promise((done) => setTimeout(done, 5));
    return { y: inputs.x.data[0] };
  }`,
  'import { existsSync } from "node:fs";',
);

function letGo(server) {
  writeFileSync(`${server.root}/m/go`, "");
}

test("an ensemble of ONNX models answers many clients, in batches, with its step's labels", async () => {
  const server = await start({
    "double/1/model.onnx": onnx("double"),
    "triple/1/model.onnx": onnx("triple"),
    "triple/labels.txt": "left\nright\n",
    "triple/config.pbtxt": 'output { name: "y" data_type: TYPE_FP32 dims: 2 label_filename: "labels.txt" }',
    ...ensemble("a", FLOATS + steps(["triple x=half -> y=out", "double x=in -> y=half"])),
  });
  const client = await server.client();
  const values = Array.from({ length: 40 }, (_, n) => [n, -n - 1]);
  const results = await Promise.all(values.map((row) => server.infer("a", { in: floats(row, [1, 2]) })));
  expect(results.map(({ outputs }) => [...outputs.out.data])).toEqual(
    values.map((row) => row.map((n) => 6 * n)),
  );
  expect((await client.statistics("triple")).model_stats[0].execution_count).toBeLessThan(40);

  const outputs = [{ name: "out", classification: 1 }];
  const classified = await client.infer("a", { in: floats([1, 2], [1, 2]) }, { outputs });
  expect(plain(classified.outputs.out).data).toEqual(["12.000000:1:right"]);
  expect(await client.modelMetadata("a")).toMatchObject({ platform: "ensemble" });
});

test("a stream goes through an ensemble to server-sent events, whole and in order", async () => {
  const server = await start({
    "count/1/model.ts": model(
      "async *stream({ inputs }) { for (let y = 0; y < inputs.x.data[0]; y++) yield { y }; }",
    ),
    "double/1/model.ts": model(`instances: 2, ${DOUBLE}`),
    ...ensemble(
      "a",
      ports("in", "out") + steps(["count x=in -> y=n", "double x=n -> y=out"], "max_inflight_requests: 4"),
    ),
  });
  const { http } = await server.listen();
  const reply = await fetch(`http://${http}/v2/models/a/generate_stream`, {
    method: "POST",
    body: '{"in": 300}',
  });
  const events = (await reply.text()).trim().split("\n\n");
  expect(events.map((event) => JSON.parse(event.slice(6)).out)).toEqual(events.map((_, n) => 2 * n));
  expect(events).toHaveLength(300);
  expect(await failure(server.infer("a", { in: x(1).x }))).toMatchObject({ code: "unsupported" });
});

test("priorities, bounds and timeouts work over HTTP while the model is busy", async () => {
  const server = await start({
    "m/1/model.ts": WAITS,
    "m/config.pbtxt": `dynamic_batching { priority_levels: 2 default_priority_level: 2
      default_queue_policy { max_queue_size: 1 allow_timeout_override: true } }`,
  });
  const client = await server.client();
  const accepted = [server.y("m", x(1))];
  await server.heard("began 1");
  expect(await failure(client.infer("m", x(0), { parameters: { timeout: 2000n } }))).toEqual({
    code: "unavailable",
    message: "Request timeout expired",
  });
  accepted.push(server.y("m", x(2)), server.y("m", x(3), { parameters: { priority: 1n } }));
  expect(await failure(client.infer("m", x(0)))).toEqual({
    code: "unavailable",
    message: expect.stringContaining("Exceeds maximum queue size"),
  });
  letGo(server);
  expect(await Promise.all(accepted)).toEqual([1, 2, 3]);
  expect(server.lines().match(/(?<=began )\d/g)).toEqual(["1", "3", "2"]);
});

test("a client that hangs up cancels the queued step of its pipeline", async () => {
  const server = await start({
    "m/1/model.ts": WAITS,
    ...ensemble("a", ports("in", "out") + steps(["m x=in -> y=out"])),
  });
  const client = await server.client();
  const { metrics } = await server.listen();
  const pending = async () =>
    (await (await fetch(`http://${metrics}/metrics`)).text()).match(
      /pending_request_count\{model="m".*} (\d+)/,
    )[1];
  const first = server.y("m", x(1));
  await server.heard("began 1");
  const leaving = new AbortController();
  const second = failure(client.infer("a", { in: x(2).x }, { signal: leaving.signal }));
  await expect.poll(pending, { timeout: 60_000 }).toBe("1");
  leaving.abort();
  await expect.poll(pending, { timeout: 60_000 }).toBe("0");
  letGo(server);
  expect([await first, (await second).code, server.lines().includes("began 2")]).toEqual([
    1,
    "cancelled",
    false,
  ]);
});

test("a model calls another that needs the same resource, and neither waits for ever", async () => {
  const limited = 'instance_group { count: 2 rate_limiter { resources { name: "memory" count: 1 } } }';
  const server = await start(
    {
      "inner/1/model.ts": model(DOUBLE),
      "inner/config.pbtxt": limited,
      "outer/1/model.ts": model(
        'execute: async ({ inputs, infer }) => ({ y: (await infer("inner", inputs)).outputs.y })',
      ),
      "outer/config.pbtxt": limited,
    },
    { rateLimit: {} },
  );
  const calls = Array.from({ length: 30 }, (_, n) => server.y(n % 3 ? "outer" : "inner", x(n)));
  expect(await Promise.all(calls)).toEqual(calls.map((_, n) => 2 * n));
});

test("steps that are left no rows are skipped, and give empty outputs", async () => {
  const port = (role, name, dims) => `${role} { name: "${name}" data_type: TYPE_FP32 dims: [${dims}] }`;
  const server = await start({
    "find/1/model.ts": model(`outputs: { y: { datatype: "FP32", dims: [-1, 2] } },
      execute: ({ inputs }) => ({ y: Array(2 * inputs.x.data[0]).fill(1) })`),
    "double/1/model.onnx": onnx("double"),
    ...ensemble(
      "a",
      `input { name: "in" data_type: TYPE_INT32 dims: 1 } ${port("output", "out", [-1, 2])} ${port("output", "twice", [-1, 2])}
      ${steps(["find x=in -> y=found", "double x=found -> y=half", "double x=half -> y=out", "double x=found -> y=twice"])}`,
    ),
  });
  const client = await server.client();
  const found = async (count) =>
    Object.values((await client.infer("a", { in: x(count).x })).outputs).map(plain);
  expect(await found(1)).toEqual([
    { shape: [1, 2], data: [4, 4] },
    { shape: [1, 2], data: [2, 2] },
  ]);
  expect(await found(0)).toEqual([
    { shape: [0, 2], data: [] },
    { shape: [0, 2], data: [] },
  ]);
  expect((await client.statistics("double")).model_stats[0].inference_count).toBe(3);
});
