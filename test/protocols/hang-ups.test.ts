import { once } from "node:events";
import { constants } from "node:http2";
import { gzipSync } from "node:zlib";
import { afterEach, describe, expect, test } from "vitest";
import { connectGrpc, encodeInfer, framed } from "../support/grpc.js";
import {
  BINARY_OUTPUT,
  call,
  infer,
  inferPath,
  inferRequest,
  metric,
  openSocket,
  pending,
  wireRequest,
} from "../support/http.js";
import { eventually, useGrpc, useServer } from "../support/shared-server.js";
import { int32Input, pattern, times } from "../support/tensors.js";

/** A larger body would also be charged for each piece that it arrives in. */
const BUDGET = 16 << 20;
/** What a request costs the queue beside its tensors. */
const OVERHEAD = 1024;
const JSON_LENGTH = 1024;

const server = useServer([`--max-queue-bytes=${BUDGET}`, "--grpc-infer-response-compression-level=low"]);
const channel = useGrpc(server);

const ONE = [int32Input([1])];
const cancellations = () => metric(server, "nv_inference_request_failure", "gate", 'reason="CANCELED",');

describe("a client that leaves while its requests are queued takes them along", () => {
  async function overHttp(count, leave) {
    const socket = await openSocket(server.http);
    for (let i = 0; i < count; i++) socket.write(wireRequest("gate", inferRequest(ONE)));
    return () => leave(socket);
  }
  function overGrpc(method, count, leave) {
    const own = connectGrpc(server.grpc);
    const open = own.open(method);
    for (let i = 0; i < count; i++) open.send(framed(encodeInfer("gate", ONE)));
    return () => leave(open.stream, own.session);
  }
  const reset = (stream) => stream.close(constants.NGHTTP2_CANCEL);

  test.each([
    ["HTTP, closed", 1, () => overHttp(1, (socket) => socket.destroy())],
    ["HTTP, reset", 1, () => overHttp(1, (socket) => socket.resetAndDestroy())],
    ["HTTP, pipelined", 3, () => overHttp(3, (socket) => socket.destroy())],
    ["a gRPC call, reset", 1, () => overGrpc("ModelInfer", 1, reset)],
    ["a gRPC call, disconnected", 1, () => overGrpc("ModelInfer", 1, (_, session) => session.destroy())],
    ["a gRPC stream, reset", 3, () => overGrpc("ModelStreamInfer", 3, reset)],
    [
      "a gRPC stream, disconnected",
      3,
      () => overGrpc("ModelStreamInfer", 3, (_, session) => session.destroy()),
    ],
  ])("%s", async (_, count, send) => {
    const before = await cancellations();
    const leave = await send();
    await eventually(() => pending(server, "gate")).toBe(count);
    leave();
    await eventually(() => pending(server, "gate")).toBe(0);
    expect(await cancellations()).toBe(before + count);
  });
});

describe("clients that leave at any moment harm nobody", () => {
  const VALUES = pattern(60_000, 1);
  const INPUTS = [int32Input(VALUES)];
  const LARGE_REPLY = [int32Input([2_000_000], [1])];

  /** Where to cut a request: in its head, at the edges of its body, and not at all. */
  const cuts = (bytes) => [1, 4, 30, 200, bytes.length >> 1, bytes.length - 1, bytes.length];

  /** Runs `misbehave` while others check their answers. */
  async function underLoad(misbehave) {
    let done = false;
    const bystanders = times(4, async (seed) => {
      const input = int32Input(pattern(VALUES.length, seed + 2));
      do {
        const echoed =
          seed % 2
            ? (await infer(server, "echo_INT32", [input], BINARY_OUTPUT)).binary
            : (await channel.infer("echo_INT32", [input])).reply.raw_output_contents[0];
        expect(input.bytes.equals(echoed)).toBe(true);
      } while (!done);
    });
    await Promise.all([...bystanders, misbehave().finally(() => (done = true))]);
  }

  afterEach(async () => {
    const statusFor = async (bodyLength) => {
      const bytes = Buffer.alloc(bodyLength - JSON_LENGTH);
      const input = { name: "IN", datatype: "UINT8", shape: [1, bytes.length], bytes };
      const request = inferRequest([input], BINARY_OUTPUT, JSON_LENGTH);
      return (await call(server.http, inferPath("echo_UINT8"), request)).status;
    };
    // This is received, and only then found too large to queue, if not one byte for receiving is still taken.
    await eventually(() => statusFor(BUDGET)).toBe(400);
    // And this fits only if not one byte for waiting is.
    await eventually(() => statusFor(BUDGET - OVERHEAD)).toBe(200);
  });

  test("over HTTP", async () => {
    const binary = inferRequest(INPUTS, BINARY_OUTPUT);
    const requests = [
      binary,
      inferRequest([{ ...INPUTS[0], bytes: undefined, data: [...VALUES] }]),
      {
        body: gzipSync(binary.body),
        headers: { ...binary.headers, "content-encoding": "gzip", "accept-encoding": "gzip" },
      },
    ].map((request) => wireRequest("echo_INT32", request));
    // The one that waits goes last: while replies are stuck behind it, Node does not read the socket at all.
    requests.push(Buffer.concat([...requests, wireRequest("gate", binary)]));

    await underLoad(async () => {
      for (const leave of ["destroy", "resetAndDestroy", "end"]) {
        for (const bytes of requests) {
          for (const cut of cuts(bytes)) {
            const socket = await openSocket(server.http);
            socket.resume().write(bytes.subarray(0, cut), () => socket[leave]());
            await new Promise((closed) => socket.once("close", closed));
          }
        }
      }
      for (const members of [BINARY_OUTPUT, {}]) {
        const socket = await openSocket(server.http);
        socket.write(Buffer.concat(times(2, () => wireRequest("count", inferRequest(LARGE_REPLY, members)))));
        await once(socket, "readable");
        socket.destroy();
      }
    });
  });

  test.each(["ModelInfer", "ModelStreamInfer"])("over gRPC's %s", async (method) => {
    const message = encodeInfer("echo_INT32", INPUTS);
    const requests = [framed(message), framed(gzipSync(message), 1), framed(encodeInfer("gate", INPUTS))];
    requests.push(Buffer.concat(requests));

    await underLoad(async () => {
      for (const accepted of ["identity", "gzip"]) {
        const headers = { "grpc-encoding": "gzip", "grpc-accept-encoding": accepted };
        for (const bytes of requests) {
          for (const cut of cuts(bytes)) {
            const own = connectGrpc(server.grpc);
            // Resets share the bystanders' connection.
            const [reset, dropped] = [channel, own].map((via) => via.open(method, { headers }).stream);
            await Promise.all(
              [reset, dropped].map(
                (stream) => new Promise((sent) => stream.write(bytes.subarray(0, cut), sent)),
              ),
            );
            reset.destroy(new Error("left"));
            own.close();
          }
        }
        const own = connectGrpc(server.grpc);
        const streams = [channel, own].map(
          (via) => via.open(method, { headers }).send(framed(encodeInfer("count", LARGE_REPLY))).stream,
        );
        await Promise.all(streams.map((stream) => once(stream, "response")));
        streams[0].destroy(new Error("left"));
        own.close();
      }
    });
  });
});
