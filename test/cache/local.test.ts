import { setImmediate as nextTurn } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { NesoError } from "../../src/core/error.js";
import { Owner } from "../../src/core/owner.js";
import { createTensor } from "../../src/core/tensor.js";
import { cacheKey } from "../../src/scheduling/cache/key.js";
import { eventually } from "../support/shared-server.js";
import { bytesTensor, createJob, openRig } from "./support.js";

const openLocal = (size = 64 << 20) => openRig("local", { size: String(size) });
const LARGE = Buffer.alloc(12 << 20, 7);

describe("a key", () => {
  const tensor = (name, datatype, shape, text) => createTensor(name, datatype, shape, Buffer.from(text));
  const [a, b] = [tensor("a", "UINT8", [1, 2], "12"), tensor("b", "UINT8", [2], "34")];
  const parameters = (...entries) => ({ parameters: new Map(entries) });
  function keyOf({ name = "m", version = 1, revision = "r", ...task } = {}) {
    const work = cacheKey(name, version, revision, { inputs: [a, b], outputNames: ["y", "z"], ...task });
    let yields = 0;
    for (let step = work.next(); ; step = work.next(), yields++)
      if (step.done) return { key: step.value, yields };
  }

  test("differs with everything that can change an answer", () => {
    const keys = [
      {},
      { name: "n" },
      { version: 2 },
      { revision: "s" },
      { name: "m1", version: 1, revision: "" },
      { inputs: [a] },
      { inputs: [{ ...a, name: "c" }, b] },
      { inputs: [{ ...a, datatype: "INT8" }, b] },
      { inputs: [{ ...a, shape: [2, 1] }, b] },
      { inputs: [a, tensor("b", "UINT8", [2], "35")] },
      { inputs: [tensor("a", "BYTES", [1], "1"), tensor("b", "BYTES", [1], "234")] },
      { inputs: [tensor("a", "BYTES", [1], "12"), tensor("b", "BYTES", [1], "34")] },
      { outputNames: ["y"] },
      { outputNames: ["y,z"] },
      { controls: new Map([["sequence_id", 1n]]) },
      ...[1n, 1, "1", true, "true", 0, -0, Number.NaN, Infinity, "\ud800", "\ud801"].map((p) =>
        parameters(["p", p]),
      ),
      parameters(["q", 1n]),
    ].map((changes) => keyOf(changes).key);
    expect(new Set(keys).size).toBe(keys.length);
  });

  test("does not depend on the id, on scheduling, or on the order of outputs and parameters", () => {
    const controls = new Map([
      ["priority", 1n],
      ["timeout", 5n],
    ]);
    expect(keyOf({ id: "1", controls, outputNames: ["z", "y"], ...parameters(["p", 1], ["q", 2]) })).toEqual(
      keyOf(parameters(["q", 2], ["p", 1])),
    );
  });

  test("of a large input is made in slices, and covers its last byte", () => {
    const other = Buffer.from(LARGE).fill(8, LARGE.length - 1);
    const [first, second] = [LARGE, other].map((bytes) => keyOf({ inputs: [bytesTensor("x", bytes)] }));
    expect(first.key).not.toBe(second.key);
    expect([keyOf().yields, first.yields]).toEqual([0, 12]);
  });
});

test("a hit comes after enqueue has returned, with its own copy of only the outputs asked for", async () => {
  const { inner, scheduler, ask } = await openLocal();
  const batch = Buffer.alloc(1 << 20, 1);
  const owner = new Owner(() => batch.fill(0xdb));
  const parameters = new Map([
    ["big", 2n ** 63n],
    ["whole", 1],
    ["text", "é"],
  ]);
  inner.enqueue = (job) => {
    job.finish(
      ["y", "z"].map((name) => createTensor(name, "UINT8", [3], batch.subarray(5, 8), owner)),
      parameters,
    );
    owner.release();
  };
  await ask("a");
  expect(batch[0]).toBe(0xdb);

  const job = createJob("a");
  const answer = vi.spyOn(job, "answer");
  scheduler.enqueue(job);
  expect(answer).not.toHaveBeenCalled();
  const result = await job.ended;
  expect(result).toEqual({
    hit: true,
    outputs: [createTensor("y", "UINT8", [3], Uint8Array.of(1, 1, 1))],
    parameters,
  });
  expect(result.outputs[0].bytes.buffer.byteLength).toBeLessThan(200);
});

test("a job that fails after its response is not kept, and its outputs are let go", async () => {
  const { inner, scheduler, gauge, model } = await openLocal();
  const freed = vi.fn();
  const owner = new Owner(freed);
  inner.enqueue = ({ watcher }) => {
    watcher.responded([{ ...bytesTensor("y", "a"), owner }]);
    owner.release();
    watcher.settled(false);
  };
  scheduler.enqueue(createJob("a"));
  expect([gauge("num_entries"), model.stats.cache.miss.count, freed.mock.calls.length]).toEqual([0, 0, 1]);
});

test("the least recently used go first, and an entry that cannot fit evicts nothing", async () => {
  const { hits, gauge } = await openLocal(5000);
  const [a, b, c, d] = [..."abcd"].map((letter) => letter.repeat(1000));
  const found = [];
  for (const input of [a, b, c, a, d, "e".repeat(4600), a, c, d, b]) found.push(await hits(input));
  expect(found).toEqual([false, false, false, true, false, false, true, true, true, false]);
  expect(["num_entries", "num_evictions", "num_hits", "num_misses"].map(gauge)).toEqual([3, 2, 4, 6]);
});

test("tiny entries are charged their overhead", async () => {
  const { ask, gauge } = await openLocal(10_000);
  for (let i = 0; i < 100; i++) await ask(String(i));
  expect(gauge("num_entries")).toBeLessThan(20);
  expect(gauge("util")).toSatisfy((used) => used > 0.9 && used <= 1);
});

test("a large answer comes back whole, and a small request does not wait for it", async () => {
  const { ask, gauge } = await openLocal();
  await ask(LARGE);
  await eventually(() => gauge("num_entries")).toBe(1);
  const large = ask(LARGE);
  expect((await Promise.race([large, ask("a")])).outputs[0].shape).toEqual([1]);
  const { hit, outputs } = await large;
  expect([hit, LARGE.equals(outputs[0].bytes)]).toEqual([true, true]);
});

test("a job can be withdrawn while it is hashed, and between its hit and its answer", async () => {
  const { inner, scheduler, ask } = await openLocal();
  await ask("a");
  inner.enqueue = vi.fn();
  const ended = vi.fn();
  for (const job of [createJob(LARGE), createJob("a")]) {
    job.ended.then(ended);
    scheduler.enqueue(job);
    expect([scheduler.withdraw(job), scheduler.withdraw(job)]).toEqual([true, false]);
  }
  for (let turn = 0; turn < 20; turn++) await nextTurn();
  expect([inner.enqueue.mock.calls, ended.mock.calls]).toEqual([[], []]);
});

test("the inner scheduler's refusal is thrown if it is at once, and ends the job if it is late", async () => {
  const { inner, ask } = await openLocal();
  const error = new NesoError("unavailable", "full");
  inner.enqueue = () => {
    throw error;
  };
  expect(() => ask("a")).toThrow(error);
  expect(await ask(LARGE)).toEqual({ error });
});

test("nothing is kept or found while the revision is changing or unknown", async () => {
  const { model, ask, hits, gauge } = await openLocal();
  const during = ask("a");
  model.revision = () => "s";
  await during;
  expect(gauge("num_entries")).toBe(0);
  expect([await hits("a"), await hits("a")]).toEqual([false, true]);
  model.revision = () => {
    throw new NesoError("not_found", "a step has gone");
  };
  expect([await hits("a"), await hits("a")]).toEqual([false, false]);
});

test.each([
  ["locl", {}, "there is no cache 'locl'; did you mean 'local'?"],
  ["memcached", {}, "the caches are local and redis"],
  ["local", {}, "needs --cache-config=local,size="],
  ["local", { sise: "1" }, "no setting 'sise'; did you mean 'size'?"],
  ["local", { size: "1GB" }, "size must be a whole number from 1 to 9007199254740991, not '1GB'"],
  ["redis", { port: "1" }, "needs --cache-config=redis,host="],
  ["redis", { host: "127.0.0.1" }, "needs --cache-config=redis,port="],
  ["redis", { pasword: "sesame" }, "no setting 'pasword'; did you mean 'password'?"],
  ["redis", { host: "127.0.0.1,password=sesame" }, "a --cache-config of its own"],
  ["redis", { host: "127.0.0.1", port: "1,password=sesame" }, "a --cache-config of its own"],
])("%s %j is refused", async (kind, settings, fragment) => {
  const { message } = await openRig(kind, settings).catch((error) => error);
  expect(message).toContain(fragment);
  expect(message).not.toContain("sesame");
});
