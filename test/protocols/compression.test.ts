import { deflateSync, gunzipSync, gzipSync, inflateSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { encodeInfer, framed, inferMessage } from "../support/grpc.js";
import { BINARY_OUTPUT, call, HEADER_LENGTH, inferPath, inferRequest } from "../support/http.js";
import { useGrpc, useServer } from "../support/shared-server.js";
import { useStockClients } from "../support/stock-clients.js";
import { int32Input, pattern, times } from "../support/tensors.js";

const server = useServer(["--grpc-infer-response-compression-level=medium"]);
const channel = useGrpc(server);
const triton = useStockClients(server);

const INPUT = int32Input(pattern(100_000));
const MODEL = "echo_INT32";

describe.each(["gzip", "deflate"])("tritonclient with %s", (method) => {
  test.each([
    ["json", { request_compression_algorithm: method, response_compression_algorithm: method }],
    ["binary", { request_compression_algorithm: method, response_compression_algorithm: method }],
    ["grpc", { compression_algorithm: method }],
    ["stream", {}],
  ])("%s", async (way, options) => {
    const { outputs } = await triton.infer(way, MODEL, [INPUT], { outputs: [{ name: "OUT" }], ...options });
    expect(outputs.OUT.bytes.equals(INPUT.bytes)).toBe(true);
  });
});

describe("HTTP", () => {
  const { headers, body } = inferRequest([INPUT], BINARY_OUTPUT);
  const send = (more, sent = body) =>
    call(server.http, inferPath(MODEL), { body: sent, headers: { ...headers, ...more } });

  test.each([
    ["gzip", "gzip"],
    ["DEFLATE, gzip", "deflate"],
    ["gzip;q=0.5, deflate;q=0.9", "deflate"],
    ["br, gzip ; q=0.1", "gzip"],
    ["gzip;q=0", undefined],
    ["gzip;q=0.5, identity", undefined],
    ["br", undefined],
  ])("answers Accept-Encoding: %s with %s", async (accepted, encoding) => {
    const reply = await send({ "accept-encoding": accepted });
    expect(reply.headers["content-encoding"]).toBe(encoding);
    const plain = { gzip: gunzipSync, deflate: inflateSync }[encoding]?.(reply.body) ?? reply.body;
    expect(plain.subarray(Number(reply.headers[HEADER_LENGTH])).equals(INPUT.bytes)).toBe(true);
  });

  test("leaves errors and metadata plain", async () => {
    const accepting = { "accept-encoding": "gzip" };
    expect((await call(server.http, "/v2", { headers: accepting })).json.name).toBe("neso");
    expect((await send(accepting, "{}")).json).toHaveProperty("error");
  });

  test.each(
    [
      ["br", body, 501, "Unsupported Content-Encoding 'br'"],
      ["gzip", body, 400, "not valid gzip data"],
      ["gzip", gzipSync(body).subarray(0, 1000), 400, "not valid gzip data"],
      ["deflate", gzipSync(body), 400, "not valid deflate data"],
    ].map(([encoding, sent, status, fragment]) => ({ encoding, sent, status, fragment })),
  )("refuses a body that is not $encoding ($status)", async ({ encoding, sent, status, fragment }) => {
    expect(await send({ "content-encoding": encoding }, sent)).toMatchObject({
      status,
      json: { error: expect.stringContaining(fragment) },
    });
  });
});

describe("gRPC", () => {
  test.each([
    ["gzip", 1],
    ["identity, deflate", 1],
    ["identity", 0],
  ])("compresses for a client that accepts %s only if it can", async (accepted, compressedReplies) => {
    const headers = { "grpc-accept-encoding": accepted };
    const result = await channel.call("ModelInfer", inferMessage(MODEL, [INPUT]), { headers });
    expect([result.status, result.compressedReplies]).toEqual(["OK", compressedReplies]);
    expect(INPUT.bytes.equals(result.reply.raw_output_contents[0])).toBe(true);
  });

  test("keeps a stream in order when only some messages are compressed", async () => {
    const inputs = times(60, (seed) => int32Input(pattern(seed % 3 ? 5 : 100_000, seed)));
    const stream = channel.open("ModelStreamInfer", {
      headers: { "grpc-encoding": "deflate", "grpc-accept-encoding": "gzip" },
    });
    inputs.forEach((input, at) => {
      const message = encodeInfer(MODEL, [input]);
      stream.send(at % 2 ? framed(message) : framed(deflateSync(message, { level: 1 }), 1));
    });
    const { status, messages, compressedReplies } = await stream.end().result();
    expect([status, compressedReplies]).toEqual(["OK", 60]);
    expect(
      inputs.map(({ bytes }, at) => bytes.equals(messages[at].infer_response.raw_output_contents[0])),
    ).not.toContain(false);
  });

  test.each([
    ["snappy", "UNIMPLEMENTED", "compressed with 'snappy'"],
    ["gzip", "INVALID_ARGUMENT", "not valid gzip data"],
  ])("refuses a message that is not %s", async (encoding, status, fragment) => {
    const headers = { "grpc-encoding": encoding };
    const message = framed(encodeInfer(MODEL, [INPUT]), 1);
    for (const method of ["ModelInfer", "ModelStreamInfer"]) {
      expect(await channel.call(method, message, { headers })).toMatchObject({
        status,
        error: expect.stringContaining(fragment),
      });
    }
  });
});
