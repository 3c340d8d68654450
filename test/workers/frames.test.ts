import fc from "fast-check";
import { expect, test } from "vitest";
import { createTensor } from "../../src/core/tensor.js";
import { FrameDecoder, NO_PAYLOAD, Payload, readTensors } from "../../src/workers/frames.js";

const SETTINGS = { seed: 4, numRuns: 300 };

/** Some are large enough to come from the buffer pool. */
const tensorBytes = fc
  .tuple(fc.oneof(fc.nat(20), fc.nat(9000)), fc.nat(255))
  .map(([length, first]) => Uint8Array.from({ length }, (_, index) => first + index));
const message = fc.record({
  text: fc.string({ unit: "binary" }),
  tensors: fc.array(tensorBytes, { maxLength: 4 }),
});
const chunkSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 30_000 })), {
  minLength: 1,
});

function encode({ text, tensors }) {
  const payload = new Payload();
  const listed = payload.add(
    tensors.map((bytes, index) => createTensor(`t${index}`, "UINT8", [bytes.length], bytes)),
  );
  const { bytes, owner } = payload.encode([text, listed]);
  const copy = Buffer.from(bytes);
  owner?.release();
  return copy;
}

/** As from a socket, each chunk is a buffer of its own. */
function feed(decoder, stream, sizes) {
  for (let at = 0, turn = 0; at < stream.length; turn++) {
    const chunk = new Uint8Array(stream.subarray(at, at + sizes[turn % sizes.length]));
    decoder.push(chunk);
    at += chunk.length;
  }
}

test("any messages survive any chunking, with tensors that are aligned and can be kept", () => {
  const property = fc.property(fc.array(message, { maxLength: 5 }), chunkSizes, (messages, sizes) => {
    const received = [];
    const decoder = new FrameDecoder(([text, listed], payload) => {
      const tensors = readTensors(listed, payload);
      for (const { owner } of tensors) owner?.retain();
      received.push({ text, tensors });
    });
    feed(decoder, Buffer.concat(messages.map(encode)), sizes);

    const hex = (bytes) => Buffer.from(bytes).toString("hex");
    expect(received.map(({ text, tensors }) => [text, tensors.map(({ bytes }) => hex(bytes))])).toEqual(
      messages.map(({ text, tensors }) => [text, tensors.map(hex)]),
    );
    for (const { bytes, owner } of received.flatMap(({ tensors }) => tensors)) {
      expect(bytes.byteOffset % 8).toBe(0);
      owner?.release();
    }
  });
  fc.assert(property, SETTINGS);
});

test("stray text before a frame is refused, and never mistaken for the start of a long one", () => {
  const stray = fc.string({ unit: fc.constantFrom(..." \n\thello[0@HPX(8"), minLength: 1, maxLength: 30 });
  const property = fc.property(stray, message, chunkSizes, (text, next, sizes) => {
    const stream = Buffer.concat([Buffer.from(text), encode(next)]);
    expect(() => feed(new FrameDecoder(() => {}), stream, sizes)).toThrow();
  });
  fc.assert(property, { ...SETTINGS, numRuns: 1000 });
});

test("a frame of over 2 GiB is refused at both ends", () => {
  const payload = new Payload();
  payload.add([createTensor("t", "UINT8", [2 ** 31], { length: 2 ** 31 })]);
  expect(() => payload.encode(["m"])).toThrow("the limit is 2 GiB");

  const { bytes } = NO_PAYLOAD.encode(["m"]);
  bytes.writeUInt32LE(2 ** 31, 4);
  expect(() => new FrameDecoder(() => {}).push(bytes)).toThrow("over the limit of 2 GiB");
});

test.for([
  ["an unknown type", "FLOAT", [1], 0, 4],
  ["a negative dimension", "FP32", [-1], 0, 4],
  ["a fractional dimension", "FP32", [0.5], 0, 4],
  ["bytes before the payload", "FP32", [1], -8, 4],
  ["bytes after the payload", "FP32", [1], 8, 4],
])("a tensor with %s is refused", ([, ...listed]) => {
  const payload = { bytes: new Uint8Array(32).subarray(8, 16), owner: undefined };
  expect(() => readTensors([["t", ...listed]], payload)).toThrow("the tensor 't' is malformed");
});
