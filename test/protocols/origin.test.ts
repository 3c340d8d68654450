import { describe, expect, test } from "vitest";
import { call, inferPath, inferRequest, statistics } from "../support/http.js";
import { useGrpc, useServer } from "../support/shared-server.js";
import { int32Input } from "../support/tensors.js";

const LISTED = "https://app.example";
const server = useServer(["--cors-origin=https://App.example/"]);
const channel = useGrpc(server);

test("every listener is on loopback unless told otherwise", () => {
  for (const address of [server.http, server.grpc, server.metrics])
    expect(address).toMatch(/^127\.0\.0\.1:\d+$/);
});

test.each([
  ["https://other.example", "localhost:8000"],
  ["https://app.example.other.example", "localhost:8000"],
  ["http://app.example", "localhost:8000"],
  ["null", "localhost:8000"],
  ["", "localhost:8000"],
  ["http://localhost:3000", "localhost:8000"],
  // A page whose name was pointed at this machine after it loaded.
  ["http://other.example:8000", "other.example:8000"],
])("a page of '%s' that calls %s is refused on every port", async (origin, host) => {
  const { headers, body } = inferRequest([int32Input([1])]);
  const reply = await call(server.http, inferPath("echo_INT32"), {
    body,
    headers: { ...headers, origin, host },
  });
  expect(reply).toMatchObject({ status: 403, json: { error: expect.stringContaining("--cors-origin") } });
  expect(reply.headers).not.toHaveProperty("access-control-allow-origin");
  expect((await statistics(server, "echo_INT32")).execution_count).toBe(0);
  expect((await call(server.metrics, "/metrics", { headers: { origin, host } })).status).toBe(403);
  expect((await channel.call("ServerLive", {}, { headers: { origin, ":authority": host } })).status).toBe(
    "PERMISSION_DENIED",
  );
});

test.each(["localhost:8000", "127.0.0.1:8000", "[::1]:8000"])(
  "the server's own page at %s is let in",
  async (host) => {
    expect((await call(server.http, "/v2", { headers: { origin: `http://${host}`, host } })).status).toBe(
      200,
    );
  },
);

test("a listed origin may read replies, errors included", async () => {
  for (const [path, status] of [
    ["/v2", 200],
    ["/v2/models/absent", 404],
    [inferPath("gate"), 405],
  ]) {
    expect(await call(server.http, path, { headers: { origin: LISTED } })).toMatchObject({
      status,
      headers: {
        "access-control-allow-origin": LISTED,
        "access-control-expose-headers": "Inference-Header-Content-Length, Retry-After",
        vary: "Origin",
      },
    });
  }
});

test("only a listed origin passes the preflight", async () => {
  const asked = "content-type,inference-header-content-length";
  const preflight = (origin) =>
    call(server.http, inferPath("gate"), {
      method: "OPTIONS",
      headers: { origin, "access-control-request-method": "POST", "access-control-request-headers": asked },
    });
  expect(await preflight(LISTED)).toMatchObject({
    status: 200,
    headers: { "access-control-allow-origin": LISTED, "access-control-allow-headers": asked },
  });
  expect((await preflight("https://other.example")).status).toBe(403);
});

describe("--cors-origin=*", () => {
  const open = useServer(["--cors-origin=*"]);

  test("lets in any page", async () => {
    const origin = "https://other.example";
    expect(await call(open.http, "/v2", { headers: { origin } })).toMatchObject({
      status: 200,
      headers: { "access-control-allow-origin": origin },
    });
  });
});
