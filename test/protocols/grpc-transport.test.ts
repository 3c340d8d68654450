import { once } from "node:events";
import { expect, test } from "vitest";
import { encodeInfer, framed, HEALTH } from "../support/grpc.js";
import { openSocket } from "../support/http.js";
import { useGrpc, useServer } from "../support/shared-server.js";
import { int32Input, int32s, times } from "../support/tensors.js";

// The usual queue takes a burst of 2,000 only while the machine is quick.
const server = useServer(["--max-queue-size=2000"]);
const channel = useGrpc(server);

const MESSAGE = encodeInfer("echo_INT32", [int32Input([1, 2, 3])]);
// It waits for a fuller batch, so no answer can come before the fault that follows it.
const WAITING = framed(encodeInfer("gate", [int32Input([1])]));

test("a message may arrive a byte at a time", async () => {
  const call = channel.open("ModelInfer");
  for (const byte of framed(MESSAGE))
    await new Promise((written) => call.stream.write(Buffer.of(byte), written));
  const { status, reply } = await call.end().result();
  expect([status, int32s(reply.raw_output_contents[0])]).toEqual(["OK", [1, 2, 3]]);
});

test("a call may carry the parameter that Triton's C++ client always sends", async () => {
  const parameters = { triton_enable_empty_final_response: { bool_param: false } };
  expect((await channel.infer("echo_INT32", [int32Input([1])], { parameters })).status).toBe("OK");
});

test("metadata beyond 16 KiB is refused, for a call that would stay open too", async () => {
  const carrying = (bytes) => ({ headers: { "x-note": "n".repeat(bytes) } });
  expect((await channel.call("ModelInfer", framed(MESSAGE), carrying(15_000))).status).toBe("OK");
  for (const method of ["ModelInfer", "ModelStreamInfer"]) {
    expect(await channel.open(method, carrying(17_000)).result()).toMatchObject({
      status: "INVALID_ARGUMENT",
      error: expect.stringContaining("exceeds the limit of 16384"),
    });
  }
});

test("one connection carries many calls at once", async () => {
  const results = await Promise.all(
    times(2000, (value) => channel.infer("echo_INT32", [int32Input([value])])),
  );
  expect(results.map(({ reply }) => int32s(reply.raw_output_contents[0])[0])).toEqual(times(2000, Number));
});

test.each([
  ["no message", Buffer.alloc(0), "exactly one message, but got 0"],
  ["two messages", Buffer.concat([WAITING, WAITING]), "exactly one message, but got 2"],
  ["half a header", Buffer.of(0, 0), "ends inside a gRPC message"],
  ["half a message", framed(MESSAGE).subarray(0, 20), "ends inside a gRPC message"],
  ["an unknown flag", framed(MESSAGE, 2), "compressed flag is 2"],
  ["a length of 4 GB", framed(MESSAGE, 0, 2 ** 32 - 1), "exceeds the maximum allowed value"],
  ["bytes that are not protobuf", framed(Buffer.of(0x0a, 0x7f, 1)), "malformed"],
])("a call with %s is refused, and the connection lives on", async (_, bytes, fragment) => {
  for (const method of ["ModelInfer", "ModelMetadata"]) {
    expect(await channel.call(method, bytes)).toMatchObject({
      status: "INVALID_ARGUMENT",
      error: expect.stringContaining(fragment),
    });
  }
  expect((await channel.call("ServerLive")).reply).toEqual({ live: true });
});

test("a health watch takes exactly one message", async () => {
  const watch = channel.open("Watch", { service: HEALTH }).send({}).send({});
  expect((await watch.end().result()).status).toBe("INVALID_ARGUMENT");
});

test.each([
  [{ ":path": "/inference.GRPCInferenceService/Absent" }, "UNIMPLEMENTED", "there is no method"],
  [{ "content-type": "application/json" }, "INVALID_ARGUMENT", "this port speaks gRPC"],
  [{ ":method": "PUT" }, "INVALID_ARGUMENT", "this port speaks gRPC"],
])("a call with the headers %j is refused", async (headers, status, fragment) => {
  expect(await channel.call("ServerLive", {}, { headers })).toMatchObject({
    status,
    error: expect.stringContaining(fragment),
  });
});

test("a client that speaks HTTP/1 is disconnected, and harms nobody", async () => {
  const socket = await openSocket(server.grpc);
  socket.resume().write("GET /v2/health/live HTTP/1.1\r\nHost: localhost\r\n\r\n");
  await once(socket, "close").catch(() => {});
  expect((await channel.call("ServerLive")).status).toBe("OK");
});
