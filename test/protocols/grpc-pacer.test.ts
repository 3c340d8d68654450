import { readFileSync } from "node:fs";
import { constants } from "node:http2";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  CALLS_AFTER_REFUSAL,
  CALLS_PER_TURN,
  MOST_WAITING_CALLS,
  Pacer,
} from "../../src/protocols/grpc/pacer.js";
import { connectGrpc, HEALTH, inferMessage } from "../support/grpc.js";
import { pending } from "../support/http.js";
import { eventually, expectCleanExit, serveModels } from "../support/shared-server.js";
import { int32Input, times } from "../support/tensors.js";

function rig() {
  let due = [];
  const pacer = new Pacer({ afterIo: (callback) => due.push(callback) });
  /** The calls whose messages have been read, each as its place in the order of arrival. */
  const read = [];
  let arrived = 0;
  return {
    pacer,
    read,
    waiting: () => arrived - read.length,
    isIdle: () => due.length === 0,
    arrive(count, { refusing = false } = {}) {
      for (let i = 0; i < count; i++) {
        const place = arrived++;
        let isPaused = false;
        if (refusing) pacer.noteRefusal();
        pacer.pace({ pause: () => (isPaused = true), resume: () => read.push(place) });
        if (!isPaused) read.push(place);
      }
    },
    endTurn() {
      const callbacks = due;
      due = [];
      for (const callback of callbacks) callback();
    },
  };
}

describe("the pacer", () => {
  test("does nothing while no call is refused", () => {
    const { arrive, waiting, isIdle } = rig();
    arrive(5000);
    expect([waiting(), isIdle()]).toEqual([0, true]);
  });

  test("spreads a pile of calls over turns", () => {
    const { arrive, read, endTurn } = rig();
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
    expect(waiting()).toBeLessThanOrEqual(160);
  });

  test("stops once the refusals have", () => {
    const { pacer, arrive, waiting, endTurn, isIdle } = rig();
    pacer.noteRefusal();
    arrive(CALLS_AFTER_REFUSAL);
    expect(waiting()).toBe(CALLS_AFTER_REFUSAL - CALLS_PER_TURN);
    while (!isIdle()) endTurn();
    arrive(100);
    expect(waiting()).toBe(0);
  });

  test("reads every call once and in order, and holds no more than its limit", () => {
    const step = fc.record({
      count: fc.oneof(fc.nat(20), fc.nat(2 * MOST_WAITING_CALLS)),
      refusing: fc.boolean(),
      turns: fc.nat(3),
    });
    const property = fc.property(fc.array(step), (steps) => {
      const { arrive, read, waiting, endTurn, isIdle } = rig();
      for (const { count, refusing, turns } of steps) {
        arrive(count, { refusing });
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

    /** `gate` has a full queue, and has just refused a call. */
    async function overloaded() {
      const server = await serveModels(["--max-queue-size=1"]);
      onTestFinished(() => expectCleanExit(server));
      const grpc = connectGrpc(server.grpc);
      const queued = grpc.open("ModelInfer").send(inferMessage("gate", ONE));
      onTestFinished(() => queued.stream.close(constants.NGHTTP2_CANCEL));
      await eventually(() => pending(server, "gate")).toBe(1);
      expect((await grpc.infer("gate", ONE)).status).toBe("UNAVAILABLE");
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
      ["Check", { service: HEALTH }],
      ["ServerReady", {}],
      ["ServerLive", {}],
    ])("are passed by %s, even on their own connection", async (method, options) => {
      const { server, grpc } = await overloaded();
      const ends = [];
      const note = ({ status }) => ends.push(status);
      const calls = await whileStopped({ server, grpc }, () => [
        ...times(PILE, () => grpc.infer("gate", ONE).then(note)),
        grpc.call(method, {}, options).then(note),
      ]);
      await Promise.all(calls);
      expect(ends.filter((status) => status === "UNAVAILABLE")).toHaveLength(PILE);
      expect(ends).toContain("OK");
      expect(ends.indexOf("OK")).toBeLessThan(PILE / 2);
    });

    test("each end as they would have: answered, refused, expired or dropped", async () => {
      const { server, grpc } = await overloaded();
      const begin = (model, headers) =>
        grpc.open("ModelInfer", { headers }).send(inferMessage(model, ONE)).end();
      const streamed = (id) => inferMessage("echo_INT32", ONE, { id });
      const [refused, expired, stream] = await whileStopped({ server, grpc }, async () => {
        const calls = [
          times(PILE, () => begin("gate").result()),
          times(10, () => begin("gate", { "grpc-timeout": "0m" }).result()),
          grpc.open("ModelStreamInfer").send(streamed("a")).end().result(),
        ];
        const dropped = times(10, () => begin("gate").stream);
        await eventually(() => grpc.session.state.outboundQueueSize).toBe(0);
        for (const one of dropped) one.close(constants.NGHTTP2_CANCEL);
        return calls;
      });
      const statuses = async (calls) => new Set((await Promise.all(calls)).map(({ status }) => status));
      expect(await statuses(refused)).toEqual(new Set(["UNAVAILABLE"]));
      expect(await statuses(expired)).toEqual(new Set(["4"]));
      expect(await stream).toMatchObject({ status: "OK", messages: [{ infer_response: { id: "a" } }] });
      expect(await pending(server, "gate")).toBe(1);
    });
  },
);
