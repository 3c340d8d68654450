import { describe, expect, onTestFinished, test } from "vitest";
import { parseTimeout } from "../../src/protocols/grpc/timeout.js";
import { connectGrpc, HEALTH, inferMessage } from "../support/grpc.js";
import { call, infer, metric, pending } from "../support/http.js";
import { eventually, expectCleanExit, useGrpc, useServer } from "../support/shared-server.js";
import { int32Input } from "../support/tensors.js";
import { puppet } from "../workers/models.js";
import { input, startModels } from "../workers/support.js";

const ONE = [int32Input([1])];
const EXCEEDED = { status: "4", error: "Deadline Exceeded" };
const within = (timeout) => ({ headers: { "grpc-timeout": timeout } });

test.each([
  ["2H", 7_200_000],
  ["3M", 180_000],
  ["99999999S", 99_999_999_000],
  ["007m", 7],
  ["1500u", 1.5],
  ["250000n", 0.25],
])("a timeout of %s is %d ms", (header, ms) => {
  expect(parseTimeout(header)).toBeCloseTo(ms, 9);
});

// These clients never give up by themselves, and `gate` never runs a batch that is not full.
describe("grpc-timeout", () => {
  const server = useServer();
  const grpc = useGrpc(server);
  const cancellations = () => metric(server, "nv_inference_request_failure", "gate", 'reason="CANCELED",');

  test.each([
    ["ModelInfer", 1],
    ["ModelStreamInfer", 3],
  ])("ends %s, and cancels what it had queued", async (method, count) => {
    const before = await cancellations();
    const open = grpc.open(method, within("500m"));
    for (let i = 0; i < count; i++) open.send(inferMessage("gate", ONE));
    expect(await open.result()).toMatchObject({ ...EXCEEDED, messages: [] });
    expect(await pending(server, "gate")).toBe(0);
    expect(await cancellations()).toBe(before + count);
  });

  test("each call has its own, and a stream keeps the answers that came in time", async () => {
    const patient = grpc.open("ModelInfer", within("1H")).send(inferMessage("gate", ONE));
    const watch = grpc.open("Watch", { service: HEALTH, ...within("500m") }).send({});
    expect(await watch.end().result()).toMatchObject({ ...EXCEEDED, messages: [{ status: "SERVING" }] });
    expect(await pending(server, "gate")).toBe(1);
    patient.stream.destroy(new Error("left"));
    await eventually(() => pending(server, "gate")).toBe(0);
  });

  test("ends a call whose message never comes", async () => {
    expect(await grpc.open("ModelInfer", within("1u")).result()).toMatchObject(EXCEEDED);
  });

  test.each(["ModelInfer", "ModelStreamInfer"])("of zero ends %s before it runs", async (method) => {
    const result = await grpc.call(method, inferMessage("echo_INT32", ONE), within("0n"));
    expect(result).toMatchObject({ ...EXCEEDED, messages: [] });
  });

  // A timer that was left behind would also keep the server from its clean exit.
  test.each(["1H", "99999999H"])("of %s leaves a slow call alone", async (timeout) => {
    const open = grpc.open("ModelInfer", within(timeout));
    await grpc.open("ModelInfer", within("20m")).result();
    expect((await open.send(inferMessage("echo_INT32", ONE)).end().result()).status).toBe("OK");
  });

  test.each(["", "5", "S", "-1S", "1.5S", "1s", "1 S", "123456789m"])(
    "of '%s' is refused",
    async (timeout) => {
      const result = await grpc.call("ModelStreamInfer", inferMessage("echo_INT32", ONE), within(timeout));
      expect(result).toMatchObject({ status: "INVALID_ARGUMENT", messages: [] });
      expect(result.error).toContain(`malformed grpc-timeout '${timeout}'`);
    },
  );
});

test("deadlines pass while the model is busy, and what was queued never runs", async () => {
  const server = await startModels(puppet("m", "javascript"));
  const grpc = connectGrpc(server.grpc);
  onTestFinished(grpc.close);
  const x = [{ ...input([0]), bytes: Buffer.alloc(4) }];
  const release = server.hold("m.execute");
  const running = grpc.call("ModelInfer", inferMessage("m", x), within("1S"));
  await server.reached("m.execute");
  expect(await grpc.call("ModelInfer", inferMessage("m", x), within("50m"))).toMatchObject(EXCEEDED);
  expect(await running).toMatchObject(EXCEEDED);
  release();
  await server.y("m");
  expect(server.began("m.execute")).toHaveLength(2);
  grpc.close();
  await expectCleanExit(server);
});

describe("Retry-After", () => {
  const server = useServer(["--max-queue-size=1"]);
  const grpc = useGrpc(server);

  test("comes with every 503, and with nothing else", async () => {
    const waiting = grpc.open("ModelInfer").send(inferMessage("gate", ONE));
    await eventually(() => pending(server, "gate")).toBe(1);
    const generate = (route) => call(server.http, `/v2/models/gate/${route}`, { body: '{"IN":[1]}' });
    const replies = [
      await infer(server, "gate", ONE),
      await generate("generate"),
      await infer(server, "echo_INT32", ONE),
      await infer(server, "absent", ONE),
    ];
    expect(replies.map(({ status, headers }) => [status, headers["retry-after"]])).toEqual([
      [503, "1"],
      [503, "1"],
      [200, undefined],
      [404, undefined],
    ]);
    waiting.stream.destroy(new Error("left"));
  });
});
