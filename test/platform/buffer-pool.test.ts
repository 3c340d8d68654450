import { expect, test } from "vitest";
import { allocate } from "../../src/platform/buffer-pool.js";
import { addressOf } from "../../src/platform/native.js";

test("the chosen byte is aligned for any datatype, at every size", () => {
  for (const size of [1, 7, 100, 4090, 4095, 4096, 4097, 8176, 8192, 1 << 20]) {
    for (let alignedAt = 0; alignedAt < 40; alignedAt++) {
      const { bytes, owner } = allocate(size, alignedAt);
      expect(bytes.length).toBe(size);
      expect([(bytes.byteOffset + alignedAt) % 8, (addressOf(bytes) + alignedAt) % 8]).toEqual([0, 0]);
      owner?.release();
    }
  }
});

test("a buffer is reused for a similar size, but only after its last holder has let go", () => {
  const first = allocate(100_000);
  first.bytes.fill(1);
  first.owner.retain();
  first.owner.release();
  expect(allocate(100_000).bytes.buffer === first.bytes.buffer).toBe(false);
  expect(first.bytes.every((byte) => byte === 1)).toBe(true);

  first.owner.release();
  const shares = [allocate(100_001), allocate(100_001)].map(
    ({ bytes }) => bytes.buffer === first.bytes.buffer,
  );
  expect(shares).toEqual([true, false]);
});

test("under test, released bytes are overwritten, and a second release throws", () => {
  const { bytes, owner } = allocate(50_000);
  bytes.fill(1);
  owner.release();
  expect(bytes.includes(1)).toBe(false);
  expect(() => owner.release()).toThrow("released twice");
  expect(() => owner.retain()).toThrow("after its release");
});

test("little memory is wasted, and idle memory is bounded", () => {
  const size = (64 << 20) + 1;
  const five = () => Array.from({ length: 5 }, () => allocate(size));
  const held = five();
  expect(held[0].bytes.buffer.byteLength).toBeLessThanOrEqual(size * 1.25);
  for (const { owner } of held) owner.release();
  const reused = five().filter(({ bytes }) => held.some((old) => old.bytes.buffer === bytes.buffer));
  expect(reused.length).toBe(3);
});
