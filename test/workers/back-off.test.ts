import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { RemoteInstance } from "../../src/backends/remote/instance.js";
import { recordingLog } from "../repository/support.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

async function createRig() {
  const workers = [];
  const createWorker = () => {
    workers.push({ executions: { proven: false }, gone: Promise.resolve(), kill: async () => {} });
    return workers.at(-1);
  };
  const rig = {
    startsFail: false,
    async crash({ proven }) {
      workers.at(-1).executions.proven = proven;
      workers.at(-1).onLost(new Error("crashed"));
      return rig.timeToNextWorker();
    },
    async timeToNextWorker() {
      const [count, before] = [workers.length, Date.now()];
      await vi.advanceTimersToNextTimerAsync();
      expect(workers).toHaveLength(count + 1);
      return Date.now() - before;
    },
  };
  const instance = new RemoteInstance(createWorker(), {
    name: "m_0",
    log: recordingLog(),
    abandoned: new AbortController().signal,
    stubTimeoutMs: 30_000,
    createWorker,
    prepare: async () => {
      if (rig.startsFail) throw new Error("broken");
    },
    allDown: () => false,
    availabilityChanged() {},
    closing() {},
  });
  await instance.start(performance.now());
  return Object.assign(rig, { instance });
}

test("starts that keep failing are tried ever less often, down to every 30 s", async () => {
  const rig = await createRig();
  rig.startsFail = true;
  const waits = [await rig.crash({ proven: true })];
  while (waits.length < 12) waits.push(await rig.timeToNextWorker());
  expect(waits).toEqual([0, 100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000]);

  await rig.instance.close();
  expect(vi.getTimerCount()).toBe(0);
});

test("requests that each crash the worker delay the next by 2 s at most, and one success forgives them", async () => {
  const rig = await createRig();
  const waits = [];
  while (waits.length < 8) waits.push(await rig.crash({ proven: false }));
  expect(waits).toEqual([0, 100, 200, 400, 800, 1600, 2000, 2000]);
  expect(await rig.crash({ proven: true })).toBe(0);
});
