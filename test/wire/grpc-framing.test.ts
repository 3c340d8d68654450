import fc from "fast-check";
import { expect, test } from "vitest";
import { ByteBudget } from "../../src/core/byte-budget.js";
import { FrameReader, frame } from "../../src/wire/grpc-framing.js";
import { framed } from "../support/grpc.js";
import { bytesOf, pattern } from "../support/tensors.js";

const RUNS = { seed: 1, numRuns: 500 };

// Sizes on both sides of that from which buffers are pooled.
const message = fc
  .tuple(fc.oneof(fc.nat(8), fc.nat(10_000)), fc.nat(100), fc.boolean())
  .map(([length, seed, compressed]) => ({
    bytes: bytesOf(pattern(length, seed)).subarray(0, length),
    compressed,
  }));
const messages = fc.array(message, { maxLength: 6 });
const chunkSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 7 }), fc.integer({ min: 1, max: 20_000 })), {
  minLength: 1,
});

const streamOf = (sent) =>
  Buffer.concat(sent.map(({ bytes, compressed }) => framed(bytes, Number(compressed))));
const spelt = ({ bytes, compressed }) => `${compressed} ${bytesOf(bytes).toString("base64")}`;

function read(bytes, sizes, budget = new ByteBudget(1 << 20)) {
  const received = [];
  const reader = new FrameReader(
    { frame: (owned, compressed) => received.push({ ...owned, compressed }) },
    budget,
  );
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    const size = sizes[turn % sizes.length];
    reader.push(bytes.subarray(at, at + size));
    at += size;
  }
  // Read only now, so that a buffer that was reused too soon shows.
  const texts = received.map(spelt);
  for (const { owner } of received) owner?.release();
  return { texts, reader, budget };
}

test("any chunking gives the messages that were sent", () => {
  fc.assert(
    fc.property(messages, chunkSizes, (sent, sizes) => {
      const { texts, reader, budget } = read(streamOf(sent), sizes);
      expect([texts, reader.insideMessage, budget.used]).toEqual([sent.map(spelt), false, 0]);
    }),
    RUNS,
  );
});

test("a stream that stops inside a message says so, and discarding it frees the budget", () => {
  fc.assert(
    fc.property(messages, message, fc.nat(), chunkSizes, (whole, last, cut, sizes) => {
      const part = streamOf([last]).subarray(0, 1 + (cut % (last.bytes.length + 4)));
      const { texts, reader, budget } = read(Buffer.concat([streamOf(whole), part]), sizes);
      expect([texts, reader.insideMessage]).toEqual([whole.map(spelt), true]);
      reader.discard();
      expect(budget.used).toBe(0);
    }),
    RUNS,
  );
});

test("frame writes gRPC's header", () => {
  expect([...frame(Uint8Array.of(7, 8), true)]).toEqual([1, 0, 0, 0, 2, 7, 8]);
  expect([...frame(new Uint8Array(0x01_02_03)).subarray(0, 5)]).toEqual([0, 0, 1, 2, 3]);
});

test.each([
  ["a flag that is not 0 or 1", framed(Buffer.alloc(0), 2), 100],
  ["a length over the budget", framed(Buffer.alloc(0), 0, 101), 100],
  ["a length over protobuf's limit", framed(Buffer.alloc(0), 0, 2 ** 31), 2 ** 40],
])("%s is refused from the header alone", (_, header, limit) => {
  expect(() => read(header, [1], new ByteBudget(limit))).toThrow(
    expect.objectContaining({ code: "invalid_argument" }),
  );
});

test("unfinished messages share one budget", () => {
  const unfinished = framed(Buffer.alloc(7000)).subarray(0, -1);
  const { budget } = read(unfinished, [1000], new ByteBudget(10_000));
  expect(() => read(unfinished, [1000], budget)).toThrow(expect.objectContaining({ code: "unavailable" }));
});
