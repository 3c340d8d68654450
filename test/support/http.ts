// HTTP below any client library, so that tests can send what no library would.
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";

export const HEADER_LENGTH = "inference-header-content-length";

function toReply(status, headers, body) {
  const headerLength = Number(headers[HEADER_LENGTH] ?? body.length);
  return {
    status,
    headers,
    body,
    binary: body.subarray(headerLength),
    get text() {
      return body.toString("utf8", 0, headerLength);
    },
    get json() {
      return JSON.parse(this.text);
    },
  };
}

/** One request on a connection of its own. With a body it is a POST. */
export function call(
  address,
  path,
  { body, method = body === undefined ? "GET" : "POST", headers, signal } = {},
) {
  return new Promise((resolve, reject) => {
    // On a connection that it is asked to close, a server's early refusal would race with the upload.
    const options = { path, method, headers: { connection: "keep-alive", ...headers }, agent: false, signal };
    const sent = request(`http://${address}`, options, (response) => {
      response.toArray().then((chunks) => {
        sent.destroy();
        resolve(toReply(response.statusCode, response.headers, Buffer.concat(chunks)));
      }, reject);
    });
    sent.on("error", reject).end(body);
  });
}

/** Inputs with `bytes` travel in binary. The header can be padded with spaces to a given length. */
export function inferRequest(inputs, members = {}, headerLength = 0) {
  const described = inputs.map(({ bytes, ...input }) =>
    bytes ? { parameters: { binary_data_size: bytes.length }, ...input } : input,
  );
  const header = Buffer.from(JSON.stringify({ inputs: described, ...members }).padEnd(headerLength));
  const binary = inputs.flatMap(({ bytes }) => (bytes ? [bytes] : []));
  const headers = binary.length > 0 ? { [HEADER_LENGTH]: header.length } : {};
  return { headers, body: Buffer.concat([header, ...binary]) };
}

export const BINARY_OUTPUT = { parameters: { binary_data_output: true } };

export function inferPath(model) {
  return `/v2/models/${encodeURIComponent(model)}/infer`;
}

export function infer(server, model, inputs, members = {}) {
  return call(server.http, inferPath(model), inferRequest(inputs, members));
}

export async function statistics(server, model) {
  return (await call(server.http, `/v2/models/${encodeURIComponent(model)}/stats`)).json.model_stats[0];
}

/** The value of a model's series. `labels` are those that sort between `model` and `version`. */
export async function metric(server, name, model, labels = "") {
  const series = `${name}{model="${model}",${labels}version="1"} `;
  const lines = (await call(server.metrics, "/metrics")).text.split("\n");
  return Number(lines.find((line) => line.startsWith(series)).slice(series.length));
}

export function pending(server, model) {
  return metric(server, "nv_inference_pending_request_count", model);
}

export function requestHead(method, path, headers) {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.from(`${method} ${path} HTTP/1.1\r\nHost: localhost\r\n${lines.join("")}\r\n`);
}

/** A whole inference request, as it goes over the wire. */
export function wireRequest(model, { headers, body }) {
  return Buffer.concat([
    requestHead("POST", inferPath(model), { "content-length": body.length, ...headers }),
    body,
  ]);
}

export async function openSocket(address, options = {}) {
  const { hostname, port } = new URL(`http://${address}`);
  const socket = connect({ host: hostname, port: Number(port), noDelay: true, ...options });
  await once(socket, "connect");
  // Tests that expect a reset look for it in what they read.
  return socket.on("error", () => {});
}

/** Reads the next `count` replies, and leaves the connection open. */
export async function readReplies(socket, count) {
  const replies = [];
  let chunks = [];
  let received = 0;
  let needed = 0;
  for await (const chunk of socket.iterator({ destroyOnReturn: false })) {
    chunks.push(chunk);
    received += chunk.length;
    while (received >= needed) {
      const bytes = Buffer.concat(chunks);
      const headLength = bytes.indexOf("\r\n\r\n");
      if (headLength < 0) break;
      const [statusLine, ...lines] = bytes.toString("latin1", 0, headLength).split("\r\n");
      const headers = Object.fromEntries(lines.map((line) => line.toLowerCase().split(": ")));
      needed = headLength + 4 + Number(headers["content-length"] ?? 0);
      if (received < needed) break;
      replies.push(
        toReply(Number(statusLine.split(" ")[1]), headers, bytes.subarray(headLength + 4, needed)),
      );
      if (replies.length === count) return replies;
      [chunks, received, needed] = [[bytes.subarray(needed)], received - needed, 0];
    }
  }
  throw new Error(
    `the connection closed after ${replies.length} of ${count} replies and ${received} more bytes`,
  );
}
