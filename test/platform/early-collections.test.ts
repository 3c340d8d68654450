import { setFlagsFromString } from "node:v8";
import { afterEach, beforeEach, expect, test, vi } from "vitest";

vi.mock("node:v8", () => ({ setFlagsFromString: vi.fn() }));
vi.mock("node:os", () => ({ getPriority: () => 0, setPriority() {} }));
vi.mock("../../src/platform/descriptor-table.js", () => ({ reserveDescriptors: async () => {} }));

const ON = "--incremental-marking-hard-trigger=3";
const OFF = "--incremental-marking-hard-trigger=0";
const pauses = {};

function refuse(count) {
  for (let i = 0; i < count; i++) pauses.noteRefusedCall();
  return setFlagsFromString.mock.calls.flat().filter((flag) => flag.includes("trigger"));
}

beforeEach(async () => {
  vi.resetModules();
  vi.clearAllMocks();
  Object.assign(pauses, await import("../../src/platform/short-pauses.js"));
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
});
afterEach(() => vi.useRealTimers());

test("512 refusals ask for an early collection, briefly and at most once a second", () => {
  pauses.shortenPauses();
  expect(refuse(511)).toEqual([]);
  expect(refuse(1)).toEqual([ON]);
  vi.advanceTimersByTime(999);
  expect(refuse(5000)).toEqual([ON, OFF]);
  vi.advanceTimersByTime(1);
  expect(refuse(1)).toEqual([ON, OFF, ON]);
});

test("the heap is still compacted in a long overload, or its holes would add up", () => {
  pauses.shortenPauses();
  for (let second = 0; second < 10; second++) {
    refuse(512);
    vi.advanceTimersByTime(1000);
  }
  expect(refuse(0)).toHaveLength(20);
  expect(setFlagsFromString.mock.calls.join()).not.toContain("compact");
});

test.each([
  [[], ["--no-allocation-site-pretenuring"]],
  [["--allocation_site_pretenuring"], []],
])("with Node's flags %j, pretenuring is set to %j", (given, set) => {
  process.execArgv.push(...given);
  pauses.shortenPauses();
  process.execArgv.length -= given.length;
  expect(setFlagsFromString.mock.calls.flat().filter((flag) => flag.includes("pretenuring"))).toEqual(set);
});

test("a program that embeds the server keeps its own collector's settings", () => {
  expect(refuse(5000)).toEqual([]);
});

test("so does a user who set the trigger", () => {
  process.execArgv.push("--incremental-marking-soft-trigger=30");
  pauses.shortenPauses();
  process.execArgv.pop();
  expect(refuse(5000)).toEqual([]);
});
