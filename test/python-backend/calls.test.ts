import { describe, expect, test } from "vitest";
import { statistics } from "../support/http.js";
import { times } from "../support/tensors.js";
import { concurrent, DECOUPLED, scripted, TENSORS, usePythonModels } from "./support.js";

const neso = usePythonModels({
  a: scripted("Plain"),
  b: scripted("Plain"),
  async: scripted("Async", concurrent(3)),
  producer: scripted("Plain", DECOUPLED),
  double: {
    config: `max_batch_size: 8 ${TENSORS} dynamic_batching { max_queue_delay_microseconds: 60000000 }`,
    source: `
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("Y", 2 * r.inputs()[0].as_numpy())]) for r in requests]
`,
  },
});

/** A script that calls `model` with `script`, and replies with the outcome. */
const relay = (model, script) => `return reply(outcome(call("${model}", ${JSON.stringify(script)}).exec()))`;

describe("exec", () => {
  test("carries tensors, names and controls", async () => {
    const script = `
      inner = """
      seen = [request.request_id(), request.correlation_id(), request.flags(), *request.requested_output_names()]
      tensor = pb.Tensor("Y", request.inputs()[0].as_numpy() + 1)
      return [pb.InferenceResponse([tensor], parameters={"value": json.dumps(seen)})]"""
      received = call("b", inner, inputs=[floats(1, 2)], requested_output_names=["Y"], request_id="r",
                      correlation_id="s", flags=1, model_version=1, trace=request.trace()).exec()
      return reply([outcome(received), pb.get_output_tensor_by_name(received, "Y").as_numpy().tolist()])`;
    expect(await neso.run("a", script)).toEqual([["r", "s", 1, "Y"], [[2, 3]]]);
  });

  test.each([
    ["absent", "", /Model 'absent' is not ready\./],
    ["producer", "", /decoupled/],
    [
      "b",
      `return [pb.InferenceResponse(error=pb.TritonError("no", pb.TritonError.INVALID_ARG))]`,
      /^INVALID_ARG: no$/,
    ],
  ])("reports a failed call to '%s' in its response", async (model, script, text) => {
    expect(await neso.run("a", relay(model, script))).toMatch(text);
  });

  test("works from many threads at once", async () => {
    const script = `
      from concurrent.futures import ThreadPoolExecutor
      with ThreadPoolExecutor(4) as pool:
          return reply(list(pool.map(lambda n: outcome(call("b", f"return reply({n})").exec()), range(40))))`;
    expect(await neso.run("a", script)).toEqual(times(40, (n) => n));
  });

  test("is cancelled with the request that made it", async () => {
    const controller = new AbortController();
    const inner = `mark("inner"); until(request.is_cancelled); mark("inner cancelled"); return reply()`;
    const running = neso.run("a", relay("b", inner), { signal: controller.signal }).catch(() => {});
    await neso.marked("inner");
    controller.abort();
    await Promise.all([neso.marked("inner cancelled"), running]);
  });
});

describe("async_exec", () => {
  test("calls are batched and counted", async () => {
    const script = `
      calls = [pb.InferenceRequest(model_name="double", inputs=[floats(n)]).async_exec() for n in range(8)]
      return reply([each.output_tensors()[0].as_numpy().item() for each in await asyncio.gather(*calls)])`;
    expect(await neso.run("async", script)).toEqual(times(8, (n) => 2 * n));
    expect(await statistics(neso, "double")).toMatchObject({ inference_count: 8, execution_count: 1 });
  });

  test("leaves the loop running, and cancels its call when it is cancelled", async () => {
    const script = `
      waiting = call("b", 'mark("begun"); until(request.is_cancelled); mark("stopped"); return reply()').async_exec()
      await async_wait_for("begun")
      waiting.cancel()
      await async_wait_for("stopped")
      return reply(outcome(call("b", "return reply(2)").exec()))`;
    expect(await neso.run("async", script)).toBe(2);
  });

  test("works on a loop that a plain execute runs", async () => {
    const script = `
      async def ask():
          return await call("b", "return reply(3)").async_exec()
      return reply(outcome(asyncio.run(ask())))`;
    expect(await neso.run("a", script)).toBe(3);
  });
});

describe("streamed calls", () => {
  const counting = (count) =>
    JSON.stringify(`
sender = request.get_response_sender()
for n in range(${count}):
    if sender.is_cancelled():
        mark("stopped ${count}")
        break
    sender.send(response(n))
sender.send(flags=FINAL)`);
  const expected = [...times(300, (n) => n), null];

  test("give every response, and again on a second reading", async () => {
    const script = `
      stream = call("producer", ${counting(300)}).exec(decoupled=True)
      return reply([list(map(outcome, stream)), list(map(outcome, stream))])`;
    expect(await neso.run("a", script)).toEqual([expected, expected]);
  });

  test.each(["for", "async for"])("can be read with `%s` in async code", async (loop) => {
    const script = `
      stream = await call("producer", ${counting(300)}).async_exec(decoupled=True)
      return reply([outcome(each) ${loop} each in stream])`;
    expect(await neso.run("async", script)).toEqual(expected);
  });

  test.each([
    ["at once", "await asyncio.gather(*[inner.async_exec(decoupled=True) for _ in range(2)])"],
    ["after the first has paused", "[inner.exec(True), time.sleep(0.2), inner.exec(True)][::2]"],
  ])("can be opened twice on one instance before either is read, %s", async (_, opening) => {
    const script = `
      inner = call("producer", ${counting(300)})
      streams = ${opening}
      return reply([list(map(outcome, stream)) for stream in streams])`;
    expect(await neso.run("async", script)).toEqual([expected, expected]);
  });

  test("can go to a model that is not decoupled, or not there", async () => {
    const script = `return reply([outcome(each) for m in ("b", "absent") for each in call(m, "return reply(1)").exec(True)])`;
    expect(await neso.run("a", script)).toEqual([1, expect.stringContaining("is not ready")]);
  });

  test.each([
    ["stream.cancel(); list(stream)", 1e9],
    ["del stream", 2e9],
  ])("stop their producer on `%s`", async (ending, count) => {
    const script = `
      stream = call("producer", ${counting(count)}).exec(decoupled=True)
      first = outcome(next(stream))
      ${ending}
      wait_for("stopped ${count}")
      return reply(first)`;
    expect(await neso.run("a", script)).toBe(0);
  });
});

describe("a cycle gives an error", () => {
  const CYCLE = /could never finish/;

  test("when a model calls itself", async () => {
    expect(await neso.run("a", relay("a", "return reply()"))).toMatch(CYCLE);
  });

  test("when the call comes back through another model", async () => {
    expect(await neso.run("a", relay("b", relay("a", "return reply()")))).toMatch(CYCLE);
  });

  test("to one of two requests that cross", async () => {
    const cross = (own, other) =>
      neso.run(own, `mark("in ${own}"); wait_for("in ${other}"); ${relay(other, `return reply("through")`)}`);
    const outcomes = await Promise.all([cross("a", "b"), cross("b", "a")]);
    expect(outcomes.sort()).toEqual([expect.stringMatching(CYCLE), "through"]);
  });

  test("when a blocking call stalls the event loop that its answer needs", async () => {
    expect(await neso.run("async", relay("async", "return reply()"))).toMatch(CYCLE);
    expect(await neso.run("async", relay("b", relay("async", "return reply()")))).toMatch(CYCLE);
    expect(await neso.run("async", relay("b", "return reply(1)"))).toBe(1);
  });

  test("when an async model has used all its executions, and not before", async () => {
    const script = `
      self.depth = depth = getattr(self, "depth", 0) + 1
      again = pb.InferenceRequest(model_name="async", parameters=request.parameters())
      return reply([depth, outcome(await again.async_exec())])`;
    expect(await neso.run("async", script)).toEqual([1, [2, [3, expect.stringMatching(CYCLE)]]]);
  });
});

test("max_concurrent_executions is reached and never passed", async () => {
  const script = `
    self.running = getattr(self, "running", 0) + 1
    self.most = max(getattr(self, "most", 0), self.running)
    while self.most < 3:
        await asyncio.sleep(0.005)
    await asyncio.sleep(0.005)
    self.running -= 1
    return reply(self.most)`;
  expect(await Promise.all(times(12, () => neso.run("async", script)))).toEqual(times(12, () => 3));
});

test("sys.exit() in a task fails only the execution that awaits it", async () => {
  const script = `
    async def leave():
        raise SystemExit
    await asyncio.create_task(leave())`;
  await expect(neso.run("async", script)).rejects.toThrow("sys.exit()");
  expect(await neso.run("async", "return reply(1)")).toBe(1);
});
