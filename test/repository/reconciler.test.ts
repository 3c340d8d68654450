import { expect, test } from "vitest";
import { LATEST_VERSION } from "../../src/core/request.js";
import { Reconciler } from "../../src/repository/reconciler.js";
import { recordingLog } from "./support.js";

const turn = () => new Promise(setImmediate);

/** Each load waits in `loads` until the test ends it. A model unloads once its `held` promise settles. */
function createRig(options) {
  const loads = [];
  const log = recordingLog();
  const load = (_spec, { version }) =>
    new Promise((resolve, reject) => {
      const model = {
        version,
        unloads: 0,
        async unload() {
          await model.held;
          model.unloads++;
        },
      };
      loads.push({ model, succeed: () => resolve(model), fail: () => reject(new Error("bad weights")) });
    });
  const reconciler = new Reconciler({ load, concurrentLoads: 4, retries: 0, log, ...options });
  const want = (versions, name = "m") =>
    reconciler.reconcile(
      name,
      async () => versions && { name, versions: versions.map((version) => ({ version })) },
    );

  /** Ends the oldest load that waits, and gives its model. */
  async function end(how) {
    await turn();
    const ended = loads.shift();
    ended[how]();
    await turn();
    return ended.model;
  }

  return {
    reconciler,
    loads,
    logged: log.lines,
    want,
    end,
    serving: async (version) => (await Promise.all([want([version]), end("succeed")]))[1],
    latest: () => reconciler.resolve("m", LATEST_VERSION),
    states: () => reconciler.statuses("m").map((s) => `${s.version} ${s.state} ${s.reason}`.trim()),
  };
}

test("a version takes requests only once all that were asked for have loaded", async () => {
  const { want, end, latest, states } = createRig();
  const done = want([1, 2]);
  await end("succeed");
  expect(states()).toEqual(["1 LOADING", "2 LOADING"]);
  expect(latest).toThrow("has no available versions");
  const second = await end("succeed");
  await done;
  expect(states()).toEqual(["1 READY", "2 READY"]);
  expect(latest()).toBe(second);
});

test("a new version replaces the old with no gap, and the old waits for its requests", async () => {
  const { want, end, serving, latest, states, reconciler, logged } = createRig();
  const old = await serving(1);
  let release = () => {};
  old.held = new Promise((resolve) => {
    release = resolve;
  });
  const done = want([2]);
  await turn();
  expect(latest()).toBe(old);
  const fresh = await end("succeed");
  expect(latest()).toBe(fresh);
  expect(states()).toEqual(["1 UNLOADING", "2 READY"]);
  expect(() => reconciler.resolve("m", 1)).toThrow("version 1 is not at ready state");
  await done;
  release();
  await reconciler.settled();
  expect([old.unloads, fresh.unloads]).toEqual([1, 0]);
  expect(states()).toEqual(["1 UNAVAILABLE unloaded", "2 READY"]);
  expect(logged.info).toContain("successfully unloaded 'm' version 1");
});

test("a failed reload keeps the old version, and drops the new ones that did load", async () => {
  const { want, end, serving, latest, states, logged } = createRig();
  const old = await serving(1);
  const outcome = want([1, 2]).catch((error) => error);
  const copy = await end("succeed");
  await end("fail");
  expect((await outcome).message).toMatch(/version 2 is at UNAVAILABLE state: .*bad weights/);
  expect(latest()).toBe(old);
  expect([old.unloads, copy.unloads]).toEqual([0, 1]);
  expect(states()).toEqual(["1 READY", "2 UNAVAILABLE Internal: bad weights"]);
  expect(logged.error).toEqual(["failed to load 'm' version 2: Internal: bad weights"]);

  await serving(1);
  expect(old.unloads).toBe(1);
  expect(states()).toEqual(["1 READY", "2 UNAVAILABLE unloaded"]);
});

test("an unload that is asked for during a load waits its turn", async () => {
  const { want, end, states } = createRig();
  const done = Promise.all([want([1]), want(undefined)]);
  const model = await end("succeed");
  await done;
  expect(model.unloads).toBe(1);
  expect(states()).toEqual(["1 UNAVAILABLE unloaded"]);
});

test("different models load side by side, up to the limit", async () => {
  const { want, end, loads } = createRig({ concurrentLoads: 2 });
  const done = Promise.allSettled(["a", "b", "c"].map((name) => want([1], name)));
  await turn();
  expect(loads).toHaveLength(2);
  await end("fail");
  expect(loads).toHaveLength(2);
  await end("succeed");
  await end("succeed");
  expect((await done).map(({ status }) => status)).toEqual(["rejected", "fulfilled", "fulfilled"]);
});

test.for([
  [["fail", "fail", "succeed"], "fulfilled"],
  [["fail", "fail", "fail"], "rejected"],
])("with two retries, attempts that %j are %s", async ([attempts, status]) => {
  const { want, end, loads } = createRig({ retries: 2 });
  const done = Promise.allSettled([want([1])]);
  for (const how of attempts) await end(how);
  expect([(await done)[0].status, loads]).toEqual([status, []]);
});

test("an unload that fails is logged, and still ends", async () => {
  const { want, serving, states, logged } = createRig();
  (await serving(1)).unload = () => Promise.reject(new Error("stuck"));
  await want(undefined);
  expect(states()).toEqual(["1 UNAVAILABLE unloaded"]);
  expect(logged.error).toEqual(["while unloading 'm' version 1: stuck"]);
});
