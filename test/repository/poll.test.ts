import { renameSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { eventually } from "../support/shared-server.js";
import { adder, adderConfig, adderVersion, chain, serveAdders } from "./adders.js";

async function servePolled(tree) {
  const server = await serveAdders(
    { ...tree, ...adder("clock", 0) },
    { modelControlMode: "poll", repositoryPollSecs: 1 },
  );
  let ticks = 0;
  const answer = (model) => server.y(model).catch(({ message }) => message);
  return {
    ...server,
    answers: (model, value) => eventually(() => answer(model)).toEqual(value),
    /** Resolves once a poll has acted on all that was edited before. */
    async polled() {
      server.edit({ "clock/1/amount": String(++ticks) });
      await eventually(() => answer("clock")).toBe(ticks);
    },
  };
}

test("models come, change and go, and neither litter nor an update fails a request", async () => {
  const server = await servePolled({ ...adder("m", 1), ...adder("old", 0), ...adder("same", 0) });
  const release = server.hold("m.setup");
  server.edit({ ...adder("new", 5), ...adderVersion("m", 2, 2), old: null, "same/1/__pycache__/a.pyc": "" });
  await server.answers("new", 5);
  await server.answers("old", expect.stringContaining("no available versions"));
  await eventually(() => server.began("m.setup")).toEqual([1, 2]);
  // A slow load holds up neither the polls nor readiness.
  await server.polled();
  expect([await server.y("m"), await server.isReady()]).toEqual([1, true]);
  release();
  while ((await server.y("m")) === 1) await new Promise(setImmediate);
  expect([await server.y("m"), server.began("same.setup")]).toEqual([2, [1]]);
  await expect(server.loadModel("m")).rejects.toThrow("not allowed if polling is enabled");
});

test("a broken or half-copied update is told once, leaves the old copy serving, and is picked up when whole", async () => {
  const names = ["config", "file", "half"];
  const server = await servePolled(Object.assign({}, ...names.map((name) => adder(name, 1))));
  const { "half/2/amount": amount, ...firstHalf } = adderVersion("half", 2, 2);
  server.edit({ "config/config.pbtxt": "nonsense", "file/1/amount": "broken", ...firstHalf });
  await eventually(() => server.logged.error).toHaveLength(3);
  await server.polled();
  expect(server.logged.error).toHaveLength(3);
  expect((await server.index()).slice(1)).toEqual([
    expect.stringMatching(/^config 1 READY an update failed, and the earlier copy serves: .*nonsense/),
    expect.stringMatching(/^file 1 READY an update failed.*the amount is no number/s),
    "half 1 READY",
    expect.stringMatching(/^half 2 UNAVAILABLE .*ENOENT/s),
  ]);
  expect([await Promise.all(names.map((name) => server.y(name))), await server.isReady()]).toEqual([
    [1, 1, 1],
    true,
  ]);

  server.edit({ ...adder("config", 2), "file/1/amount": "2", "half/2/amount": amount });
  for (const name of names) await server.answers(name, 2);
  expect((await server.index()).join()).not.toContain("failed");
});

test("a repository that cannot be read unloads nothing, and says so once", async () => {
  const server = await servePolled(adder("m", 1));
  const [root] = server.roots;
  renameSync(root, `${root}-away`);
  try {
    await eventually(() => server.logged.warn).toEqual([
      expect.stringMatching(/does not exist; the models stay/),
    ]);
    expect([await server.y("m"), await server.isReady()]).toEqual([1, true]);
  } finally {
    renameSync(`${root}-away`, root);
  }
  await server.polled();
  expect([server.began("m.setup"), server.logged.warn.length]).toEqual([[1], 1]);
});

test("an ensemble follows its parts, and its update may come before theirs", async () => {
  const server = await servePolled({ ...adder("p", 1), ...chain("e", ["p"]) });
  server.edit(chain("e", ["p", "q"]));
  await eventually(() => server.logged.error).toEqual([
    expect.stringContaining("contains models that are not available"),
  ]);
  expect(await server.y("e")).toBe(1);
  server.edit(adder("q", 10));
  await server.answers("e", 11);
  server.edit({ p: null });
  await server.answers("e", expect.stringContaining("'e' has no available versions"));
  server.edit({ ...adderConfig("p"), ...adderVersion("p", 1, 2) });
  await server.answers("e", 12);
});

test("parts that leave with an ensemble's update serve until it no longer needs them", async () => {
  const server = await servePolled({ ...adder("p", 1), ...chain("inner", ["p"]), ...chain("e", ["inner"]) });
  const release = server.hold("q.setup");
  onTestFinished(release);
  server.edit({ p: null, inner: null, ...adder("q", 2), ...chain("e", ["q"]) });
  await eventually(() => server.began("q.setup")).toEqual([1]);
  expect(await server.y("e")).toBe(1);
  release();
  await server.answers("e", 2);
  await server.answers("p", expect.stringContaining("no available versions"));
});
