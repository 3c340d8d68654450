import { renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { surveyFolder } from "../../src/repository/fingerprint.js";
import { eventually } from "../support/shared-server.js";
import { adder, edit, serveAdders } from "./adders.js";
import { writeTree } from "./support.js";

// Permissions do not stop root, which runs the tests in a container.
vi.mock("node:fs/promises", async (original) => {
  const real = await original();
  const denied = () => Promise.reject(Object.assign(new Error("permission denied"), { code: "EACCES" }));
  return {
    ...real,
    readdir: (path, how) => (path.endsWith("/private") ? denied() : real.readdir(path, how)),
  };
});

const EXPLICIT = { modelControlMode: "explicit", loadModels: ["m"] };

test("a folder that the server may not read hides no other change", async () => {
  const root = writeTree({ "1/model.py": "", "private/notes": "" });
  const before = await surveyFolder(root);
  edit(root, { "1/model.py": "# edited" });
  expect((await surveyFolder(root)).fingerprint).not.toBe(before.fingerprint);
});

test("a model that has moved to another repository loads again, from there", async () => {
  const server = await serveAdders([adder("m", 1), {}], EXPLICIT);
  renameSync(join(server.roots[0], "m"), join(server.roots[1], "m"));
  await server.loadModel("m");
  expect(server.began("m.setup")).toEqual([1, 1]);
});

test("what waiting load calls hold is bounded", async () => {
  const server = await serveAdders(adder("m", 1), { ...EXPLICIT, maxQueueBytes: 100_000 });
  const padded = { config: JSON.stringify(server.modelConfig("m")).padEnd(60_000) };
  await server.unloadModel("m");
  const release = server.hold("m.setup");
  const first = server.loadModel("m", padded);
  await eventually(() => server.began("m.setup")).toHaveLength(2);
  const second = server.loadModel("m", padded).catch((error) => error);
  release();
  await first;
  expect(await second).toMatchObject({
    code: "unavailable",
    message: expect.stringContaining("--max-queue-bytes"),
  });
  await server.loadModel("m", padded);
});
