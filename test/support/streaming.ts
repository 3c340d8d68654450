// Python models that stream, and a reader of server-sent events.
import { once } from "node:events";
import { existsSync, statSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { PYTHON, ROOT } from "../../scripts/python-environment.js";
import { writeTree } from "../repository/support.js";
import { call } from "./http.js";
import { startNeso } from "./server.js";
import { expectCleanExit } from "./shared-server.js";

export function servePython(models, args = []) {
  const flags = [
    `--model-repository=${join(ROOT, "test", "comparison", "models")}`,
    `--model-repository=${join(ROOT, "test", "python", "streaming_models")}`,
    `--backend-config=python,python-runtime=${PYTHON}`,
    "--model-control-mode=explicit",
    ...models.map((model) => `--load-model=${model}`),
  ];
  return startNeso([...flags, ...args], { env: { PYTHONDONTWRITEBYTECODE: "1" } });
}

/** As `useServer`, for those Python models. */
export function usePython(models, args = []) {
  const server = {};
  beforeAll(async () => void Object.setPrototypeOf(server, await servePython(models, args)));
  afterAll(() => server.pid && expectCleanExit(server));
  return server;
}

/** In place of a size: the producer waits for `release`, and then sends an empty text. */
export const WAIT = -1;
/** In place of a size: a text that is not UTF-8, and that looks like an event. */
export const NOT_UTF8 = -2;

/** One request to the model `producer`, and what can be seen of its progress. */
export function production(sizes) {
  const folder = writeTree({ sent: "" });
  return {
    body: { FOLDER: folder, SIZES: sizes },
    sent: () => statSync(join(folder, "sent")).size,
    wasCancelled: () => existsSync(join(folder, "cancelled")),
    release: () => writeFileSync(join(folder, "released"), ""),
  };
}

export const upTo = (count) => Array.from({ length: count }, (_, n) => n);

const asText = (body) => (typeof body === "string" ? body : JSON.stringify(body));

export function generate(server, model, body, { route = "generate", ...options } = {}) {
  return call(server.http, `/v2/models/${model}/${route}`, { body: asText(body), ...options });
}

/** The data of each event. Anything in the stream but one-line events fails the test. */
async function* eventsOf(response) {
  let rest = "";
  for await (const chunk of response.setEncoding("utf8")) {
    const events = (rest + chunk).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      expect(event.slice(0, 6)).toBe("data: ");
      expect(/[\r\n\u0085\u2028\u2029]/.test(event)).toBe(false);
      yield JSON.parse(event.slice(6));
    }
  }
  expect(rest).toBe("");
}

/** Resolves once the reply has begun. Nothing more is read until `next` or `rest` is called. */
export async function openEvents(server, model, body) {
  const options = { method: "POST", agent: false, headers: { connection: "keep-alive" } };
  const sent = request(`http://${server.http}/v2/models/${model}/generate_stream`, options).end(asText(body));
  const [response] = await once(sent, "response");
  const events = eventsOf(response);
  return {
    status: response.statusCode,
    headers: response.headers,
    next: async () => (await events.next()).value,
    async rest(keep = (event) => event) {
      const kept = [];
      for await (const event of events) kept.push(keep(event));
      return kept;
    },
    hangUp: () => sent.destroy(),
  };
}
