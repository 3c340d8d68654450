// A stopped server lets a crowd gather in the kernel's line, in a known order.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { letProbesPassCrowds } from "../../src/protocols/http/lobby.js";
import { inferRequest, openSocket, readReplies, requestHead, wireRequest } from "../support/http.js";
import { eventually, expectCleanExit, serveModels, useServer } from "../support/shared-server.js";
import { int32Input, times } from "../support/tensors.js";

const CROWD = 600;

const echo = (value) => wireRequest("echo_INT32", inferRequest([int32Input([value])], { id: `${value}` }));
const idOf = async (socket) => JSON.parse((await readReplies(socket, 1))[0].text).id;
const descriptorsOf = ({ pid }) => readdirSync(`/proc/${pid}/fd`).length;

/** Gives a connection for each message. One that is undefined stays silent. */
async function gather(server, messages) {
  process.kill(server.pid, "SIGSTOP");
  const sockets = [];
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
  });
  try {
    await eventually(() => readFileSync(`/proc/${server.pid}/status`, "utf8")).toMatch(/State:\s+T/);
    for (const message of messages) {
      const socket = await openSocket(server.http);
      sockets.push(socket);
      if (message) await new Promise((resolve) => socket.write(message, resolve));
    }
  } finally {
    process.kill(server.pid, "SIGCONT");
  }
  return sockets;
}

// Before Linux 6.2, whether there is a lobby depends on the limit of descriptors.
const hasLobby = process.platform === "linux" && statSync("/proc/self/fd").size > 0;

describe.runIf(hasLobby)("a crowd of new connections", () => {
  const server = useServer(["--access-log=true"]);

  test.each([
    ["live", (n) => echo(n)],
    ["ready", (n) => (n % 2 === 0 ? echo(n) : undefined)],
  ])("lets a %s probe pass, and each of the others gets its own answer", async (probe, messageOf) => {
    const path = `/v2/health/${probe}`;
    const messages = times(CROWD, messageOf);
    const from = server.output.length;
    const sockets = await gather(server, [...messages, requestHead("GET", path, {})]);
    expect(await readReplies(sockets.pop(), 1)).toMatchObject([{ status: 200 }]);

    for (const [n, socket] of sockets.entries()) if (!messages[n]) socket.write(echo(n));
    expect(await Promise.all(sockets.map(idOf))).toEqual(times(CROWD, (n) => `${n}`));
    const served = () => server.output.slice(from).match(/\/v2\/(health\/\w+|models\/echo_INT32\/infer)/g);
    await eventually(served).toHaveLength(CROWD + 1);
    expect(served().indexOf(path)).toBeLessThan(CROWD / 6);
  });

  test("leaves no descriptor behind, whether its clients are answered or leave first", async () => {
    const fresh = await serveModels();
    onTestFinished(() => expectCleanExit(fresh));
    const probe = requestHead("GET", "/v2/health/live", {});
    const before = descriptorsOf(fresh);
    const sockets = await gather(
      fresh,
      times(CROWD, (n) => [probe, probe.subarray(0, 9), undefined][n % 3]),
    );
    const last = sockets.at(-3);
    for (const [n, socket] of sockets.entries())
      if (socket !== last) socket[n % 2 ? "destroy" : "resetAndDestroy"]();
    expect(await readReplies(last, 1)).toMatchObject([{ status: 200 }]);
    last.destroy();
    await eventually(() => descriptorsOf(fresh)).toBeLessThanOrEqual(before + 1);
  });

  test.each([60, 300])("is served whole by a server with only %i descriptors to spare", async (spare) => {
    const small = await serveModels();
    onTestFinished(() => expectCleanExit(small));
    const before = descriptorsOf(small);
    const kept = await gather(
      small,
      times(CROWD, (n) => echo(n)),
    );
    await Promise.all(kept.map(idOf));
    execFileSync("prlimit", [`--pid=${small.pid}`, `--nofile=${before + CROWD + spare}:`]);
    const probe = requestHead("GET", "/v2", { connection: "close" });
    const sockets = await gather(
      small,
      times(CROWD, () => probe),
    );
    const replies = await Promise.all(sockets.map((socket) => readReplies(socket, 1)));
    expect(replies).toMatchObject(times(CROWD, () => [{ status: 200 }]));
  });

  test("is turned away if the port closes while it waits", async () => {
    const plain = createServer().listen(0, "127.0.0.1");
    await once(plain, "listening");
    letProbesPassCrowds(plain);
    const entered = [];
    plain.on("connection", (socket) => {
      entered.push(socket.destroy());
      plain.close();
    });
    // They all connect before the loop next polls.
    const address = `127.0.0.1:${plain.address().port}`;
    const leaving = times(50, () => openSocket(address).then((socket) => once(socket.resume(), "close")));
    await Promise.allSettled(leaving);
    expect(entered).toHaveLength(1);
  });
});
