import { existsSync } from "node:fs";
import { constants } from "node:http2";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { pending, statistics } from "../support/http.js";
import { times } from "../support/tensors.js";
import { DECOUPLED, eventually, scripted, usePythonModels } from "./support.js";

const most = (count) => `parameters { key: "max_concurrent_streams" value { string_value: "${count}" } }`;
const unbatched = (model) => ({ ...model, config: model.config.replace("max_batch_size: 8", "") });

const neso = usePythonModels({
  Plain: scripted("Plain", DECOUPLED),
  Async: scripted("Async", DECOUPLED),
  Single: scripted("Plain", `${DECOUPLED} ${most(1)}`),
  Few: scripted("Plain", `${DECOUPLED} ${most(3)} dynamic_batching {}`),
  Usual: unbatched(scripted("Plain", DECOUPLED)),
  Overlapping: unbatched(scripted("Async", DECOUPLED)),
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
  /** Returns at once, and answers from a thread when `name` is marked. */
  const keep = (name) => `
    import threading
    self.kept = getattr(self, "kept", []) + [one.get_response_sender() for one in requests]
    def answer():
        wait_for("${name}")
        for sender in self.kept: sender.send(response("done"), FINAL)
    if len(self.kept) == len(requests): threading.Thread(target=answer).start()`;

  /** Sends each part once the model has taken the one before, so that its queue refuses none. */
  async function open(model, script, parts) {
    const ended = [];
    const streams = [];
    for (const count of parts) {
      const part = times(count, () => neso.stream(model, script).values());
      for (const stream of part) streams.push(stream.then((values) => ended.push(...values)));
      const batched = async () => {
        const { batch_stats } = await statistics(neso, model);
        return batch_stats.reduce(
          (sum, { batch_size, compute_infer }) => sum + batch_size * compute_infer.count,
          0,
        );
      };
      const arrived = async () => (await batched()) + (await pending(neso, model));
      // One may be in an execution that has not finished.
      await eventually(arrived).toBeGreaterThanOrEqual(streams.length - 1);
    }
    return { ended, all: () => Promise.all(streams) };
  }

  test.each([
    ["Few", [10], 3],
    ["Usual", [520, 520], 1025],
  ])("are bounded for %s, though its queue is empty", async (model, parts, bound) => {
    const { ended, all } = await open(model, keep(model), parts);
    const refusal = `an instance of model '${model}' has ${bound} streams open; try again`;
    const refusals = times(parts.reduce((a, b) => a + b) - bound, () => expect.stringContaining(refusal));
    await eventually(() => ended).toEqual(refusals);
    neso.mark(model);
    await all();
    expect(ended).toEqual([...refusals, ...times(bound, () => "done")]);
    expect(await neso.stream(model, ANSWER).values()).toEqual(["done"]);
  });

  test("leave the rest of an async model's requests in its queue, and none is refused", async () => {
    const script = `await async_wait_for("overlapped")\n${ANSWER}`;
    const { ended, all } = await open("Overlapping", script, [520, 520]);
    neso.mark("overlapped");
    await all();
    expect(ended).toEqual(times(1040, () => "done"));
  });

  test("make room for the next request by ending within execute", async () => {
    const streams = times(20, () => neso.stream("Single", ANSWER).values());
    expect(await Promise.all(streams)).toEqual(times(20, () => ["done"]));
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
