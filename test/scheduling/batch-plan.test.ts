import { describe, expect, test } from "vitest";
import { parseConfigText } from "../../src/config/read.js";
import { batchLimits, planBatch } from "../../src/scheduling/batch-plan.js";

/**
 * `queue` gives each request's rows, and a letter for any other shape, as in "1 2b 1". The first arrives
 * at time 100 and the rest at 104. The answer is the places of the chosen ones, or a time.
 */
function plan(queue, { max = 8, preferred = [max], delay = 10, now = 105 } = {}) {
  const items = queue.split(" ").map((text, place) => ({
    place,
    rows: Number.parseInt(text, 10),
    batchKey: text.replace(/\d+/, ""),
    arrival: place === 0 ? 100 : 104,
  }));
  for (const item of items) item.next = items[item.place + 1];
  const chosen = planBatch(items[0], { maxRows: max, preferredRows: preferred, maxDelayMs: delay }, now);
  return typeof chosen === "number" ? chosen : chosen.map(({ place }) => place);
}

test("with no batching, the oldest request runs alone and at once", () => {
  expect(plan("1 1 1", { max: 0, preferred: [] })).toEqual([0]);
});

describe("the limit", () => {
  test("counts rows, and a full batch does not wait", () => {
    expect(plan("3 5 1")).toEqual([0, 1]);
    expect(plan("8 1")).toEqual([0]);
  });

  test("never splits a request, or skips one for a better fit", () => {
    expect(plan("6 3 2")).toEqual([0]);
    expect(plan("6 3 2", { now: 110 })).toEqual([0]);
  });
});

describe("the delay", () => {
  test("counts from the oldest request", () => {
    expect(plan("1 1")).toBe(110);
    expect(plan("1 1", { now: 109.999 })).toBe(110);
    expect(plan("1 1", { now: 110 })).toEqual([0, 1]);
  });

  test("of 0 sends whatever is there", () => {
    expect(plan("1 1 1", { delay: 0 })).toEqual([0, 1, 2]);
  });

  test("of 0 never runs out, so preferred sizes always hold", () => {
    expect(plan("1 1 1", { preferred: [2], delay: 0, now: 1e9 })).toEqual([0, 1]);
  });
});

describe("preferred sizes", () => {
  test("the longest prefix that has one goes at once", () => {
    expect(plan("1 1", { preferred: [2, 4] })).toEqual([0, 1]);
    expect(plan("1 1 1", { preferred: [2, 4] })).toEqual([0, 1]);
    expect(plan("1 1 1 1 1", { preferred: [2, 4] })).toEqual([0, 1, 2, 3]);
  });

  test("a batch that is between two of them waits", () => {
    expect(plan("1 2", { preferred: [2, 4] })).toBe(110);
  });

  test("with none reached, the batch ends before the request that overshoots the largest", () => {
    expect(plan("1 2 2", { preferred: [4] })).toEqual([0, 1]);
  });

  test("a request above the largest goes alone, without waiting", () => {
    expect(plan("5", { preferred: [4] })).toEqual([0]);
    expect(plan("5 1", { preferred: [4] })).toEqual([0]);
  });

  test("an overdue batch exceeds them, up to the limit", () => {
    expect(plan("2 2 2 3", { preferred: [2, 4], now: 110 })).toEqual([0, 1, 2]);
  });
});

describe("a request of another shape", () => {
  test("is passed over, where Triton would end the batch at it", () => {
    expect(plan("1 1b 1 1c 1")).toEqual([0, 2, 4]);
    expect(plan("1b 1 1 1b")).toEqual([0, 3]);
  });

  test("does not count against the limit", () => {
    expect(plan("4 8b 4")).toEqual([0, 2]);
  });

  test("ends the wait, since it is held up too", () => {
    expect(plan("1 1b")).toEqual([0]);
  });

  test("does not override a preferred size", () => {
    expect(plan("1 1b 1 1", { preferred: [2, 8] })).toEqual([0, 2]);
  });

  test("is not searched past without bound", () => {
    expect(plan(`1 ${"1b ".repeat(5000)}1`)).toEqual([0]);
  });
});

test.for([
  ["max_batch_size: 8", { maxRows: 0, maxDelayMs: 0 }],
  ["dynamic_batching {}", { maxRows: 0 }],
  ["max_batch_size: 8 dynamic_batching {}", { maxRows: 8, preferredRows: [8], maxDelayMs: 0 }],
  [
    "max_batch_size: 32 dynamic_batching { preferred_batch_size: [16, 4] max_queue_delay_microseconds: 50 }",
    { maxRows: 32, preferredRows: [4, 16], maxDelayMs: 0.05 },
  ],
])("the limits of %s", ([config, limits]) => {
  expect(batchLimits(parseConfigText(config, "config.pbtxt"))).toMatchObject(limits);
});
