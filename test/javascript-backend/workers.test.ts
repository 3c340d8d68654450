import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../../scripts/python-environment.js";
import { OpenRequests } from "../../src/backends/javascript/open-requests.js";
import { failure, model, start, x } from "./support.js";

test("each instance is a process of its own, whose output and teardown reach the log", async () => {
  const server = await start({
    "m/1/model.js": model(`instances: 2,
      setup({ log }) {
        console.log("printed");
        console.error("complained");
        log.error("logged");
        setInterval(() => {}, 1000);
        return process.pid;
      },
      teardown: async (pid) => console.log("tore down " + pid),
      execute: ({ state }) => ({ y: state })`),
  });
  const pids = await Promise.all([server.y("m", x(0)), server.y("m", x(0))]);
  expect(new Set([process.pid, ...pids]).size).toBe(3);
  await server.close();
  for (const pid of pids) {
    expect(server.lines()).toContain(`tore down ${pid}`);
    expect(() => process.kill(pid, 0)).toThrow("ESRCH");
  }
  expect(server.logged.info).toContain("[m_1] printed");
  expect(server.logged.warn).toContain("[m_1] complained");
  expect(server.logged.error.sort()).toEqual(["[m_0] logged", "[m_1] logged"]);
});

test("a stray error is logged and ends the worker, and a new one takes over", async () => {
  const server = await start({
    "m/1/model.js": model(`execute({ id }) {
      if (id === "exception") setImmediate(() => { throw new Error("stray"); });
      if (id === "rejection") Promise.reject(new Error("dropped"));
      return id === "" ? { y: process.pid } : new Promise(() => {});
    }`),
  });
  const pids = new Set([await server.y("m", x(0))]);
  for (const id of ["exception", "rejection"]) {
    expect(await failure(server.infer("m", x(0), { id }))).toEqual({
      code: "unavailable",
      message: expect.stringContaining("exited with status 1"),
    });
    pids.add(await server.y("m", x(0)));
  }
  expect(pids.size).toBe(3);
  expect(server.logged.error.join("\n")).toMatch(/uncaught exception: Error: stray\n.*model.js:3:/);
  expect(server.logged.error.join("\n")).toMatch(/unhandled rejection: Error: dropped\n.*model.js:4:/);
});

test("executionTimeoutMs stops an endless loop", async () => {
  const server = await start({ "m/1/model.js": model("executionTimeoutMs: 50, execute() { for (;;); }") });
  expect(await failure(server.infer("m", x(0)))).toEqual({
    code: "unavailable",
    message: expect.stringContaining("execution_timeout_ms of 50"),
  });
});

test("readiness follows the hook, and a teardown that throws is logged", async () => {
  const server = await start({
    "m/1/model.js": model(`setup: () => ({ mood: 1 }),
      async isReady({ mood }) {
        if (mood === 2) throw new Error("no database");
        return mood === 1;
      },
      teardown() { throw new Error("stuck"); },
      execute: ({ inputs, state }) => ({ y: (state.mood = inputs.x.data[0]) })`),
  });
  const client = await server.client();
  expect(await client.isModelReady("m")).toBe(true);
  for (const mood of [0, 2, 1]) {
    await server.infer("m", x(mood));
    expect(await client.isModelReady("m")).toBe(mood === 1);
  }
  await server.close();
  expect(server.lines()).toContain("isReady threw Error: no database");
  expect(server.lines()).toContain("teardown threw Error: stuck");
});

test.for([3, 4])("a worker exits when descriptor %i closes", async (descriptor) => {
  const worker = spawn(process.execPath, [join(ROOT, "dist/backends/javascript/worker-main.js")], {
    stdio: ["ignore", "inherit", "inherit", "pipe", "pipe"],
  });
  worker.stdio[descriptor].destroy();
  expect(await once(worker, "exit")).toEqual([0, null]);
});

test("a cancellation that overtakes its request is not lost", () => {
  const requests = new OpenRequests();
  requests.cancel(2);
  expect([1, 2, 3].map((key) => requests.open(key, []).signal.aborted)).toEqual([false, true, false]);
});
