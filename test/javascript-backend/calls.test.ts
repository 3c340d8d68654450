import { expect, test } from "vitest";
import { ABORTED, DOUBLE, failure, model, row, start, x } from "./support.js";

/** Holds each request until it is cancelled. */
const HOLDER = model(
  `maxConcurrentExecutions: 8, async execute({ id, signal, log }) {
    log.info("holding " + id);
    await aborted(signal);
    log.info("released " + id);
    return { y: 0 };
  }`,
  ABORTED,
);

test("a call carries its options, and its errors keep their codes", async () => {
  const server = await start({
    "inner/config.pbtxt": "version_policy { all {} }",
    "inner/1/model.js": model(
      `execute: ({ id, parameters }) => ({ y: Number(id) + Number(parameters.add) })`,
    ),
    "inner/2/model.js": model(DOUBLE),
    "outer/1/model.js": model(`async execute({ inputs, parameters: { callee }, infer }) {
      const options = { version: 1, id: "100", parameters: { add: 20 }, outputs: ["y"] };
      const [old, latest] = await Promise.all([infer(callee, inputs, options), infer(callee, inputs)]);
      return { y: old.outputs.y.data[0] + latest.outputs.y.data[0] };
    }`),
  });
  const call = (callee) => server.y("outer", x(3), { parameters: { callee } });
  expect(await call("inner")).toBe(126);
  expect(await failure(call("absent"))).toEqual({
    code: "not_found",
    message: expect.stringContaining("absent"),
  });
});

test("a call that waits for its own execution is an error, and a stream holds none", async () => {
  const server = await start({
    "loop/1/model.js": model(`execute: async ({ inputs, infer }) => (await infer("loop", inputs)).outputs`),
    "down/1/model.js": model(`async *stream({ inputs: { x: { data: [n] } }, inferStream }) {
      yield { y: n };
      if (n === 0) return;
      for await (const { outputs } of inferStream("down", { x: { data: Int32Array.of(n - 1) } })) yield outputs;
    }`),
    "sum/1/model.js": model(`async execute({ inputs, inferStream }) {
      let y = 0;
      for await (const { outputs } of inferStream("down", inputs)) y += outputs.y.data[0];
      return { y };
    }`),
  });
  expect((await failure(server.infer("loop", x(1)))).message).toMatch(/never/);
  expect(await server.y("sum", x(4))).toBe(10);
});

test("calls are cancelled with their request or by their own signal, and the worker lives on", async () => {
  const server = await start({
    "holder/1/model.js": HOLDER,
    "m/1/model.js": model(`async execute({ id, inputs, infer }) {
      if (id === "own") {
        const controller = new AbortController();
        const call = infer("holder", inputs, { signal: controller.signal });
        controller.abort();
        return { y: await call.catch((error) => Number(error instanceof NesoError && error.code === "cancelled")) };
      }
      const [a, b] = ["a", "b"].map((id) => infer("holder", inputs, { id }));
      await a;
      await b;
    }`),
  });
  const controller = new AbortController();
  const outcome = failure(server.infer("m", x(1), { signal: controller.signal }));
  await Promise.all([server.heard("holding a"), server.heard("holding b")]);
  controller.abort();
  await Promise.all([server.heard("released a"), server.heard("released b")]);
  expect((await outcome).code).toBe("cancelled");
  expect(await server.y("m", x(1), { id: "own" })).toBe(1);
  expect(server.logged.error).toEqual([]);
});

test("a batch's call stands until all of its requests are cancelled", async () => {
  const server = await start({
    "holder/1/model.js": HOLDER,
    "m/1/model.js": model(`maxBatchSize: 2, async executeBatch({ requests, infer, signal, log }) {
      const inputs = { x: { data: Int32Array.of(1) } };
      const shared = infer("holder", inputs, { id: "shared" });
      await requests[0].infer("holder", inputs, { id: "first" }).catch(() => {});
      log.info("batch aborted: " + signal.aborted);
      await shared;
    }`),
  });
  const controllers = [new AbortController(), new AbortController()];
  const outcomes = controllers.map(({ signal }) => failure(server.infer("m", row(1), { signal })));
  await Promise.all([server.heard("holding shared"), server.heard("holding first")]);
  controllers[0].abort();
  await Promise.all([server.heard("released first"), server.heard("batch aborted: false")]);
  expect(server.lines()).not.toContain("released shared");
  controllers[1].abort();
  await server.heard("released shared");
  expect((await Promise.all(outcomes)).map(({ code }) => code)).toEqual(["cancelled", "cancelled"]);
});
