import { afterAll, beforeAll, expect } from "vitest";
import { connectGrpc } from "./grpc.js";
import { MODELS } from "./models.js";
import { startNeso } from "./server.js";

/** Serves the generated models. */
export function serveModels(args = [], options = {}) {
  return startNeso([`--model-repository=${MODELS}`, ...args], options);
}

/** A server exits 0 only once every request has let go of its model, so this also finds leaked ones. */
export async function expectCleanExit(server) {
  const { status, stderr } = await server.stop();
  expect(stderr).not.toMatch(/unexpected error|Warning:/);
  expect(status, stderr).toBe(0);
}

/** One server for the tests of a file or a `describe`. The result is filled in before they run. */
export function useServer(args = [], options = {}) {
  const server = {};
  beforeAll(async () => void Object.setPrototypeOf(server, await serveModels(args, options)));
  afterAll(() => server.pid && expectCleanExit(server));
  return server;
}

/** Polls until `read` gives what a matcher wants. The limit is only there to end a test that has failed. */
export function eventually(read) {
  return expect.poll(read, { timeout: 60_000, interval: 10 });
}

/** A gRPC connection to a server of `useServer`, filled in likewise. */
export function useGrpc(server) {
  const channel = {};
  beforeAll(() => void Object.assign(channel, connectGrpc(server.grpc)));
  afterAll(() => channel.close?.());
  return channel;
}
