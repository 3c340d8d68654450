import { once } from "node:events";
import { expect, test } from "vitest";
import { connectGrpc, encodeInfer, framed, HEALTH, inferMessage } from "../support/grpc.js";
import {
  BINARY_OUTPUT,
  infer,
  inferRequest,
  metric,
  openSocket,
  pending,
  readReplies,
  requestHead,
  statistics,
  wireRequest,
} from "../support/http.js";
import { eventually, expectCleanExit, serveModels } from "../support/shared-server.js";
import { startStockClients } from "../support/stock-clients.js";
import { bytesOf, int32Input, int32s, pattern, times } from "../support/tensors.js";

const LIVE = requestHead("GET", "/v2/health/live", {});
/** Far more than the sockets between the server and a client can hold. */
const LARGE = 8_000_000;

/** Waits until the server has taken in what was sent to it so far. */
const roundTrip = (server) => statistics(server, "gate");

async function beginStopping(server) {
  const stopped = expectCleanExit(server);
  // It is awaited by the test, which may fail first.
  stopped.catch(() => {});
  await server.waitForOutput("Waiting for in-flight requests to complete.");
  await eventually(() =>
    openSocket(server.http).then(
      (socket) => void socket.destroy(),
      ({ code }) => code,
    ),
  ).toBe("ECONNREFUSED");
  return { stopped };
}

test("idle clients do not hold up the exit", async () => {
  const server = await serveModels();
  const triton = startStockClients(server);
  for (const way of ["binary", "grpc"]) await triton.infer(way, "echo_INT32", [int32Input([1])]);
  // These never close their side, as a client does that looks at its connection only when it needs it.
  const [used, ...unused] = await Promise.all(
    [server.http, server.http, server.grpc, server.metrics].map((address) =>
      openSocket(address, { allowHalfOpen: true }),
    ),
  );
  used.write(LIVE);
  await readReplies(used, 1);
  const frozenSocket = await openSocket(server.grpc, { allowHalfOpen: true });
  frozenSocket.write(
    Buffer.concat([Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), Buffer.of(0, 0, 0, 4, 0, 0, 0, 0, 0)]),
  );

  const channel = connectGrpc(server.grpc);
  const stream = channel.open("ModelStreamInfer").send(inferMessage("echo_INT32", [int32Input([1])]));
  const watch = channel.open("Watch", { service: HEALTH }).send({}).end();
  const reflection = channel
    .open("ServerReflectionInfo", { service: "grpc.reflection.v1.ServerReflection" })
    .send({ list_services: "*" });
  const refused = channel.open("ModelInfer").send(inferMessage("absent", []));
  await Promise.all([stream.replies(1), watch.replies(1), reflection.replies(1), refused.result()]);

  try {
    await expectCleanExit(server);
  } finally {
    triton.close();
    for (const socket of [used, frozenSocket, ...unused]) socket.destroy();
  }
  const stopping = { status: "UNAVAILABLE", error: "Server is stopping" };
  for (const open of [stream, watch, reflection]) expect(await open.result()).toMatchObject(stopping);
  expect(watch.messages).toEqual([{ status: "SERVING" }, { status: "NOT_SERVING" }]);
});

test.each(["SIGTERM", "SIGINT"])("%s answers the requests that are queued", async (signal) => {
  const server = await serveModels();
  const channel = connectGrpc(server.grpc);
  const socket = await openSocket(server.http);
  for (const index of [1, 2, 3])
    socket.write(wireRequest("lookup", inferRequest([int32Input([index])], BINARY_OUTPUT)));
  const unary = channel.infer("lookup", [int32Input([4])]);
  const stream = channel.open("ModelStreamInfer");
  for (const index of [5, 6]) stream.send(inferMessage("lookup", [int32Input([index])]));
  await eventually(() => pending(server, "lookup")).toBe(6);

  const exited = server.stop(signal);
  const answers = [
    ...(await readReplies(socket, 3)).map(({ binary }) => binary),
    (await unary).reply.raw_output_contents[0],
    ...(await stream.result()).messages.map(({ infer_response }) => infer_response.raw_output_contents[0]),
  ];
  expect(answers.flatMap(int32s)).toEqual([10, 20, 30, 40, 50, 60]);
  expect((await exited).status).toBe(0);
  expect(server.output).toContain("successfully unloaded 'lookup' version 1");
});

test("requests that have begun to arrive are answered, and metrics stay up meanwhile", async () => {
  const server = await serveModels();
  const input = int32Input([1, 2, 3]);
  const overHttp = wireRequest("gate", inferRequest([input], BINARY_OUTPUT));
  const cuts = [10, overHttp.length - 5];
  const sockets = await Promise.all(cuts.map(() => openSocket(server.http)));
  for (const [at, cut] of cuts.entries()) sockets[at].write(overHttp.subarray(0, cut));
  // Its refusal has been sent, but its body has not all come.
  const refused = await openSocket(server.http);
  const unknown = wireRequest("absent", inferRequest([input]));
  refused.write(unknown.subarray(0, -5));
  await readReplies(refused, 1);
  const overGrpc = framed(encodeInfer("gate", [input]));
  const channel = connectGrpc(server.grpc);
  const unary = channel.open("ModelInfer").send(overGrpc.subarray(0, 10));
  await channel.call("ServerLive");
  await roundTrip(server);

  const { stopped } = await beginStopping(server);
  expect(await pending(server, "gate")).toBe(0);
  refused.write(unknown.subarray(-5));
  for (const [at, cut] of cuts.entries()) {
    sockets[at].write(overHttp.subarray(cut));
    expect((await readReplies(sockets[at], 1))[0]).toMatchObject({
      binary: input.bytes,
      headers: { connection: "close" },
    });
  }
  expect((await unary.send(overGrpc.subarray(10)).end().result()).reply.raw_output_contents).toEqual([
    input.bytes,
  ]);
  await stopped;
});

test("replies that are still being read are sent to their end", async () => {
  const server = await serveModels();
  const inputs = [int32Input([LARGE], [1])];
  const socket = await openSocket(server.http);
  socket.write(wireRequest("count", inferRequest(inputs, BINARY_OUTPUT)));
  const channel = connectGrpc(server.grpc);
  const unary = channel.open("ModelInfer").send(inferMessage("count", inputs)).end();
  const stream = channel.open("ModelStreamInfer").send(inferMessage("count", inputs));
  await eventually(() => metric(server, "nv_inference_request_success", "count")).toBe(3);

  const { stopped } = await beginStopping(server);
  const expected = bytesOf(pattern(LARGE));
  expect(expected.equals((await readReplies(socket, 1))[0].binary)).toBe(true);
  const [first, second] = await Promise.all([unary.result(), stream.result()]);
  expect([first.status, second.status]).toEqual(["OK", "UNAVAILABLE"]);
  expect(expected.equals(first.reply.raw_output_contents[0])).toBe(true);
  expect(expected.equals(second.reply.infer_response.raw_output_contents[0])).toBe(true);
  await stopped;
});

test("under load, each request is answered rightly or not taken at all", async () => {
  const server = await serveModels();
  const channel = connectGrpc(server.grpc);
  let answered = 0;
  const clients = times(16, async (seed) => {
    const input = int32Input(pattern(5000, seed));
    const send = async () =>
      seed % 2
        ? (await infer(server, "echo_INT32", [input], BINARY_OUTPUT)).binary
        : (await channel.infer("echo_INT32", [input])).reply.raw_output_contents[0];
    for (;;) {
      const echoed = await send().catch(() => undefined);
      if (echoed === undefined) return;
      expect(input.bytes.equals(echoed)).toBe(true);
      answered++;
    }
  });
  await eventually(() => answered).toBeGreaterThan(200);
  await Promise.all([expectCleanExit(server), ...clients]);
});

test.each([
  ["a model that never finishes", wireRequest("endless", inferRequest([int32Input([1], [1])]))],
  ["a body that never arrives", wireRequest("gate", inferRequest([int32Input([1])])).subarray(0, -1)],
])("%s overruns --exit-timeout-secs, and the status is 1", async (_, bytes) => {
  const server = await serveModels(["--exit-timeout-secs=1"]);
  const socket = await openSocket(server.http);
  socket.write(Buffer.concat([LIVE, bytes]));
  await readReplies(socket, 1);
  const closed = once(socket.resume(), "close").catch(() => {});
  expect(await server.stop()).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("Exit timeout expired"),
  });
  await closed;
});
