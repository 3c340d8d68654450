import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PYTHON } from "../../scripts/python-environment.js";
import { DATATYPES, ELEMENT_SIZE } from "../../src/core/datatype.js";
import { BINARY_OUTPUT, call, infer } from "../support/http.js";
import { bytesOf, packed, pattern } from "../support/tensors.js";
import { eventually, scripted, usePythonModels } from "./support.js";

const typed = (role) =>
  DATATYPES.map(
    (type) =>
      `${role} { name: "${type}" data_type: TYPE_${type === "BYTES" ? "STRING" : type} dims: [-1, -1] }`,
  ).join("\n");

const neso = usePythonModels({
  plain: scripted("Plain"),
  types: {
    config: typed("input") + typed("output"),
    source: `
import triton_python_backend_utils as pb

def mirrored(tensor):
    if tensor.name() == "BF16":
        return pb.Tensor.from_dlpack("BF16", tensor)
    array = tensor.as_numpy()
    array[...] = array.copy()[::-1]
    return pb.Tensor(tensor.name(), array[::-1])

class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse(map(mirrored, request.inputs())) for request in requests]
`,
  },
});

describe("tensors", () => {
  test.each([[[2, 3]], [[0, 3]]])("every datatype goes there and back with the shape %j", async (shape) => {
    const count = shape[0] * shape[1];
    const inputs = DATATYPES.map((datatype) => ({
      name: datatype,
      datatype,
      shape,
      bytes:
        datatype === "BYTES"
          ? packed(...["a", "", "é\0", "\0", "bcd", "e"].slice(0, count))
          : Buffer.alloc(count * ELEMENT_SIZE[datatype]).map((_, i) => (datatype === "BOOL" ? i % 2 : i + 1)),
    }));
    const reply = await infer(neso, "types", inputs, BINARY_OUTPUT);
    expect(reply.json.outputs).toMatchObject(inputs.map(({ bytes, ...described }) => described));
    expect(reply.binary).toEqual(Buffer.concat(inputs.map(({ bytes }) => bytes)));
  });

  test("100 MB go there and back", async () => {
    const data = new Float32Array(pattern(25_000_000).buffer);
    const script = `return [pb.InferenceResponse([pb.Tensor("Y", request.inputs()[0].as_numpy())])]`;
    const inputs = { X: { data, shape: [1, data.length] } };
    const { outputs } = await neso.server.infer("plain", inputs, { parameters: { script } });
    expect(bytesOf(outputs.Y.data).equals(bytesOf(data))).toBe(true);
  });

  test("an input that the model keeps outlives its execution", async () => {
    const inputs = (value) => ({ inputs: { X: { data: Float32Array.of(value), shape: [1, 1] } } });
    await neso.run("plain", "self.kept = request.inputs()[0].as_numpy(); return reply()", inputs(1));
    expect(await neso.run("plain", "return reply(self.kept.tolist())", inputs(2))).toEqual([[1]]);
  });

  test("outputs that nobody asked for are dropped", async () => {
    const script = `
      assert request.requested_output_names() == {"Z"}
      return [pb.InferenceResponse([pb.Tensor(name, np.ones((1, 1), np.float32)) for name in "WYZ"])]`;
    const { outputs } = await neso.server.infer("plain", {}, { parameters: { script }, outputs: ["Z"] });
    expect(Object.keys(outputs)).toEqual(["Z"]);
  });
});

test("initialize gets its arguments as strings", async () => {
  const [args, folder] = await neso.run("plain", "return reply([self.args, pb.get_model_dir()])");
  expect(args).toEqual({
    model_config: expect.stringContaining('"max_batch_size":8'),
    model_name: "plain",
    model_version: "1",
    model_repository: join(neso.repository, "plain"),
    model_instance_name: "plain_0",
    model_instance_kind: "CPU",
    model_instance_device_id: "0",
  });
  expect(folder).toBe(join(neso.repository, "plain", "1"));
});

test("parameters keep their types both ways, and controls stay apart from them", async () => {
  const script = `
    given = json.loads(request.parameters())
    given["script"] = repr((request.request_id(), request.correlation_id(), request.flags(), request.timeout()))
    return [pb.InferenceResponse(parameters=given)]`;
  const own = { flag: true, big: 2n ** 63n - 1n, ratio: 0.5, text: "é\n\u{1f600}" };
  const controls = { sequence_id: 2n ** 64n - 1n, sequence_end: true, timeout: 90_000_000n };
  const result = await neso.server.infer(
    "plain",
    {},
    { id: "r1", parameters: { script, ...own, ...controls } },
  );
  expect(result.parameters).toEqual({ ...own, script: "('r1', 18446744073709551615, 2, 90000000)" });
});

describe("failures", () => {
  test.each([
    ["UNKNOWN", "unknown"],
    ["INTERNAL", "internal"],
    ["NOT_FOUND", "not_found"],
    ["INVALID_ARG", "invalid_argument"],
    ["UNAVAILABLE", "unavailable"],
    ["UNSUPPORTED", "unsupported"],
    ["ALREADY_EXISTS", "already_exists"],
    ["CANCELLED", "cancelled"],
  ])("TritonError.%s keeps its code and its text", async (name, code) => {
    const script = `return [pb.InferenceResponse(error=pb.TritonError("as é is", pb.TritonError.${name}))]`;
    await expect(neso.run("plain", script)).rejects.toMatchObject({ code, message: "as é is" });
  });

  test("an exception shows the client where it happened, and the log its source too", async () => {
    const error = await neso.run("plain", `raise ValueError("boom")`).catch((thrown) => thrown);
    expect(error.code).toBe("internal");
    expect(error.message).toMatch(
      /^Failed to process the request\(s\) for model 'plain_0', message: ValueError: boom\n\nAt:\n {2}script\.py\(2\): script\n.*model\.py\(\d+\): execute\n$/,
    );
    expect(neso.logged.join("\n")).toContain("return compile_script(");
  });

  test.each([
    ["import sys; sys.modules['cv2'] = None; import cv2", `${PYTHON} -m pip install opencv-python-headless`],
    ["raise SystemExit(1)", "sys.exit()"],
    ["return []", "Number of InferenceResponse objects do not match"],
    ["return response()", "Expected a list in the execute return, with an InferenceResponse for each"],
    ["return [1]", "object in the execute function return list, but got int"],
    ["request.set_release_flags(2); return reply()", "must return None for a rescheduled request"],
    [
      "request.get_response_sender().send(flags=FINAL)",
      "cannot send complete final before sending a response",
    ],
    ["return None", "dropped a request without a final response"],
    ["cycle = [request]; cycle.append(cycle); return [None]", "dropped a request without a final response"],
  ])("`%s` fails the request, and names the model", async (script, text) => {
    const error = await neso.run("plain", script).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "internal", message: expect.stringContaining(text) });
    expect(error.message).toMatch(/model 'plain(_0)?'/);
    expect(await neso.run("plain", "return reply(1)")).toBe(1);
  });
});

test("a sender can answer after execute has returned, while other requests run", async () => {
  const first = neso.run("plain", `self.later = request.get_response_sender(); mark("kept")`);
  await neso.marked("kept");
  await neso.run("plain", "self.later.send(response(5)); self.later.send(flags=FINAL); return reply()");
  expect(await first).toBe(5);
});

test("a running request sees that it was cancelled", async () => {
  const controller = new AbortController();
  const script = `mark("running"); until(request.is_cancelled); mark("noticed"); return reply()`;
  const running = neso.run("plain", script, { signal: controller.signal }).catch((thrown) => thrown);
  await neso.marked("running");
  controller.abort();
  await neso.marked("noticed");
  expect(await running).toBeInstanceOf(Error);
});

test("a rescheduled request comes again with its inputs", async () => {
  const script = `
    self.seen = getattr(self, "seen", []) + request.inputs()[0].as_numpy()[0].tolist()
    if len(self.seen) == 3:
        return reply(self.seen)
    request.set_release_flags(pb.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
    return [None]`;
  const inputs = { X: { data: Float32Array.of(7), shape: [1, 1] } };
  expect(await neso.run("plain", script, { inputs })).toEqual([7, 7, 7]);
});

test("whatever a model logs or prints reaches the log, and nothing else", async () => {
  const script = String.raw`
    import struct, subprocess, sys
    for level in ("info", "warn", "error", "verbose"):
        getattr(pb.Logger, "log_" + level)("at " + level)
    print("printed é")
    print("complained", file=sys.stderr)
    header = b'["answers",[],1,[]]     '
    os.write(1, struct.pack("<II", len(header), 0) + header + b"\xff\nraw\n")
    subprocess.run(["echo", "from a child"])
    return reply("intact")`;
  expect(await neso.run("plain", script)).toBe("intact");
  const lines = [
    "info: [plain_0] at info",
    "warn: [plain_0] at warn",
    "error: [plain_0] at error",
    "debug: [plain_0] at verbose",
    "info: [plain_0] printed é",
    "warn: [plain_0] complained",
    "info: [plain_0] raw",
    "info: [plain_0] from a child",
  ];
  await eventually(() => neso.logged).toEqual(expect.arrayContaining(lines));
});

test("custom metrics are served for as long as their objects live", async () => {
  const scrape = async () => (await call(neso.metrics, "/metrics")).text;
  const script = `
    family = pb.MetricFamily
    counter = family("own_total", "Counted", family.COUNTER).Metric(labels={"kind": "a"})
    gauge = family("own_level", "Level", family.GAUGE).Metric()
    histogram = family("own_size", "Size", family.HISTOGRAM).Metric(buckets=[1, 10])
    self.metrics = counter, gauge, histogram
    counter.increment(2)
    gauge.set(5)
    gauge.increment(-1.5)
    histogram.observe(3)
    return reply([counter.value(), gauge.value(), raised(lambda: family("own_total", "", family.GAUGE))])`;
  expect(await neso.run("plain", script)).toEqual([2, 3.5, expect.stringContaining("own_total")]);
  expect((await scrape()).split("\n")).toEqual(
    expect.arrayContaining([
      "# HELP own_total Counted",
      'own_total{kind="a"} 2',
      "own_level 3.5",
      'own_size_bucket{le="1"} 0',
      'own_size_bucket{le="10"} 1',
      "own_size_sum 3",
    ]),
  );
  await neso.run("plain", "del self.metrics; return reply()");
  await eventually(scrape).not.toContain("own_");
});
