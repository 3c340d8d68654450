import { expect, test } from "vitest";
import { call, infer } from "../support/http.js";
import { eventually } from "../support/shared-server.js";
import { puppet } from "../workers/models.js";
import { input, startModels } from "../workers/support.js";
import { adder, END, START, STATEFUL, serveAdders } from "./adders.js";

test("a stopping server refuses new sequences, and listens until the live ones end, in replaced copies too", async () => {
  const server = await serveAdders(adder("m", 100, STATEFUL), {
    modelControlMode: "explicit",
    loadModels: ["m"],
  });
  const at = await server.listen();
  const send = async (sequence_id, flags) => {
    const { status, json } = await infer(at, "m", [input([1])], { parameters: { sequence_id, ...flags } });
    return status === 200 ? json.outputs[0].data[0] : `${status} ${json.error}`;
  };
  await send(1, START);
  server.edit({ "m/1/amount": "200" });
  await server.loadModel("m");
  await send(2, START);

  const closed = server.close();
  expect((await call(at.http, "/v2/health/ready")).status).toBe(400);
  expect(await send(3, START)).toMatch(/^503 .*Server is stopping/);
  expect([await send(2, END), await send(1), await send(1, END)]).toEqual([202, 102, 103]);
  await closed;
  expect(server.began("m.teardown")).toHaveLength(4);
});

test("during --shutdown-delay-secs the server is unready and still serves", async () => {
  const server = await startModels(puppet("m", "javascript"), ["--shutdown-delay-secs=600"]);
  process.kill(server.pid, "SIGTERM");
  await eventually(() => server.isReady()).toBe(false);
  expect([(await server.ask("m")).status, (await call(server.http, "/v2/health/live")).status]).toEqual([
    200, 200,
  ]);
});

test("the delay does not count against --exit-timeout-secs", async () => {
  const { status, output } = await (
    await startModels({}, ["--shutdown-delay-secs=2", "--exit-timeout-secs=1"])
  ).stop();
  expect(output).toMatch(/still serving for 2 s.*Waiting for in-flight/s);
  expect(status).toBe(0);
});
