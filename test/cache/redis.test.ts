import { createServer } from "node:net";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../src/platform/system-clock.js";
import { Connection } from "../../src/scheduling/cache/redis/connection.js";
import { ReplyReader } from "../../src/scheduling/cache/redis/resp.js";
import { eventually } from "../support/shared-server.js";
import { times } from "../support/tensors.js";
import { createJob, listenOnLoopback, openRig, startRedis } from "./support.js";

const containing = (text) => expect.stringContaining(text);

test("two servers share answers, small and large, and each request gets its own", async () => {
  const redis = await startRedis();
  const [first, second] = await Promise.all(times(2, () => openRig("redis", redis.settings)));
  const inputs = [...times(200, (i) => Buffer.alloc(i * 37, `${i}\r\n`)), Buffer.alloc(5 << 20, "large")];
  await Promise.all(inputs.map((input) => first.ask(input)));
  await eventually(redis.keys).toHaveLength(inputs.length);
  const results = await Promise.all(inputs.map((input) => second.ask(input)));
  expect(results.map(({ hit, outputs }, i) => hit && inputs[i].equals(outputs[0].bytes))).not.toContain(
    false,
  );
  expect([...first.logged.warn, ...second.logged.warn]).toEqual([]);
});

test("a job can be withdrawn during its lookup", async () => {
  const { scheduler, inner, ask } = await openRig("redis", (await startRedis()).settings);
  const enqueue = vi.spyOn(inner, "enqueue");
  const job = createJob("a");
  scheduler.enqueue(job);
  expect(scheduler.withdraw(job)).toBe(true);
  await ask("b");
  expect(enqueue).toHaveBeenCalledTimes(1);
});

test("a damaged entry is a miss, is logged once, and is replaced", async () => {
  const redis = await startRedis();
  const { hits, logged } = await openRig("redis", redis.settings);
  const store = async (input) => [await hits(input), await hits(input)];
  await store("a".repeat(100));
  const [key] = await redis.keys();
  await store("b".repeat(100));
  const other = (await redis.keys()).find((name) => name !== key);
  for (const damage of [
    [`SETRANGE ${key} 100 z`],
    [`SET ${key} z`],
    [`APPEND ${key} z`],
    [`COPY ${other} ${key} REPLACE`],
    [`DEL ${key}`, `LPUSH ${key} z`],
  ]) {
    await redis.run(...damage);
    expect(await store("a".repeat(100)), damage[0]).toEqual([false, true]);
  }
  expect(logged.warn).toEqual([containing("a damaged entry"), containing("WRONGTYPE")]);
});

test("a Redis that is full still answers lookups, and is logged once", async () => {
  const redis = await startRedis();
  const { hits, logged } = await openRig("redis", redis.settings);
  expect([await hits("a"), await hits("a")]).toEqual([false, true]);
  await redis.run("CONFIG SET maxmemory 1");
  expect([await hits("b"), await hits("b"), await hits("a")]).toEqual([false, false, true]);
  expect(logged.warn).toEqual([containing("OOM")]);
});

test("a Redis that is absent at the start, and later restarts, means misses until it is back", async () => {
  const redis = await startRedis();
  await redis.stop();
  const { hits, logged } = await openRig("redis", redis.settings);
  for (let round = 0; round < 2; round++) {
    expect([await hits("a"), await hits("a")]).toEqual([false, false]);
    await redis.start();
    await eventually(() => hits("a")).toBe(true);
    await redis.stop();
  }
  expect(logged.warn).toEqual([containing("ECONNREFUSED")]);
  expect(logged.info).toEqual([containing("is in use again")]);
});

test("once Redis has stalled, requests do not wait for it", async () => {
  const redis = await startRedis();
  const { hits, logged, scheduler, inner } = await openRig("redis", {
    ...redis.settings,
    socket_timeout: "200",
  });
  await eventually(() => hits("a")).toBe(true);
  redis.signal("SIGSTOP");
  await eventually(() => Promise.all(times(20, () => hits("a")))).toEqual(times(20, () => false));
  const enqueue = vi.spyOn(inner, "enqueue");
  scheduler.enqueue(createJob("a"));
  expect(enqueue).toHaveBeenCalledTimes(1);
  redis.signal("SIGCONT");
  await eventually(() => hits("a")).toBe(true);
  expect(logged.warn).toEqual([containing("did not answer within 200 ms")]);
});

test("what waits for a stalled Redis is bounded", async () => {
  const redis = await startRedis();
  redis.signal("SIGSTOP");
  const connection = new Connection("127.0.0.1", Number(redis.settings.port), systemClock, () => {});
  const value = Buffer.alloc(1 << 20);
  const replied = vi.fn();
  for (let i = 0; i < 100; i++) connection.send(["SET", "k"], value, 60_000, replied);
  expect(replied).toHaveBeenCalledTimes(21);
  connection.end("done");
  expect(replied.mock.calls).toEqual(times(100, () => [undefined]));
});

test("a port with something else on it means misses", async () => {
  const server = createServer((socket) =>
    socket
      .on("error", () => {})
      .resume()
      .end("HTTP/1.1 400 Bad\r\n\r\n"),
  );
  onTestFinished(() => void server.close());
  const port = String(await listenOnLoopback(server));
  const { hits, logged } = await openRig("redis", { host: "127.0.0.1", port, connect_timeout: "30000" });
  expect([await hits("a"), await hits("a")]).toEqual([false, false]);
  expect(logged.warn).toEqual([containing("is not Redis")]);
});

test("the user, password and db come from settings or the environment", async () => {
  const redis = await startRedis("--requirepass", "sesame");
  await redis.run("AUTH sesame", "ACL SETUSER ali on >baba ~neso:* +get +set +select");
  const works = async (settings) => {
    const { hits, logged } = await openRig("redis", { ...redis.settings, ...settings });
    expect([await hits("a"), await hits("a")]).toEqual([false, true]);
    expect(await redis.keys("AUTH sesame", `SELECT ${settings.db}`)).toHaveLength(1);
    return logged.warn;
  };
  expect(await works({ password: "sesame", db: "1", pool_size: "4" })).toEqual([
    containing("ignores pool_size"),
  ]);
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("TRITONCACHE_REDIS_USERNAME", "ali");
  vi.stubEnv("TRITONCACHE_REDIS_PASSWORD", "baba");
  expect(await works({ db: "2" })).toEqual([]);
  expect(await works({ user: "default", password: "sesame", db: "3" })).toEqual([]);
});

test("settings that Redis refuses stop the start, without the password", async () => {
  const guarded = await startRedis("--requirepass", "sesame");
  // This one repeats the arguments of AUTH in its error.
  const echoing = await startRedis("--rename-command", "AUTH", "");
  for (const [settings, fragment] of [
    [guarded.settings, "NOAUTH"],
    [{ ...guarded.settings, password: "not sesame" }, "WRONGPASS"],
    [{ ...guarded.settings, password: "sesame", db: "99" }, "DB index is out of range"],
    [{ ...echoing.settings, password: "sesame" }, "refuses the user or the password"],
  ]) {
    const { message } = await openRig("redis", settings).catch((error) => error);
    expect(message).toContain(fragment);
    expect(message).not.toContain("sesame");
  }
});

test("replies are read wherever the stream is cut, and a value that is too large is passed over", () => {
  const stream = Buffer.from("+OK\r\n$-1\r\n$0\r\n\r\n$4\r\n\r\n$1\r\n$6\r\nlonger\r\n-ERR no\r\n");
  fc.assert(
    fc.property(fc.array(fc.nat(stream.length)), (cuts) => {
      const replies = [];
      const reader = new ReplyReader(5, (reply) => replies.push(reply));
      [...cuts.sort((a, b) => a - b), stream.length].forEach((end, i) => {
        expect(reader.push(stream.subarray(cuts[i - 1] ?? 0, end))).toBe(true);
      });
      const values = ["", "\r\n$1"].map((text) => ({ value: Buffer.from(text) }));
      expect(replies).toEqual([{}, {}, ...values, { error: containing("more than 5") }, { error: "ERR no" }]);
    }),
    { seed: 1 },
  );
});
