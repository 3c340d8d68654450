import { expect, test } from "vitest";
import { inferMessage } from "../support/grpc.js";
import { infer, pending, statistics } from "../support/http.js";
import { eventually, useGrpc, useServer } from "../support/shared-server.js";
import { int32Input } from "../support/tensors.js";

const ONE = [int32Input([1])];
const server = useServer(["--max-queue-size=1"]);
const grpc = useGrpc(server);

async function failures() {
  return (await statistics(server, "gate")).inference_stats.fail.count;
}

test("a full queue refuses a crowd by name, counts each refusal once, and serves other models", async () => {
  const waiting = grpc.open("ModelInfer").send(inferMessage("gate", ONE));
  await eventually(() => pending(server, "gate")).toBe(1);
  const before = await failures();

  const overHttp = await infer(server, "gate", ONE, { id: "h" });
  expect(overHttp.status).toBe(503);
  expect(overHttp.text).toContain("[request id: h] Exceeds maximum queue size");
  // Enough for the server to ask V8 for an early collection.
  const ids = Array.from({ length: 600 }, (_, i) => `g${i}`);
  const replies = await Promise.all(ids.map((id) => grpc.infer("gate", ONE, { id })));
  expect(replies).toMatchObject(
    ids.map((id) => ({
      status: "UNAVAILABLE",
      error: expect.stringContaining(`[request id: ${id}] Exceeds maximum queue size`),
    })),
  );

  expect((await failures()) - before).toBe(601);
  expect((await grpc.infer("echo_INT32", ONE)).status).toBe("OK");
  expect(server.stderr).not.toMatch(/flag/);
  waiting.stream.destroy(new Error("left"));
});
