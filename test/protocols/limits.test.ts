import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { framed } from "../support/grpc.js";
import {
  BINARY_OUTPUT,
  call,
  infer,
  inferPath,
  inferRequest,
  metric,
  openSocket,
  pending,
  readReplies,
  requestHead,
  wireRequest,
} from "../support/http.js";
import { eventually, useGrpc, useServer } from "../support/shared-server.js";
import { int32Input, pattern, times } from "../support/tensors.js";

const MAX_INPUT = 800_000;
const MAX_QUEUE = 1_000_000;
const server = useServer([`--http-max-input-size=${MAX_INPUT}`, `--max-queue-bytes=${MAX_QUEUE}`]);
const channel = useGrpc(server);

const PATH = inferPath("echo_INT32");
const BOMB = gzipSync(Buffer.alloc(100_000_000), { level: 1 });
const refusal = (status, fragment) => ({ status, json: { error: expect.stringContaining(fragment) } });
const bodyOfSize = (size) => inferRequest([int32Input([1])], {}, size - 4);

describe("--http-max-input-size", () => {
  test("lets through a body of exactly that size", async () => {
    expect((await call(server.http, PATH, bodyOfSize(MAX_INPUT))).status).toBe(200);
  });

  test("refuses a longer one before it is sent", async () => {
    const socket = await openSocket(server.http);
    socket.write(requestHead("POST", PATH, { "content-length": MAX_INPUT + 1 }));
    const [reply] = await readReplies(socket, 1);
    expect(reply).toMatchObject(
      refusal(
        400,
        `request JSON size of ${MAX_INPUT + 1} bytes exceeds the maximum allowed input size of ${MAX_INPUT}`,
      ),
    );
    expect(reply.json.error).toContain("Use --http-max-input-size to increase the limit.");
    socket.destroy();
  });

  test("keeps the connection of a client that sends it all the same", async () => {
    const socket = await openSocket(server.http);
    socket.write(Buffer.concat([5_000_000, 1000].map((size) => wireRequest("echo_INT32", bodyOfSize(size)))));
    expect((await readReplies(socket, 2)).map(({ status }) => status)).toEqual([400, 200]);
    socket.destroy();
  });

  test("stops a chunked body when it passes the limit", async () => {
    const { headers, body } = bodyOfSize(MAX_INPUT + 1);
    const reply = await call(server.http, PATH, {
      body,
      headers: { ...headers, "transfer-encoding": "chunked" },
    });
    expect(reply).toMatchObject(refusal(400, "exceeds the maximum allowed input size"));
  });

  test("applies to a body once it is decompressed", async () => {
    const reply = await call(server.http, PATH, { body: BOMB, headers: { "content-encoding": "gzip" } });
    expect(reply).toMatchObject(refusal(400, `exceeds the maximum allowed value of ${MAX_INPUT} bytes`));
  });

  test("applies to tensors that are larger than their JSON", async () => {
    const input = { name: "IN", datatype: "FP64", shape: [1, 150_000], data: Array(150_000).fill(0) };
    expect(await infer(server, "echo_FP64", [input])).toMatchObject(
      refusal(400, "exceeds the maximum allowed value"),
    );
  });
});

describe("--max-queue-bytes", () => {
  const tooLarge = {
    status: "INVALID_ARGUMENT",
    error: expect.stringContaining("exceeds the maximum allowed value"),
  };

  test("refuses a gRPC message by its length, before it is sent", async () => {
    expect(
      await channel
        .open("ModelInfer")
        .send(framed(Buffer.alloc(0), 0, MAX_QUEUE + 1))
        .result(),
    ).toMatchObject(tooLarge);
  });

  test("applies to a gRPC message once it is decompressed", async () => {
    expect(
      await channel.call("ModelInfer", framed(BOMB, 1), { headers: { "grpc-encoding": "gzip" } }),
    ).toMatchObject(tooLarge);
  });

  test("applies to typed contents that are larger than their message", async () => {
    const input = {
      name: "IN",
      datatype: "INT64",
      shape: [1, 150_000],
      contents: { int64_contents: Array(150_000).fill(0) },
    };
    expect(await channel.infer("echo_INT64", [input])).toMatchObject(tooLarge);
  });

  test("refuses requests while the queues are full, and takes them again afterwards", async () => {
    const large = [int32Input(pattern(150_000))];
    const leaving = new AbortController();
    const waiting = call(server.http, inferPath("gate"), { ...inferRequest(large), signal: leaving.signal });
    await eventually(() => pending(server, "gate")).toBe(1);

    expect(await infer(server, "echo_INT32", large)).toMatchObject(
      refusal(503, "Exceeds maximum queue size"),
    );
    expect(await channel.infer("echo_INT32", large)).toMatchObject({
      status: "UNAVAILABLE",
      error: expect.stringContaining("Exceeds maximum queue size"),
    });
    expect(await metric(server, "nv_inference_request_failure", "echo_INT32", 'reason="REJECTED",')).toBe(2);
    expect((await infer(server, "echo_INT32", [int32Input([1])])).status).toBe(200);

    leaving.abort();
    await expect(waiting).rejects.toThrow("aborted");
    await eventually(() => pending(server, "gate")).toBe(0);
    expect((await infer(server, "echo_INT32", large, BINARY_OUTPUT)).status).toBe(200);
  });

  test("counts what a request with tiny tensors holds beside them", async () => {
    const tiny = [int32Input([1])];
    const long = "a".repeat(600_000);
    const leaving = new AbortController();
    const waiting = call(server.http, inferPath("gate"), { ...bodyOfSize(600_000), signal: leaving.signal });
    await eventually(() => pending(server, "gate")).toBe(1);

    const full = refusal(503, "Exceeds maximum queue size");
    expect(await call(server.http, PATH, bodyOfSize(600_000))).toMatchObject(full);
    const inputs = [{ name: "IN", datatype: "INT32", shape: [1, 1], data: [1] }];
    for (const members of [{ id: long }, { parameters: { note: long } }]) {
      expect(await call(server.http, PATH, { body: JSON.stringify({ inputs, ...members }) })).toMatchObject(
        full,
      );
    }
    expect(await channel.infer("echo_INT32", tiny, { id: long })).toMatchObject({ status: "UNAVAILABLE" });

    leaving.abort();
    await expect(waiting).rejects.toThrow("aborted");
    await eventually(() => pending(server, "gate")).toBe(0);
  });

  test("counts each BYTES element, however short", async () => {
    const strings = (count) => ({
      body: JSON.stringify({
        inputs: [{ name: "IN", datatype: "BYTES", shape: [1, count], data: new Array(count).fill("") }],
      }),
    });
    expect((await call(server.http, inferPath("echo_BYTES"), strings(1000))).status).toBe(200);
    expect(await call(server.http, inferPath("echo_BYTES"), strings(50_000))).toMatchObject(
      refusal(400, "larger than the whole queue"),
    );
  });

  test("bounds the bodies that are still arriving", async () => {
    const unfinished = wireRequest("echo_INT32", bodyOfSize(600_000)).subarray(0, -1);
    const sockets = await Promise.all(times(2, () => openSocket(server.http)));
    for (const socket of sockets) socket.write(unfinished);
    const [reply] = await Promise.any(sockets.map((socket) => readReplies(socket, 1)));
    expect(reply).toMatchObject(refusal(503, "Exceeds maximum queue size"));

    for (const socket of sockets) socket.destroy();
    await eventually(async () => (await call(server.http, PATH, bodyOfSize(MAX_INPUT))).status).toBe(200);
  });
});

describe("fixed limits", () => {
  const roomy = useServer();
  const grpc = useGrpc(roomy);

  test("refuse a large message to a method that has no use for one", async () => {
    expect(await grpc.call("ModelMetadata", { name: "a".repeat(2 << 20) })).toMatchObject({
      status: "INVALID_ARGUMENT",
      error: expect.stringContaining("exceeds the maximum allowed value"),
    });
  });

  test("refuse a load call with millions of objects before parsing it", async () => {
    const body = `{"a":"\\"","b":[${"{},".repeat(1_000_000)}{}]}`;
    expect(await call(roomy.http, "/v2/repository/models/gate/load", { body })).toMatchObject(
      refusal(400, "outside its strings"),
    );
  });

  test("bound the classes of all rows together", async () => {
    const input = { name: "IN", datatype: "INT8", shape: [2, 600_000], bytes: Buffer.alloc(1_200_000) };
    const outputs = [{ name: "OUT", parameters: { classification: { int64_param: 600_000 } } }];
    expect(await grpc.infer("echo_INT8", [input], { outputs })).toMatchObject({
      status: "INVALID_ARGUMENT",
      error: expect.stringContaining("at most 1000000 in all"),
    });
  });
});
