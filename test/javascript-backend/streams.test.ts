import { expect, onTestFinished, test } from "vitest";
import { connectGrpc, inferMessage } from "../support/grpc.js";
import { ABORTED, failure, model, start, x } from "./support.js";

/** Counts from 0 up to `x`, and then throws if it was asked to. */
const COUNTER = model(`async *stream({ inputs, parameters, log }) {
  let y = 0;
  try {
    for (; y < inputs.x.data[0]; y++) yield { y };
    if (parameters.fail) throw new NesoError("not_found", "ran out");
  } finally {
    log.info("closed at " + y);
  }
}`);

const COLLECTOR = model(`outputs: { y: { datatype: "INT32", dims: [-1] } },
  async execute({ inputs, parameters, inferStream }) {
    const y = [];
    for await (const { outputs } of inferStream("counter", inputs, { parameters })) {
      if (y.push(outputs.y.data[0]) === Number(parameters.enough)) break;
    }
    return { y };
  }`);

async function streamer(server) {
  const grpc = connectGrpc((await server.listen()).grpc);
  onTestFinished(() => grpc.close());
  return (name, value) => {
    const bytes = Buffer.from(Int32Array.of(value).buffer);
    const input = { name: "x", datatype: "INT32", shape: [1], bytes };
    return grpc.open("ModelStreamInfer").send(inferMessage(name, [input]));
  };
}

const numberIn = (reply) => Buffer.from(reply.infer_response.raw_output_contents[0]).readInt32LE();
const upTo = (count) => Array.from({ length: count }, (_, n) => n);

test("a stream reaches a gRPC client and another model whole, or up to its error", async () => {
  const server = await start({ "counter/1/model.js": COUNTER, "collector/1/model.js": COLLECTOR });
  const open = await streamer(server);
  expect((await open("counter", 500).end().result()).messages.map(numberIn)).toEqual(upTo(500));
  expect((await open("counter", 0).end().result()).messages).toEqual([]);

  expect([...(await server.infer("collector", x(500))).outputs.y.data]).toEqual(upTo(500));
  expect(await failure(server.infer("collector", x(3), { parameters: { fail: true } }))).toEqual({
    code: "not_found",
    message: "ran out",
  });
  const { outputs } = await server.infer("collector", x(2 ** 30), { parameters: { enough: 2 } });
  expect([...outputs.y.data]).toEqual([0, 1]);
  await expect.poll(() => server.lines().match(/closed at/g).length, { timeout: 60_000 }).toBe(5);
});

test("a stream waits for a reader that takes nothing, and is closed when that reader's request ends", async () => {
  const server = await start({
    "counter/1/model.js": COUNTER,
    // Another model, because a second call to the same one widens the first's window until it is answered.
    "pacer/1/model.js": COUNTER,
    "idler/1/model.js": model(`async execute({ inputs, inferStream }) {
      await inferStream("counter", inputs)[Symbol.asyncIterator]().next();
      // Unless it is held back, the first stream keeps step with this one.
      let y = 0;
      for await (const _ of inferStream("pacer", { x: { data: Int32Array.of(2000) } })) y++;
      return { y };
    }`),
  });
  expect(await server.y("idler", x(2 ** 30))).toBe(2000);
  await expect.poll(() => server.lines().match(/closed at/g).length, { timeout: 60_000 }).toBe(2);
  const counts = [...server.lines().matchAll(/closed at (\d+)/g)].map(([, count]) => Number(count));
  // Two windows of 64 small responses lie between the two models.
  expect(Math.min(...counts)).toBeLessThanOrEqual(2 * 64);
});

test("streams share an instance up to their bound, and cancelling one closes it and makes room", async () => {
  const server = await start({
    "m/1/model.js": model(
      `maxConcurrentStreams: 2, async *stream({ inputs, signal, log }) {
        try {
          yield { y: inputs.x.data };
          await aborted(signal);
          yield { y: -1 };
          log.error("went on");
        } finally {
          log.info("closed " + inputs.x.data);
        }
      }`,
      ABORTED,
    ),
    "plain/1/model.js": model("async stream() { return { y: 1 }; }"),
  });
  const open = await streamer(server);
  const firstReply = async (call) => (await call.replies(1))[0];
  const first = open("m", 1);
  expect(numberIn(await firstReply(first))).toBe(1);
  expect(numberIn(await firstReply(open("m", 2)))).toBe(2);
  expect((await firstReply(open("m", 3))).error_message).toContain("has 2 streams open");

  first.stream.destroy();
  await server.heard("closed 1");
  expect(numberIn(await firstReply(open("m", 4)))).toBe(4);
  expect(server.logged.error).toEqual([]);
  expect((await firstReply(open("plain", 1))).error_message).toContain("write 'async *stream'");
});
