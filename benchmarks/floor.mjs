// The Floor baseline: the least that a Node server can do with a request. It reads the body, drops it, and
// answers 256 fixed bytes. It is plain JavaScript so that no loader adds to its memory or start-up time.
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttp2Server } from "node:http2";

const HOST = "127.0.0.1";
const ANSWER_BYTES = 256;
const GRPC_PREFIX_BYTES = 5;
const MEBIBYTE = 1024 * 1024;

const [httpPort, grpcPort] = process.argv.slice(2).map(Number);
let successes = 0;

const httpAnswer = Buffer.alloc(ANSWER_BYTES, " ");
const httpHeaders = { "content-type": "application/json", "content-length": ANSWER_BYTES };

const httpServer = createHttpServer((request, response) => {
  if (request.method === "GET") {
    // Serves as the readiness probe too. The shape is that of Triton's statistics.
    const stats = { success: { count: successes }, fail: { count: 0 } };
    response.end(JSON.stringify({ model_stats: [{ inference_stats: stats }] }));
    return;
  }
  request.on("end", () => {
    successes++;
    response.writeHead(200, httpHeaders).end(httpAnswer);
  });
  request.resume();
});

const grpcAnswer = Buffer.alloc(GRPC_PREFIX_BYTES + ANSWER_BYTES);
grpcAnswer.writeUInt32BE(ANSWER_BYTES, 1);
const grpcHeaders = { ":status": 200, "content-type": "application/grpc" };
const grpcTrailers = { "grpc-status": "0" };

// The load generator hangs up in the middle of requests at the end of every run.
function ignoreHangUp() {}

function sendTrailers() {
  this.sendTrailers(grpcTrailers);
}

function answerCall() {
  if (this.closed || this.destroyed) return;
  successes++;
  this.respond(grpcHeaders, { waitForTrailers: true });
  this.end(grpcAnswer);
}

const grpcServer = createHttp2Server({
  maxSessionMemory: 256,
  settings: { initialWindowSize: 16 * MEBIBYTE, maxFrameSize: 4 * MEBIBYTE },
});
grpcServer.on("session", (session) => session.setLocalWindowSize(64 * MEBIBYTE));
grpcServer.on("stream", (stream) => {
  stream.on("error", ignoreHangUp).on("wantTrailers", sendTrailers).on("end", answerCall).resume();
});

grpcServer.listen(grpcPort, HOST, () => httpServer.listen(httpPort, HOST));
