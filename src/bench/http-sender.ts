// Requests over HTTP/1.1, one at a time on each connection, written as bytes that were encoded beforehand.
import { connect, type Socket } from "node:net";
import { messageOf } from "../core/error.js";
import { type InferRequest, type InferResponse, LATEST_VERSION } from "../core/request.js";
import { decodeInferResponse, encodeInferRequest } from "../wire/json/client-side.js";
import { type HttpReply, HttpReplyReader, headerOf } from "./http-reply-reader.js";
import { type Address, formatAuthority, type Reply, type Send, type Sender } from "./sender.js";

const HEADER_LENGTH = "inference-header-content-length";
const KINDS: Readonly<Record<number, Reply["kind"]>> = {
  200: "ok",
  429: "refused",
  503: "refused",
  504: "timeout",
};

export interface HttpSenderOptions extends Address {
  readonly maxConnections: number;
  /** Every request opens a connection of its own, as a Kubernetes probe does. */
  readonly freshConnections?: boolean;
}

interface Awaited {
  readonly reader: HttpReplyReader;
  readonly request: InferRequest | undefined;
  readonly done: (reply: Reply) => void;
}

interface Connection {
  readonly socket: Socket;
  awaited: Awaited | undefined;
}

export class HttpSender implements Sender {
  readonly #options: HttpSenderOptions;
  readonly #connections = new Set<Connection>();
  /** Used from the end, so that few connections stay busy and warm. */
  readonly #idle: Connection[] = [];

  constructor(options: HttpSenderOptions) {
    this.#options = options;
  }

  /** Tensors travel in binary, both ways. */
  prepare(request: InferRequest): Send {
    const header = encodeInferRequest(request);
    const body = Buffer.concat([header, ...request.inputs.map(({ bytes }) => bytes)]);
    const version = request.modelVersion === LATEST_VERSION ? "" : `/versions/${request.modelVersion}`;
    const head = this.#head("POST", `/v2/models/${encodeURIComponent(request.modelName)}${version}/infer`, [
      "content-type: application/octet-stream",
      `content-length: ${body.length}`,
      `${HEADER_LENGTH}: ${header.length}`,
    ]);
    return this.#sending(Buffer.concat([head, body]), request);
  }

  prepareGet(path: string): Send {
    return this.#sending(this.#head("GET", path, []), undefined);
  }

  /** Requests that are still unanswered end as disconnected. */
  close(): void {
    for (const connection of this.#connections) this.#drop(connection);
  }

  #head(method: string, path: string, headers: readonly string[]): Buffer {
    const lines = [`${method} ${path} HTTP/1.1`, `host: ${formatAuthority(this.#options)}`, ...headers];
    return Buffer.from(`${lines.join("\r\n")}\r\n\r\n`);
  }

  #sending(bytes: Buffer, request: InferRequest | undefined): Send {
    return (done) => {
      const connection = this.#idle.pop() ?? this.#open();
      if (connection === undefined) return undefined;
      const awaited = { reader: new HttpReplyReader(), request, done };
      connection.awaited = awaited;
      connection.socket.write(bytes);
      return () => {
        if (connection.awaited !== awaited) return;
        connection.awaited = undefined;
        this.#drop(connection);
      };
    };
  }

  #open(): Connection | undefined {
    const { host, port, maxConnections } = this.#options;
    if (this.#connections.size >= maxConnections) return undefined;
    const socket = connect({ host, port, noDelay: true });
    const connection: Connection = { socket, awaited: undefined };
    this.#connections.add(connection);
    const lost = (why: string) => {
      this.#drop(connection);
      this.#report(connection, { kind: "disconnected", message: () => why, responses: () => [] });
    };
    socket.on("data", (bytes: Buffer) => {
      let reply: HttpReply | undefined;
      try {
        if (connection.awaited === undefined) throw new Error("the server spoke unasked");
        reply = connection.awaited.reader.push(bytes);
      } catch (thrown) {
        lost(messageOf(thrown));
      }
      if (reply) this.#replied(connection, reply);
    });
    socket.on("end", () => {
      const reply = connection.awaited?.reader.end();
      this.#drop(connection);
      if (reply) this.#report(connection, toReply(reply, connection.awaited!.request));
    });
    socket.on("error", (error) => lost(error.message));
    socket.on("close", () => lost("the connection closed"));
    return connection;
  }

  #replied(connection: Connection, reply: HttpReply): void {
    const closes = reply.head.startsWith("http/1.0") || headerOf(reply.head, "connection") === "close";
    if (closes || this.#options.freshConnections) this.#drop(connection);
    else this.#idle.push(connection);
    this.#report(connection, toReply(reply, connection.awaited!.request));
  }

  #report(connection: Connection, reply: Reply): void {
    const { awaited } = connection;
    connection.awaited = undefined;
    awaited?.done(reply);
  }

  #drop(connection: Connection): void {
    if (!this.#connections.delete(connection)) return;
    const place = this.#idle.indexOf(connection);
    if (place >= 0) this.#idle.splice(place, 1);
    connection.socket.destroy();
  }
}

function toReply({ status, head, body }: HttpReply, request: InferRequest | undefined): Reply {
  return {
    kind: KINDS[status] ?? "failed",
    message: () => `HTTP ${status}: ${body}`,
    responses(): InferResponse[] {
      if (status !== 200 || request === undefined) return [];
      return [decodeInferResponse(body, Number(headerOf(head, HEADER_LENGTH) ?? body.length), request)];
    },
  };
}
