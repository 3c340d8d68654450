import { constants } from "node:http2";
import { expect, test } from "vitest";
import { framed, inferMessage } from "../support/grpc.js";
import { infer, pending, statistics } from "../support/http.js";
import { eventually, useGrpc, useServer } from "../support/shared-server.js";
import { int32Input, int32s, pattern, times } from "../support/tensors.js";

const server = useServer();
const channel = useGrpc(server);

const request = (model, id, values = [1]) => inferMessage(model, [int32Input(values)], { id });
const idsOf = (messages) => messages.map(({ infer_response }) => infer_response.id);
const successes = async (model) => (await statistics(server, model)).inference_stats.success.count;
const FINAL = { triton_final_response: { bool_param: true } };
/** Completes the batch that a bad index waits in. */
const fillLookup = () => infer(server, "lookup", [int32Input(Array(7).fill(0), [7, 1])]);

test("answers keep the order of their requests, and the stream ends after the last", async () => {
  const before = await successes("echo_INT32");
  const large = pattern(50_000);
  const stream = channel.open("ModelStreamInfer");
  stream
    .send(request("gate", "slow"))
    .send(request("echo_INT32", "quick", large))
    .send(request("absent", "bad"))
    .end();
  await eventually(() => successes("echo_INT32")).toBe(before + 1);
  await infer(server, "gate", [int32Input([1, 2, 3], [3, 1])]);

  const { status, messages } = await stream.result();
  expect([status, idsOf(messages)]).toEqual(["OK", ["slow", "quick", "bad"]]);
  expect(messages[0].infer_response.parameters).toEqual(FINAL);
  expect(int32s(messages[1].infer_response.raw_output_contents[0])).toEqual([...large]);
});

test("more requests than may be open at once are all answered", async () => {
  const stream = channel.open("ModelStreamInfer");
  for (let i = 0; i < 5000; i++) stream.send(request(i % 3 ? "echo_INT32" : "versioned", String(i)));
  const { status, messages } = await stream.end().result();
  expect([status, idsOf(messages)]).toEqual(["OK", times(5000, String)]);
});

test("a stream with no requests ends well", async () => {
  expect(await channel.open("ModelStreamInfer").end().result()).toMatchObject({ status: "OK", messages: [] });
});

test("errors leave the stream open, and only the model's are marked final", async () => {
  const stream = channel.open("ModelStreamInfer");
  stream
    .send(request("absent", "a"))
    .send(framed(Buffer.of(0xff)))
    .send(request("lookup", "b", [99]));
  await fillLookup();
  const [refused, garbled, failed] = await stream.replies(3);
  expect(refused).toEqual({
    error_message: expect.stringContaining("'absent' is not found"),
    infer_response: { id: "a" },
  });
  expect(garbled.error_message).toContain("malformed protobuf message");
  expect(failed).toEqual({
    error_message: expect.stringContaining("model 'lookup' failed"),
    infer_response: { id: "b", parameters: FINAL },
  });

  const parameters = { triton_enable_empty_final_response: { bool_param: true } };
  const { status, messages } = await stream
    .send({ ...request("echo_INT32", "c"), parameters })
    .end()
    .result();
  expect([status, messages.length]).toEqual(["OK", 4]);
  expect(messages[3]).not.toHaveProperty("error_message");
});

test("with triton_grpc_error, a model's error ends the stream, but a refusal does not", async () => {
  const stream = channel.open("ModelStreamInfer", { headers: { triton_grpc_error: "true" } });
  await stream.send(request("absent", "a")).send(request("echo_INT32", "b")).replies(2);
  stream.send(request("gate", "abandoned")).send(request("lookup", "c", [99]));
  await fillLookup();
  const { status, error, messages } = await stream.result();
  expect([status, idsOf(messages)]).toEqual(["INVALID_ARGUMENT", ["a", "b"]]);
  expect(error).toContain("model 'lookup' failed");
  expect(await pending(server, "gate")).toBe(0);
});

const FLOOD = 400;
const BYTES = Buffer.alloc(100_000, 7);

/** Sends 40 MB, and counts what the server has run once that stands still for many round trips. */
async function flood(stream) {
  const before = await successes("echo_UINT8");
  const input = { name: "IN", datatype: "UINT8", shape: [1, BYTES.length], bytes: BYTES };
  let count = 0;
  // A few at a time: it is answers that stop the reading, so a flood could all be read before the first.
  for (let sent = 0; sent < FLOOD; ) {
    for (let i = 0; i < 10; i++) stream.send(inferMessage("echo_UINT8", [input], { id: String(sent++) }));
    for (let still = 0; still < 20 && count < sent; still++) {
      const now = (await successes("echo_UINT8")) - before;
      if (now !== count || now === 0) [count, still] = [now, 0];
    }
  }
  return count;
}

test("a client that does not read is not read from, and loses nothing", async () => {
  const stream = channel.open("ModelStreamInfer");
  expect(await flood(stream)).toBeLessThan(FLOOD * 0.75);
  const { status, messages } = await stream.end().result();
  expect([status, idsOf(messages)]).toEqual(["OK", times(FLOOD, String)]);
  expect(messages.every(({ infer_response }) => BYTES.equals(infer_response.raw_output_contents[0]))).toBe(
    true,
  );
});

test("answers do not pile up behind a slow one", async () => {
  const stream = channel.open("ModelStreamInfer").send(request("gate", "slow"));
  expect(await flood(stream)).toBeLessThan(FLOOD * 0.75);
  await infer(server, "gate", [int32Input([1, 2, 3], [3, 1])]);
  expect(idsOf((await stream.end().result()).messages)).toEqual(["slow", ...times(FLOOD, String)]);
});

test.each([
  ["cancelled", (stream) => stream.close(constants.NGHTTP2_CANCEL)],
  ["dropped with no error code", (stream) => stream.destroy()],
])("a stream that is not being read from can still be %s", async (_, leave) => {
  const open = channel.open("ModelStreamInfer").send(request("gate", "slow"));
  await flood(open);
  leave(open.stream);
  await eventually(() => pending(server, "gate")).toBe(0);
});
