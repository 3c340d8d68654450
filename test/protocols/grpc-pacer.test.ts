import { readFileSync } from "node:fs";
import { constants } from "node:http2";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  CALLS_PER_TURN,
  MOST_CREDIT,
  MOST_UNREAD_BYTES,
  MOST_WAITING_CALLS,
  Pacer,
} from "../../src/protocols/grpc/pacer.js";
import { connectGrpc, HEALTH, inferMessage } from "../support/grpc.js";
import { pending, statistics } from "../support/http.js";
import { eventually, expectCleanExit, serveModels } from "../support/shared-server.js";
import { int32Input, times } from "../support/tensors.js";

function rig() {
  let due = [];
  const pacer = new Pacer({ afterIo: (callback) => due.push(callback) });
  /** The calls whose messages have been read, each as its place in the order of arrival. */
  const read = [];
  /** As in a stream, a message is read only after the pacer has returned. */
  const unpaused = [];
  let arrived = 0;
  const readUnpaused = () => {
    for (const { place, isRefused } of unpaused.splice(0)) {
      read.push(place);
      if (isRefused) pacer.noteRefusal();
    }
  };
  return {
    read,
    waiting: () => arrived - read.length,
    isIdle: () => due.length === 0,
    overload: () => times(MOST_CREDIT, () => pacer.noteRefusal()),
    arrive: (count, { refusing = false, unreadBytes = 0 } = {}) =>
      times(count, () => {
        const call = { place: arrived++, isRefused: refusing, unreadBytes, isPaused: false };
        pacer.pace(
          Object.assign(call, { pause: () => (call.isPaused = true), resume: () => unpaused.push(call) }),
        );
        if (!call.isPaused) unpaused.push(call);
        readUnpaused();
        return call;
      }),
    endTurn() {
      const callbacks = due;
      due = [];
      for (const callback of callbacks) callback();
      readUnpaused();
    },
  };
}

describe("the pacer", () => {
  test("does nothing while no call is refused", () => {
    const { arrive, waiting, isIdle } = rig();
    arrive(5000);
    expect([waiting(), isIdle()]).toEqual([0, true]);
  });

  test("does not split the batches of healthy models for an odd refusal", () => {
    const { arrive, waiting, endTurn } = rig();
    for (let turn = 0; turn < 100; turn++) {
      arrive(2, { refusing: true });
      arrive(62);
      expect(waiting()).toBe(0);
      endTurn();
    }
  });

  test("spreads a pile of calls over turns", () => {
    const { overload, arrive, read, endTurn } = rig();
    overload();
    arrive(CALLS_PER_TURN + 12, { refusing: true });
    const counts = times(3, () => {
      endTurn();
      return read.length;
    });
    expect(counts).toEqual([CALLS_PER_TURN, 2 * CALLS_PER_TURN, CALLS_PER_TURN + 12]);
  });

  test("keeps up with more calls in every turn than its usual few", () => {
    const { arrive, waiting, endTurn } = rig();
    for (let turn = 0; turn < 500; turn++) {
      arrive(CALLS_PER_TURN + 10, { refusing: true });
      endTurn();
    }
    expect(waiting()).toBeGreaterThan(0);
    expect(waiting()).toBeLessThanOrEqual(160);
  });

  test("stops once the refusals have, though clients replace each call that ends", () => {
    const { overload, arrive, waiting, endTurn } = rig();
    overload();
    const held = times(MOST_CREDIT, () => {
      arrive(64 - waiting());
      const count = waiting();
      endTurn();
      return count;
    });
    expect(held[0]).toBe(64 - CALLS_PER_TURN);
    expect(held.at(-1)).toBe(0);
  });

  test("does not let large messages wait outside their budget", () => {
    const { overload, arrive, waiting, endTurn } = rig();
    overload();
    arrive(50, { refusing: true, unreadBytes: MOST_UNREAD_BYTES + 1 });
    expect(waiting()).toBe(1);
    const calls = arrive(100, { refusing: true, unreadBytes: MOST_UNREAD_BYTES });
    expect(waiting()).toBe(100);
    calls[89].unreadBytes++;
    endTurn();
    expect(waiting()).toBe(10);
  });

  test("reads every call once and in order, and holds no more than its limit", () => {
    const step = fc.record({
      count: fc.oneof(fc.nat(20), fc.nat(2 * MOST_WAITING_CALLS)),
      refusing: fc.boolean(),
      unreadBytes: fc.constantFrom(0, 2 * MOST_UNREAD_BYTES),
      turns: fc.nat(3),
    });
    const property = fc.property(fc.array(step), (steps) => {
      const { arrive, read, waiting, endTurn, isIdle } = rig();
      for (const { count, turns, ...kind } of steps) {
        arrive(count, kind);
        expect(waiting()).toBeLessThanOrEqual(MOST_WAITING_CALLS);
        times(turns, endTurn);
      }
      while (!isIdle()) endTurn();
      expect(waiting()).toBe(0);
      expect(read.findIndex((place, index) => place !== index)).toBe(-1);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe.runIf(process.platform === "linux")(
  "calls that piled up while an overloaded server was stopped",
  () => {
    const PILE = 200;
    const ONE = [int32Input([1])];

    /** `gate` has a full queue, and has just refused many calls. */
    async function overloaded() {
      const server = await serveModels(["--max-queue-size=1"]);
      onTestFinished(() => expectCleanExit(server));
      const grpc = connectGrpc(server.grpc);
      const queued = grpc.open("ModelInfer").send(inferMessage("gate", ONE));
      onTestFinished(() => queued.stream.close(constants.NGHTTP2_CANCEL));
      await eventually(() => pending(server, "gate")).toBe(1);
      const refused = await Promise.all(times(MOST_CREDIT, () => grpc.infer("gate", ONE)));
      expect(new Set(refused.map(({ status }) => status))).toEqual(new Set(["UNAVAILABLE"]));
      return { server, grpc };
    }

    /** `send` gives the calls that it has begun, and they are all in the socket when the server goes on. */
    async function whileStopped({ server, grpc }, send) {
      const { socket } = grpc.session;
      const before = socket.bytesWritten;
      process.kill(server.pid, "SIGSTOP");
      try {
        await eventually(() => readFileSync(`/proc/${server.pid}/status`, "utf8")).toMatch(/State:\s+T/);
        const calls = await send();
        await eventually(() => socket.bytesWritten > before && grpc.session.state.outboundQueueSize).toBe(0);
        return calls;
      } finally {
        process.kill(server.pid, "SIGCONT");
      }
    }

    test.each([
      ["Check", {}, { service: HEALTH }],
      ["ServerReady", {}, {}],
      ["ServerLive", {}, {}],
      ["ModelReady", { name: "gate" }, {}],
    ])("are passed by %s, even on their own connection", async (method, message, options) => {
      const { server, grpc } = await overloaded();
      const ends = [];
      const note = ({ status }) => ends.push(status);
      const calls = await whileStopped({ server, grpc }, () => [
        ...times(PILE, () => grpc.infer("gate", ONE).then(note)),
        grpc.call(method, message, options).then(note),
      ]);
      await Promise.all(calls);
      expect(ends.filter((status) => status === "UNAVAILABLE")).toHaveLength(PILE);
      expect(ends).toContain("OK");
      expect(ends.indexOf("OK")).toBeLessThan(PILE / 2);
    });

    test("each end as they would have: answered, refused, expired or dropped", async () => {
      const { server, grpc } = await overloaded();
      const begin = (model) => grpc.open("ModelInfer").send(inferMessage(model, ONE)).end();
      const streamed = (id) => inferMessage("echo_INT32", ONE, { id });
      const [refused, expired, stream] = await whileStopped({ server, grpc }, async () => {
        const calls = [
          times(PILE, () => begin("gate").result()),
          // These have no message, so only their deadline can end them.
          times(10, () => grpc.open("ModelInfer", { headers: { "grpc-timeout": "1m" } }).result()),
          grpc.open("ModelStreamInfer").send(streamed("a")).end().result(),
        ];
        const dropped = times(10, () => begin("echo_INT32").stream);
        await eventually(() => grpc.session.state.outboundQueueSize).toBe(0);
        for (const one of dropped) one.close(constants.NGHTTP2_CANCEL);
        return calls;
      });
      const statuses = async (calls) => new Set((await Promise.all(calls)).map(({ status }) => status));
      expect(await statuses(refused)).toEqual(new Set(["UNAVAILABLE"]));
      expect(await statuses(expired)).toEqual(new Set(["4"]));
      expect(await stream).toMatchObject({ status: "OK", messages: [{ infer_response: { id: "a" } }] });
      // Only the stream's request reached it.
      const { success, fail } = (await statistics(server, "echo_INT32")).inference_stats;
      expect([success.count, fail.count]).toEqual([1, 0]);
    });
  },
);
