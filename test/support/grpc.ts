// gRPC straight over node:http2, so that tests can send what no client library would.
import { connect } from "node:http2";
import { gunzipSync, inflateSync } from "node:zlib";
import { serviceSchema } from "../../src/wire/schema.js";

export const INFERENCE = "inference.GRPCInferenceService";
export const HEALTH = "grpc.health.v1.Health";

const STATUS_NAMES = {
  0: "OK",
  3: "INVALID_ARGUMENT",
  5: "NOT_FOUND",
  7: "PERMISSION_DENIED",
  12: "UNIMPLEMENTED",
  13: "INTERNAL",
  14: "UNAVAILABLE",
};

export function framed(message, flag = 0, length = message.length) {
  const header = Buffer.of(flag, 0, 0, 0, 0);
  header.writeUInt32BE(length, 1);
  return Buffer.concat([header, message]);
}

/** A ModelInferRequest. Inputs with `bytes` travel raw. */
export function inferMessage(model, inputs, members = {}) {
  const raw = inputs.flatMap(({ bytes }) => (bytes ? [bytes] : []));
  return { model_name: model, inputs, raw_input_contents: raw, ...members };
}

function encode(type, message) {
  return Buffer.from(type.encode(type.fromObject(message)).finish());
}

export function encodeInfer(...args) {
  return encode(serviceSchema().lookupType("inference.ModelInferRequest"), inferMessage(...args));
}

class RawCall {
  /** The replies so far. Nothing is read until `replies` or `result` is called. */
  messages = [];
  compressedReplies = 0;
  #method;
  #headers = {};
  #chunks = [];
  #buffered = 0;
  #needed = 5;
  #ended;
  #changed = () => {};
  #isOver = false;

  constructor(session, name, { service = INFERENCE, headers }) {
    this.#method = serviceSchema().lookupService(service).methods[name];
    this.stream = session.request({
      ":method": "POST",
      ":path": `/${service}/${name}`,
      "content-type": "application/grpc",
      te: "trailers",
      ...headers,
    });
    const keep = (received) => Object.assign(this.#headers, received);
    this.stream
      .on("response", keep)
      .on("trailers", keep)
      .on("error", () => {});
    this.stream.pause().on("data", (chunk) => this.#received(chunk));
    this.#ended = new Promise((resolve) => this.stream.on("end", resolve).on("close", resolve)).then(() => {
      this.#isOver = true;
      this.#changed();
    });
  }

  #received(chunk) {
    this.#chunks.push(chunk);
    this.#buffered += chunk.length;
    while (this.#buffered >= this.#needed) {
      const bytes = this.#chunks.length === 1 ? this.#chunks[0] : Buffer.concat(this.#chunks);
      this.#chunks = [bytes];
      this.#needed = 5 + bytes.readUInt32BE(1);
      if (bytes.length < this.#needed) break;
      this.#decode(bytes.subarray(5, this.#needed), bytes[0] === 1);
      this.#chunks = [bytes.subarray(this.#needed)];
      this.#buffered -= this.#needed;
      this.#needed = 5;
    }
    this.#changed();
  }

  #decode(bytes, compressed) {
    const inflate = { gzip: gunzipSync, deflate: inflateSync }[this.#headers["grpc-encoding"]];
    const type = this.#method.resolvedResponseType;
    const message = type.decode(compressed ? inflate(bytes) : bytes);
    this.messages.push(type.toObject(message, { longs: Number, enums: String }));
    if (compressed) this.compressedReplies++;
  }

  /** Sends a message, or a Buffer just as it is. */
  send(message) {
    this.stream.write(
      Buffer.isBuffer(message) ? message : framed(encode(this.#method.resolvedRequestType, message)),
    );
    return this;
  }

  end() {
    this.stream.end();
    return this;
  }

  /** Waits until `count` replies have come in all. */
  async replies(count) {
    this.stream.resume();
    while (this.messages.length < count) {
      if (this.#isOver) throw new Error(`the call ended after ${this.messages.length} of ${count} replies`);
      await new Promise((resolve) => {
        this.#changed = resolve;
      });
    }
    return this.messages;
  }

  /** Waits for the server to end the call. */
  async result() {
    this.stream.resume();
    await this.#ended;
    const status = this.#headers["grpc-status"];
    return {
      status: STATUS_NAMES[status] ?? status,
      error: decodeURIComponent(this.#headers["grpc-message"] ?? ""),
      messages: this.messages,
      reply: this.messages[0],
      compressedReplies: this.compressedReplies,
    };
  }
}

export function connectGrpc(address, options = {}) {
  const session = connect(`http://${address}`, { maxSessionMemory: 1024, ...options }).on("error", () => {});
  const open = (name, callOptions = {}) => new RawCall(session, name, callOptions);
  const call = (name, message = {}, callOptions = {}) => open(name, callOptions).send(message).end().result();
  return {
    session,
    open,
    call,
    infer: (...args) => call("ModelInfer", inferMessage(...args)),
    close: () => session.destroy(),
  };
}
