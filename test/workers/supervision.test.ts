import { describe, expect, onTestFinished, test } from "vitest";
import { connectGrpc } from "../support/grpc.js";
import { metric, pending, statistics } from "../support/http.js";
import { eventually, expectCleanExit } from "../support/shared-server.js";
import { int32Input } from "../support/tensors.js";
import { LANGUAGES, parameter, puppet } from "./models.js";
import { allGone, startModels } from "./support.js";

const unavailable = (text) => ({ status: 503, error: expect.stringContaining(text) });

function frame(message) {
  const text = JSON.stringify(message);
  const header = Buffer.from(text.padEnd(Math.ceil(text.length / 8) * 8));
  return [header.length, 0, 0, 0, 0, 0, 0, 0, ...header];
}

describe.each(LANGUAGES)("a %s worker", (language) => {
  test("that dies fails only the request that it held, and other models never notice", async () => {
    const server = await startModels({ ...puppet("m", language), ...puppet("other", language) });
    const bystander = await server.y("other");
    const deaths = {
      exit: "exited with status 3",
      segfault: "was killed by SIGSEGV",
      spin: "was killed by SIGKILL",
    };

    for (const [action, how] of Object.entries(deaths)) {
      const executions = server.began("m.execute").length;
      const release = server.hold("m.execute");
      const held = server.ask("m", action);
      const pid = await server.reached("m.execute", executions + 1);
      const queued = [server.y("m"), server.y("m")];
      await eventually(() => pending(server, "m")).toBe(2);
      release();
      if (action === "spin") process.kill(pid, "SIGKILL");

      expect(await held).toEqual(unavailable(`the worker of instance 'm_0' of model 'm' ${how}`));
      expect(await server.y("other")).toBe(bystander);
      expect(await Promise.all(queued)).not.toContain(pid);
    }
    expect((await server.ask("m", "throw")).status).toBe(500);

    const { success, fail } = (await statistics(server, "m")).inference_stats;
    expect([success.count, fail.count]).toEqual([6, 4]);
    expect(await metric(server, "nv_inference_request_failure", "m", 'reason="BACKEND",')).toBe(4);
    expect(await metric(server, "nv_inference_request_failure", "other", 'reason="BACKEND",')).toBe(0);
    await expectCleanExit(server);
  });

  test("that passes execution_timeout_ms is killed, and gRPC says UNAVAILABLE", async () => {
    const server = await startModels(puppet("m", language, parameter("execution_timeout_ms", 1500)));
    const grpc = connectGrpc(server.grpc);
    onTestFinished(grpc.close);
    const held = grpc.infer("m", [{ ...int32Input([0], [1]), name: "x" }], { id: "spin" });
    const pid = await server.reached("m.execute");
    const queued = server.y("m");

    expect(await held).toMatchObject({
      status: "UNAVAILABLE",
      error: expect.stringContaining("passed its execution_timeout_ms of 1500"),
    });
    expect(await queued).not.toBe(pid);
    await allGone([pid]);
  });

  test("is unready while it restarts, and requests wait for it", async () => {
    const server = await startModels({ ...puppet("m", language), ...puppet("other", language) });
    const release = server.hold("m.initialize");
    await server.ask("m", "exit");
    const successor = await server.reached("m.initialize", 2);
    const waiting = server.y("m");
    await eventually(() => pending(server, "m")).toBe(1);
    const readiness = () => Promise.all([server.isReady("m"), server.isReady(), server.isReady("other")]);
    expect(await readiness()).toEqual([false, false, true]);

    release();
    expect(await waiting).toBe(successor);
    expect(await readiness()).toEqual([true, true, true]);
  });

  test("that cannot restart backs off, refuses requests, and recovers once it is mended", async () => {
    const server = await startModels(puppet("m", language));
    const mend = server.fail("m.initialize");
    await server.ask("m", "exit");
    for (let i = 0; i < 3; i++) {
      expect(await server.ask("m")).toEqual({
        status: 503,
        error: expect.stringMatching(/cannot restart: .*told to fail/s),
      });
    }
    expect(await server.isReady("m")).toBe(false);
    await server.waitForOutput(/restarting it in 100 ms.*restarting it in 200 ms.*restarting it in 400 ms/s);

    mend();
    await eventually(() => server.isReady()).toBe(true);
    expect(await server.y("m")).toBe(server.began("m.initialize").at(-1));
  });

  test("that writes on its socket is replaced, and its request is not left waiting", async () => {
    const server = await startModels(puppet("m", language));
    const writings = [
      [...Buffer.from("hello\n")],
      frame(["answers", [[2, true, null, "", 5]], null, []]),
      frame(["no such message"]),
    ];
    for (const bytes of writings) {
      // Each new worker answers this first, so the writing request's key is 2.
      const pid = await server.y("m");
      expect(await server.ask("m", "write", bytes)).toEqual(unavailable("broke its protocol"));
      await allGone([pid]);
    }
    expect(await server.y("m", "echo", [7])).toBe(7);
  });

  test("has its outputs checked against the config, unless check_outputs is false", async () => {
    const server = await startModels({
      ...puppet("m", language),
      ...puppet("lax", language, parameter("check_outputs", false)),
    });
    const pid = await server.y("m");
    expect(await server.ask("m", "wrong-type")).toEqual({
      status: 500,
      error: expect.stringMatching(/^model 'm'.*'y'(?=.*FP64)(?=.*INT32)/),
    });
    expect(await server.ask("m", "wrong-shape")).toEqual({
      status: 500,
      error: expect.stringMatching(/model 'm'.*'y'.*\[2,2\].*\[-1\]/),
    });
    expect(await server.y("m")).toBe(pid);
    // A TypeScript model's values are converted to the declared type, so it can send no other.
    expect(await server.ask("lax", "wrong-type")).toMatchObject(
      language === "python" ? { datatype: "FP64", data: [1.5] } : { status: 500 },
    );
    expect(await server.ask("lax", "wrong-shape")).toMatchObject({ shape: [2, 2], data: [1, 2, 3, 4] });
  });

  test("that dies during a call leaves the callee serving, and a dead callee gives the caller its error", async () => {
    const server = await startModels({ ...puppet("outer", language), ...puppet("inner", language) });
    const release = server.hold("inner.execute");
    const abandoned = server.ask("outer", "call-inner");
    const inner = await server.reached("inner.execute");
    process.kill(await server.reached("outer.execute"), "SIGKILL");
    expect(await abandoned).toEqual(unavailable("of model 'outer'"));
    release();
    const outer = await server.y("outer");
    expect(await server.y("outer", "call-inner")).toBe(inner);

    server.hold("inner.execute");
    const bereft = server.ask("outer", "call-inner");
    process.kill(await server.reached("inner.execute", 3), "SIGKILL");
    expect(await bereft).toEqual(unavailable("of model 'inner'"));
    expect(await server.y("outer")).toBe(outer);
    await expectCleanExit(server);
  });
});

test("a model stays ready, and serves every request, while one of its instances cannot restart", async () => {
  const server = await startModels(puppet("m", "python", "instance_group { count: 2 }"));
  const [lost, survivor] = server.began("m.initialize");
  server.fail("m.initialize");
  process.kill(lost, "SIGKILL");
  await server.waitForOutput(/failed to start/);
  expect(await server.isReady("m")).toBe(true);
  expect(await Promise.all([server.y("m"), server.y("m"), server.y("m")])).toEqual(Array(3).fill(survivor));
});

test("a restart that hangs is given up, so that requests do not wait for ever", async () => {
  const server = await startModels(puppet("m", "python"), ["--backend-config=python,stub-timeout-seconds=1"]);
  const release = server.hold("m.initialize");
  await server.ask("m", "exit");
  expect(await server.ask("m")).toEqual(unavailable("was still starting after"));
  await allGone(server.began("m.initialize").slice(0, 2));
  release();
  await eventually(() => server.isReady("m")).toBe(true);
});
