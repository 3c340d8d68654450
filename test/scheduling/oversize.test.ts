import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { floats, modelTree } from "../backends/onnx/models.js";
import { failure, loadErrors, model, start } from "../javascript-backend/support.js";
import { emptyFolder, plain } from "../repository/support.js";
import { steps } from "./world.js";

const SPLIT = 'parameters { key: "split_oversize" value { string_value: "true" } }';
const rows = (values) => ({ x: { datatype: "INT32", data: values, shape: [values.length, 1] } });
const upTo = (count) => Array.from({ length: count }, (_, n) => n);

/** It logs each request's first value, refuses 13, and holds 100 until the file `go` is in its folder. */
const LOGGING = {
  "m/config.pbtxt": SPLIT,
  "m/1/model.ts": model(
    `maxBatchSize: 4, dynamicBatching: false, setup: ({ modelDirectory }) => modelDirectory + "/go",
    async execute({ inputs: { x }, state, log }) {
      log.info("began " + x.data[0] + ";");
      while (x.data[0] === 100 && !existsSync(state)) await new Promise((done) => setTimeout(done, 5));
      if (x.data.includes(13)) throw new NesoError("invalid_argument", "unlucky");
      return { y: x.data };
    }`,
    'import { existsSync } from "node:fs";',
  ),
};
const begun = (server) =>
  server
    .lines()
    .match(/(?<=began )\d+/g)
    .map(Number);

test("a large request is answered whole, in batches that keep the limit, and counts once", async () => {
  const server = await start(modelTree("double", `max_batch_size: 8 ${SPLIT}`));
  const client = await server.client();
  const values = upTo(2 * 4001);
  const { outputs } = await client.infer("m", { x: floats(values, [4001, 2]) });
  expect(plain(outputs.y)).toEqual({ shape: [4001, 2], data: values.map((n) => 2 * n) });
  const [stats] = (await client.statistics("m")).model_stats;
  expect([stats.inference_count, stats.inference_stats.success.count]).toEqual([4001, 1]);
  expect(stats.batch_stats.map(({ batch_size }) => batch_size)).toEqual([1, 8]);
  expect(server.logged.warn).toEqual([]);
});

test("strings are cut and rejoined, also as a step of an ensemble with larger batches", async () => {
  const text = (role, name) => `${role} { name: "${name}" data_type: TYPE_STRING dims: 2 }`;
  const server = await start({
    "m/config.pbtxt": SPLIT,
    "m/1/model.ts":
      model(`inputs: { x: { datatype: "BYTES", dims: [2] } }, outputs: { y: { datatype: "BYTES", dims: [2] } },
      maxBatchSize: 2, instances: 2, execute: ({ inputs }) => ({ y: inputs.x.strings.map((word) => word + "!") })`),
    "e/1": emptyFolder,
    "e/config.pbtxt": `max_batch_size: 9 ${text("input", "in")} ${text("output", "out")} ${steps(["m x=in -> y=out"])}`,
  });
  const words = upTo(14).map((n) => "é".repeat(n));
  const { outputs } = await server.infer("e", { in: { data: words, shape: [7, 2] } });
  expect(plain(outputs.out)).toEqual({ shape: [7, 2], data: words.map((word) => `${word}!`) });
});

test("a small request waits for one piece, and not for the whole of a large one", async () => {
  const server = await start(LOGGING);
  const large = server.infer("m", rows(upTo(12).map((n) => 100 + n)));
  await server.heard("began 100;");
  const small = server.infer("m", rows([7]));
  writeFileSync(`${server.root}/m/go`, "");
  await Promise.all([large, small]);
  await server.heard("began 108;");
  expect(begun(server)).toEqual([100, 7, 104, 108]);
});

test("a failed piece, or a cancellation, ends the request and runs no more of it", async () => {
  const server = await start(LOGGING);
  expect(await failure(server.infer("m", rows(upTo(40))))).toEqual({
    code: "invalid_argument",
    message: "unlucky",
  });
  const [running, queued] = [new AbortController(), new AbortController()];
  const first = failure(server.infer("m", rows(upTo(12).map((n) => 100 + n)), running));
  await server.heard("began 100;");
  const second = failure(server.infer("m", rows(upTo(12).map((n) => 200 + n)), queued));
  for (const controller of [queued, running]) controller.abort();
  expect([(await first).code, (await second).code]).toEqual(["cancelled", "cancelled"]);
  writeFileSync(`${server.root}/m/go`, "");
  await server.infer("m", rows([7]));
  await server.heard("began 7;");
  expect(begun(server)).toEqual([0, 4, 8, 12, 100, 7]);
});

test("pieces whose outputs do not fit together give an error that says which", async () => {
  const server = await start({
    "m/config.pbtxt": SPLIT,
    "m/1/model.ts": model(`outputs: { y: { datatype: "INT32", dims: [-1] } }, maxBatchSize: 1,
      execute: ({ inputs }) => ({ y: Array(inputs.x.data[0]).fill(0) })`),
  });
  expect((await failure(server.infer("m", rows([2, 2, 3])))).message).toContain(
    "output 'y' should be INT32 [1,2] for piece 3, but was INT32 [1,3]",
  );
});

test("a model that cannot be split says so at load", async () => {
  const tree = (name, members) => ({
    [`${name}/config.pbtxt`]: SPLIT,
    [`${name}/1/model.ts`]: model(members),
  });
  expect(
    await loadErrors({ ...tree("a", "execute() {}"), ...tree("b", "maxBatchSize: 2, async *stream() {}") }),
  ).toEqual({
    a: expect.stringContaining("'split_oversize' needs a model that batches"),
    b: expect.stringContaining("'split_oversize' does not go with a decoupled model"),
  });
});
