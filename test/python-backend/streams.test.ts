import { existsSync } from "node:fs";
import { constants } from "node:http2";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { inferMessage } from "../support/grpc.js";
import { pending, statistics } from "../support/http.js";
import { times } from "../support/tensors.js";
import { DECOUPLED, eventually, scripted, usePythonModels } from "./support.js";

const most = (count) => `parameters { key: "max_concurrent_streams" value { string_value: "${count}" } }`;
const unbatched = (model) => ({ ...model, config: model.config.replace("max_batch_size: 8", "") });

const neso = usePythonModels({
  Plain: scripted("Plain", DECOUPLED),
  Async: scripted("Async", DECOUPLED),
  Single: scripted("Plain", `${DECOUPLED} ${most(1)} dynamic_batching {}`),
  Few: unbatched(
    scripted(
      "Plain",
      `${DECOUPLED} ${most(3)} instance_group { count: 2 }
      dynamic_batching { default_queue_policy { max_queue_size: 4 } }`,
    ),
  ),
  Usual: unbatched(scripted("Plain", DECOUPLED)),
  Stateful: unbatched(scripted("Plain", `${DECOUPLED} ${most(1)} sequence_batching {}`)),
});

describe.each(["Plain", "Async"])("a decoupled model, %s", (model) => {
  test("streams responses and errors in order, from a thread that outlives execute", async () => {
    const script = `
      import threading
      def produce(sender):
          for n in range(200):
              sender.send(response(n))
          sender.send(pb.InferenceResponse(error=pb.TritonError("midway")))
          sender.send(response("last"), FINAL)
      threading.Thread(target=produce, args=[request.get_response_sender()]).start()`;
    expect(await neso.stream(model, script).values()).toEqual([...times(200, (n) => n), "midway", "last"]);
  });

  test("may send nothing but the final flag", async () => {
    expect(await neso.stream(model, "request.get_response_sender().send(flags=FINAL)").values()).toEqual([]);
  });

  test.each([
    [
      "return reply()",
      `Python model '${model}_0' is using the decoupled mode and the execute function must return None.`,
    ],
    ["1 / 0", "ZeroDivisionError"],
    ["pass", "dropped a request without a final response"],
  ])("ends its stream with an error after `%s`", async (mistake, text) => {
    const stream = neso.stream(model, `request.get_response_sender().send(response(1)); ${mistake}`);
    expect(await stream.values()).toEqual([1, expect.stringContaining(text)]);
  });

  test("can produce one response in each execution, by rescheduling", async () => {
    const script = `
      self.step = getattr(self, "step", 0) + 1
      if self.step < 3:
          request.set_release_flags(pb.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
      request.get_response_sender().send(response(self.step), FINAL if self.step == 3 else 0)`;
    expect(await neso.stream(model, script).values()).toEqual([1, 2, 3]);
  });
});

describe("streams that stay open", () => {
  const ANSWER = `for one in requests: one.get_response_sender().send(response("done"), FINAL)`;
  /** Returns at once, and answers from a thread once `name` is marked. */
  const keep = (name) => `
    import queue, threading
    def answer():
        wait_for("${name}")
        while True:
            self.kept.get().send(response("done"), FINAL)
    if not hasattr(self, "kept"):
        self.kept = queue.Queue()
        threading.Thread(target=answer, daemon=True).start()
    self.kept.put(request.get_response_sender())`;
  const open = (model, count) => times(count, () => neso.stream(model, keep(model)).values());
  const executions = async (model) => (await statistics(neso, model)).execution_count;

  test("fill every instance, then the queue, and beyond that are refused", async () => {
    const streams = [];
    for (let count = 1; count <= 6; count++) {
      streams.push(...open("Few", 1));
      await eventually(() => executions("Few")).toBe(count);
    }
    streams.push(...open("Few", 4));
    await eventually(() => pending(neso, "Few")).toBe(4);
    expect(await open("Few", 1)[0]).toEqual([expect.stringContaining("Exceeds maximum queue size of 4")]);
    expect(await executions("Few")).toBe(6);
    neso.mark("Few");
    expect(await Promise.all(streams)).toEqual(times(10, () => ["done"]));
  });

  test("are at most 1,024 unless the config says otherwise", async () => {
    const streams = open("Usual", 600);
    await eventually(() => executions("Usual")).toBe(600);
    streams.push(...open("Usual", 440));
    await eventually(async () => [await executions("Usual"), await pending(neso, "Usual")]).toEqual([
      1024, 16,
    ]);
    neso.mark("Usual");
    expect(await Promise.all(streams)).toEqual(times(1040, () => ["done"]));
  });

  test("make room for the next batch by ending within execute", async () => {
    const streams = times(40, () => neso.stream("Single", ANSWER).values());
    expect(await Promise.all(streams)).toEqual(times(40, () => ["done"]));
  });

  test("do not hold up the request of their sequence that ends them", async () => {
    const script = `
      self.kept = getattr(self, "kept", []) + [request.get_response_sender()]
      if request.flags() & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END:
          for sender in self.kept: sender.send(response("done"), FINAL)`;
    const call = neso.channel.open("ModelStreamInfer");
    for (const flag of ["sequence_start", "sequence_end"]) {
      const parameters = {
        script: { string_param: script },
        sequence_id: { int64_param: 1 },
        [flag]: { bool_param: true },
      };
      call.send(inferMessage("Stateful", [], { parameters }));
    }
    const done = { infer_response: { parameters: { value: { string_param: '"done"' } } } };
    expect((await call.end().result()).messages).toMatchObject([done, done]);
  });
});

describe("a reader that stops", () => {
  const COUNT = 200;
  /** Marks `name` once its producer waits for credit, and ends with how many it had sent by then. */
  const producer = (name) => `
    import sys, threading
    sender, sent = request.get_response_sender(), []
    large = pb.InferenceResponse([pb.Tensor("Y", np.zeros((1, 1 << 17), np.float32))])
    def produce():
        while len(sent) < ${COUNT} and not sender.is_cancelled():
            sender.send(large)
            sent.append(1)
    thread = threading.Thread(target=produce)
    thread.start()
    count = -1
    while thread.is_alive() and (count != len(sent) or sys._current_frames()[thread.ident].f_code.co_name != "wait"):
        count = len(sent)
        thread.join(0.2)
    count = len(sent)
    mark("${name} stalled")
    thread.join()
    mark("${name} released")
    sender.send(response(count), FINAL)`;

  test("holds its producer back, and loses nothing", async () => {
    const stream = neso.stream("Plain", producer("slow"));
    await neso.marked("slow stalled");
    const values = await stream.values();
    expect(values).toHaveLength(COUNT + 1);
    expect(values.at(-1)).toBeLessThan(COUNT / 4);
  });

  /** Sends one response in each execution. */
  const rescheduler = (name) => `
    self.${name} = getattr(self, "${name}", 0) + 1
    mark(f"${name} {self.${name}}")
    more = self.${name} < ${COUNT}
    if more:
        request.set_release_flags(pb.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
    large = pb.InferenceResponse([pb.Tensor("Y", np.zeros((1, 1 << 17), np.float32))])
    request.get_response_sender().send(large, 0 if more else FINAL)`;

  test.each(["reads", "cancels"])("holds back a producer that reschedules, until it %s", async (ending) => {
    const stream = neso.stream("Plain", rescheduler(ending));
    await neso.marked(`${ending} 1`);
    await setTimeout(1000);
    expect(existsSync(join(neso.repository, "..", `${ending} ${COUNT / 4}`))).toBe(false);
    if (ending === "reads") expect(await stream.values()).toHaveLength(COUNT);
    else stream.stream.close(constants.NGHTTP2_CANCEL);
    const next = neso.stream("Plain", "request.get_response_sender().send(response(1), FINAL)");
    expect(await next.values()).toEqual([1]);
  });

  test.each(["reads", "cancels"])(
    "pauses only its own task of an async model, until it %s",
    async (ending) => {
      const script = `
      sender = request.get_response_sender()
      async def produce():
          for self.${ending} in range(${COUNT}):
              sender.send(pb.InferenceResponse([pb.Tensor("Y", np.zeros((1, 1 << 17), np.float32))]))
              mark("async ${ending} began")
              await asyncio.sleep(0)
      await asyncio.create_task(produce())
      mark("async ${ending} done")
      sender.send(flags=FINAL)`;
      const slow = neso.stream("Async", script);
      await neso.marked(`async ${ending} began`);
      const progress = `
      while True:
          before = self.${ending}
          await asyncio.sleep(0.3)
          if before == self.${ending}:
              break
      request.get_response_sender().send(response(before), FINAL)`;
      const [sent] = await neso.stream("Async", progress).values();
      expect(sent).toBeLessThan(COUNT / 4);
      if (ending === "reads") expect(await slow.values()).toHaveLength(COUNT);
      else slow.stream.close(constants.NGHTTP2_CANCEL);
      await neso.marked(`async ${ending} done`);
    },
  );

  test("releases its producer by cancelling", async () => {
    const { stream } = neso.stream("Plain", producer("gone"));
    await neso.marked("gone stalled");
    stream.close(constants.NGHTTP2_CANCEL);
    await neso.marked("gone released");
  });
});

test("the executions of a decoupled async model overlap", async () => {
  const script = `
    self.arrived = getattr(self, "arrived", 0) + 1
    while self.arrived < 20:
        await asyncio.sleep(0.005)
    request.get_response_sender().send(response(raised(lambda: request.set_release_flags(2))), FINAL)`;
  const streams = await Promise.all(times(20, () => neso.stream("Async", script).values()));
  expect(streams.flat()).toContainEqual(expect.stringContaining("too late to reschedule"));
});

test("a decoupled async model may call itself", async () => {
  const script = `
    inner = call("Async", "request.get_response_sender().send(response(8), FINAL)")
    async for received in await inner.async_exec(decoupled=True):
        request.get_response_sender().send(received, FINAL)`;
  expect(await neso.stream("Async", script).values()).toEqual([8]);
});
