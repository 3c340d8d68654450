import { expect, test, vi } from "vitest";
import { InlinePolicy, RunCost } from "../../src/backends/inline-policy.js";

const QUICK_MS = 0.01;

function isCheapAfter(...times) {
  const cost = new RunCost();
  for (const ms of times) cost.record(ms);
  return cost.isCheap;
}

test("only a run that was measured as quick stays on the event loop", () => {
  expect(isCheapAfter()).toBe(false);
  expect(isCheapAfter(1)).toBe(false);
  expect(isCheapAfter(QUICK_MS)).toBe(true);
});

test("a cold first run is forgotten at once", () => {
  expect(isCheapAfter(50, QUICK_MS)).toBe(true);
});

test("one slow run is noise, and many are not", () => {
  expect(isCheapAfter(QUICK_MS, 0.3)).toBe(true);
  expect(isCheapAfter(QUICK_MS, ...new Array(10).fill(0.3))).toBe(false);
});

test("runs share a cost only if their inputs, shapes and outputs are all the same", () => {
  const policy = new InlinePolicy();
  const outputs = ["y"];
  const x = (...shape) => ({ name: "x", shape });
  const usual = policy.costOf([x(1, 2)], outputs);
  for (const inputs of [
    [x(2, 1)],
    [x(1)],
    [x(1, 2, 1)],
    [{ name: "z", shape: [1, 2] }],
    [x(1, 2), x(1)],
    [],
  ]) {
    expect(policy.costOf(inputs, outputs)).not.toBe(usual);
    expect(policy.costOf([x(1, 2)], outputs)).toBe(usual);
  }
  expect(policy.costOf([x(1, 2)], ["y"])).toBe(usual);
  expect(policy.costOf([x(1, 2)], ["y", "z"])).not.toBe(usual);
});

test("shapes are not remembered without bound, and what was prepared for them is released once", () => {
  const policy = new InlinePolicy();
  const costOf = (length) => policy.costOf([{ name: "x", shape: [length] }], ["y"]);
  const first = costOf(0);
  first.prepared = { release: vi.fn() };
  for (let length = 1; length < 10_000; length++) costOf(length);
  expect(policy.remembers(first)).toBe(false);
  expect(policy.remembers(costOf(9999))).toBe(true);
  policy.clear();
  expect(first.prepared.release).toHaveBeenCalledOnce();
});
