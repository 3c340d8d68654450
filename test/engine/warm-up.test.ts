import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PYTHON } from "../../scripts/python-environment.js";
import { DATATYPES } from "../../src/core/datatype.js";
import { toTensorValue } from "../../src/core/values.js";
import { prepareWarmUp } from "../../src/engine/warm-up.js";
import { ModelStats } from "../../src/telemetry/model-stats.js";
import { factorOf, modelTree, serveModel } from "../backends/onnx/models.js";
import { normalized } from "../config/support.js";
import { plain, recordingLog, serve, serveTree, writeTree } from "../repository/support.js";
import { statistics } from "../support/http.js";
import { eventually } from "../support/shared-server.js";
import { generate } from "../support/streaming.js";
import { bytesOf, packed } from "../support/tensors.js";

const ZERO = "zero_data: true";
const FILE = 'input_data_file: "row"';
const input = (name, type, dims, rest = "") =>
  ` input { name: "${name}" data_type: TYPE_${type} dims: ${dims} ${rest} }`;
const given = (name, type, dims, data = ZERO) =>
  ` inputs { key: "${name}" value { data_type: TYPE_${type} dims: ${dims} ${data} } }`;
const sample = (inputs, fields = "batch_size: 1", name = "s") =>
  `\nmodel_warmup { name: "${name}" ${fields} ${inputs} }`;
const X = `max_batch_size: 4 ${input("x", "FP32", 2)}`;

/** The batches that an instance is given, each a list of requests' inputs by name. */
async function warm(config, files = {}) {
  const log = recordingLog();
  const warmUp = await prepareWarmUp(
    normalized(config),
    writeTree(files),
    new ModelStats(false, new Map()),
    log,
  );
  const batches = [];
  const named = ({ inputs }) =>
    Object.fromEntries(inputs.map((one) => [one.name, plain(toTensorValue(one))]));
  const execute = (tasks, finished) => {
    batches.push(tasks.map(named));
    finished({ input: 0, infer: 0, output: 0 });
    for (const task of tasks) task.respond([], true);
  };
  await warmUp({ execute }, "m_0");
  return { batches, warnings: log.lines.warn };
}

describe("samples", () => {
  test("run in order, `count` times, as `batch_size` requests of one row", async () => {
    const { batches, warnings } = await warm(
      X +
        sample(given("x", "FP32", 2), "batch_size: 3 count: 2") +
        sample(given("x", "FP32", 2), "", "forgotten") +
        sample(given("x", "FP32", 2, FILE)),
      { "warmup/row": bytesOf(Float32Array.of(1, 2)) },
    );
    const zero = { x: { shape: [1, 2], data: [0, 0] } };
    expect(batches).toEqual([
      [zero, zero, zero],
      [zero, zero, zero],
      [{ x: { shape: [1, 2], data: [1, 2] } }],
    ]);
    expect(warnings).toEqual([expect.stringContaining("skips warm-up sample 'forgotten'")]);
  });

  test("are reshaped, in the config's order, and may leave out optional inputs", async () => {
    const { batches } = await warm(
      input("b", "INT8", "[-1, 4]", "reshape { shape: [-1, 2, 2] }") +
        input("absent", "INT8", 1, "optional: true") +
        input("a", "STRING", -1, "optional: true") +
        sample(given("a", "STRING", 2, FILE) + given("b", "INT8", "[0, 4]", "random_data: true")),
      { "warmup/row": packed("crème", "") },
    );
    expect(Object.entries(batches[0][0])).toEqual([
      ["b", { shape: [0, 2, 2], data: [] }],
      ["a", { shape: [2], data: ["crème", ""] }],
    ]);
  });

  test.for(DATATYPES)("have random %s values that a request could have", async (datatype) => {
    const type = datatype === "BYTES" ? "STRING" : datatype;
    const { batches } = await warm(
      input("x", type, -1) + sample(given("x", type, 20_000, "random_data: true")),
    );
    const { data } = batches[0][0].x;
    expect(data).toHaveLength(20_000);
    const tail = [...new Set(data.slice(-2000))];
    if (datatype === "BYTES") return expect(tail).toEqual([""]);
    expect(tail.length).toBeGreaterThan(datatype === "BOOL" ? 1 : 100);
    expect(tail.every((value) => value >= 0 && value <= (datatype.includes("INT") ? 127 : 1))).toBe(true);
  });

  test("take the first row of a longer file, with a warning", async () => {
    const files = { "warmup/row": bytesOf(Float32Array.of(1, 2, 3, 4)) };
    const { batches, warnings } = await warm(X + sample(given("x", "FP32", 2, FILE)), files);
    expect(batches[0][0].x.data).toEqual([1, 2]);
    expect(warnings).toEqual([expect.stringContaining("first 8 of the 16 bytes")]);
  });

  const any = (type) => `max_batch_size: 2000000000 ${input("x", type, -1)}`;
  test.for([
    ["did you mean 'pixels'?", input("pixels", "FP32", 2) + sample(given("pixles", "FP32", 2))],
    ["leaves out the required input 'x'", X + sample("")],
    ["is TYPE_INT32; write data_type: TYPE_FP32", X + sample(given("x", "INT32", 2))],
    ["has dims [3], but the model takes [2]", X + sample(given("x", "FP32", 3))],
    ["dims leave out the batch dimension", X + sample(given("x", "FP32", "[1, 2]"))],
    ["needs actual sizes", any("FP32") + sample(given("x", "FP32", -1))],
    ["has no data; add zero_data", X + sample(given("x", "FP32", 2, ""))],
    ["max_batch_size is 4", X + sample(given("x", "FP32", 2), "batch_size: 5")],
    ["does not batch", input("x", "FP32", 2) + sample(given("x", "FP32", 2), "batch_size: 2")],
    ["the most is 100000", X + sample(given("x", "FP32", 2), "batch_size: 1 count: 4000000000")],
    ["and the limit is", any("FP32") + sample(given("x", "FP32", 2 ** 50))],
    ["and the limit is", any("STRING") + sample(given("x", "STRING", 2 ** 26))],
    ["and the limit is", any("FP32") + sample(given("x", "FP32", 0), "batch_size: 2000000000")],
    ["no such file; did you mean 'row'?", X + sample(given("x", "FP32", 2, 'input_data_file: "rwo"'))],
    ["it has 5 bytes, and one row needs 8", X + sample(given("x", "FP32", 2, FILE))],
    ["it has 1 strings, and one row needs 2", any("STRING") + sample(given("x", "STRING", 2, FILE))],
    [
      "4-byte little-endian length",
      any("STRING") + sample(given("x", "STRING", 1, 'input_data_file: "text"')),
    ],
    ["a BOOL is a byte of 0 or 1", any("BOOL") + sample(given("x", "BOOL", 5, FILE))],
    [
      "the server makes each batch_input",
      `${X} batch_input { target_name: "n" data_type: TYPE_INT32 source_input: "x" }${sample(given("n", "INT32", 1))}`,
    ],
  ])("that are at fault are refused with the place: %s", async ([fragment, config]) => {
    const files = { "warmup/row": packed("a"), "warmup/text": "plain text" };
    const { message } = await warm(config, files).catch((error) => error);
    expect(message).toMatch(/config\.pbtxt:2:\d+: .*warm-up sample 's'/);
    expect(message).toContain(fragment);
  });
});

describe("an ONNX model", () => {
  const counts = async (server) => statistics(await server.listen(), "m");

  test("is warmed on every instance, and its statistics show that", async () => {
    const config = `instance_group { count: 2 }${sample(given("x", "FP32", 2), "batch_size: 3 count: 2")}`;
    const server = await serveModel("double", config);
    expect(await counts(server)).toMatchObject({
      inference_count: 12,
      execution_count: 4,
      inference_stats: { success: { count: 12 }, queue: { count: 12 }, compute_infer: { count: 12 } },
      batch_stats: [{ batch_size: 3, compute_infer: { count: 4 } }],
    });
    expect(await factorOf(server, "m")).toBe(2);
  });

  const RAGGED =
    `max_batch_size: 4 instance_group { count: 1 } ${input("x", "INT64", -1, "allow_ragged_batch: true")}` +
    ' output { name: "y" data_type: TYPE_FP32 dims: [-1, 2] } batch_output { target_name: "y" source_input: "x" }' +
    sample(given("x", "INT64", 2, FILE), "batch_size: 2", "tokens");
  const serveRagged = (id) =>
    serveTree({ ...modelTree("ragged_lookup", RAGGED), "m/warmup/row": bytesOf(BigInt64Array.of(1n, id)) });

  test("with a ragged input is warmed", async () => {
    expect(await counts(await serveRagged(99n))).toMatchObject({ inference_count: 2, execution_count: 1 });
  });

  test("that fails a sample does not load", async () => {
    await expect(serveRagged(100n)).rejects.toThrow(
      /config\.pbtxt:2:\d+: warm-up sample 'tokens' failed on instance 'm_0_0': .*out of data bounds/,
    );
  });

  const stateful = (inputs) =>
    serveModel(
      "accumulator",
      `max_batch_size: 2 instance_group { count: 1 } ${input("x", "FP32", 1)}
      output { name: "y" data_type: TYPE_FP32 dims: 1 }
      sequence_batching {
        control_input { name: "start" control { kind: CONTROL_SEQUENCE_START bool_false_true: [false, true] } }
        state { input_name: "total" output_name: "next_total" data_type: TYPE_FP32 dims: 1 }
      }${sample(given("x", "FP32", 1) + given("start", "BOOL", 1) + inputs, "batch_size: 2")}`,
    );

  test("with sequences takes its controls and state from the sample", async () => {
    expect(await counts(await stateful(given("total", "FP32", 1)))).toMatchObject({ inference_count: 2 });
    await expect(stateful("")).rejects.toThrow("sample 's', which leaves out 'total', failed");
  });
});

describe("a Python model", () => {
  const CONFIG = `backend: "python" ${X} output { name: "y" data_type: TYPE_FP32 dims: 2 }
    model_transaction_policy { decoupled: true }`;
  const SAMPLE = sample(given("x", "FP32", 2), "batch_size: 2");
  const source = (body) => `
import os, threading, time
import triton_python_backend_utils as pb
FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL

class TritonPythonModel:
    def initialize(self, args):
        self.name, self.rounds = args["model_instance_name"], 0

    def note(self, text):
        with open(os.path.join(pb.get_model_dir(), "..", "..", "..", "notes"), "a") as notes:
            notes.write(f"{self.name} {text}\\n")

    def execute(self, requests):
        self.rounds += 1
        senders = [request.get_response_sender() for request in requests]${body}
`;
  async function servePython(body) {
    const root = writeTree({ "models/m/config.pbtxt": CONFIG + SAMPLE, "models/m/1/model.py": source(body) });
    const server = await serve({
      modelRepository: join(root, "models"),
      modelControlMode: "explicit",
      loadModels: ["m"],
      backendConfig: { python: { "python-runtime": PYTHON } },
    });
    return { server, root, notes: () => readFileSync(join(root, "notes"), "utf8").trim().split("\n") };
  }

  test("is ready only once its streams have ended", async () => {
    const { notes } = await servePython(`
        def produce():
            for _ in range(300):
                for sender in senders:
                    sender.send(pb.InferenceResponse([pb.Tensor("y", requests[0].inputs()[0].as_numpy())]))
            self.note("streamed")
            for sender in senders:
                sender.send(flags=FINAL)
        threading.Thread(target=produce).start()`);
    expect(notes()).toEqual([expect.stringContaining("streamed")]);
  });

  test("sees again the requests that it reschedules", async () => {
    const { server, notes } = await servePython(`
        self.note(len(requests))
        if self.rounds < 3:
            requests[-1].set_release_flags(pb.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
            senders.pop()
        for sender in senders:
            sender.send(flags=FINAL)`);
    expect(notes().map((line) => line.split(" ")[1])).toEqual(["2", "1", "1"]);
    expect(await statistics(await server.listen(), "m")).toMatchObject({
      inference_count: 2,
      execution_count: 3,
    });
  });

  test("that reports an error and would stream on is cancelled, and does not load", async () => {
    const loading = servePython(`
        senders[0].send(pb.InferenceResponse(error=pb.TritonError("no weights")))
        while not all(sender.is_cancelled() for sender in senders):
            time.sleep(0.01)
        for sender in senders:
            sender.send(flags=FINAL)`);
    await expect(loading).rejects.toThrow(/warm-up sample 's' failed on instance .*no weights/);
  });

  test("takes over from its old version only once it is warm, and never if it fails to warm", async () => {
    const { server, root, notes } = await servePython(`
        for sender in senders:
            sender.send(pb.InferenceResponse(), FINAL)`);
    const listening = await server.listen();
    const ask = async () =>
      (await generate(listening, "m", { x: [1, 2] }, { route: "generate_stream" })).text;
    const update = (ending) => {
      const body = `
        self.note("executing")
        while not os.path.exists(${JSON.stringify(join(root, "go"))}):
            time.sleep(0.01)
        for sender in senders:
            sender.send(${ending}, FINAL)`;
      mkdirSync(join(root, "models/m/2"), { recursive: true });
      writeFileSync(join(root, "models/m/2/model.py"), source(body));
      return server.loadModel("m");
    };

    const failing = update('pb.InferenceResponse(error=pb.TritonError("no weights"))');
    await eventually(notes).toHaveLength(1);
    expect(await ask()).toContain('"model_version":"1"');
    writeFileSync(join(root, "go"), "");
    await expect(failing).rejects.toThrow(/warm-up sample 's' failed on instance .*no weights/);
    expect(await ask()).toContain('"model_version":"1"');

    await update("pb.InferenceResponse()");
    expect(notes()).toHaveLength(2);
    expect(await ask()).toContain('"model_version":"2"');
  });

  test("warms only the new instance when it gains one", async () => {
    const { server, root, notes } = await servePython(`
        self.note(os.getpid())
        for sender in senders:
            sender.send(flags=FINAL)`);
    for (const count of [1, 2]) {
      const groups = ` instance_group { name: "g" count: ${count} }`;
      writeFileSync(join(root, "models/m/config.pbtxt"), CONFIG + groups + SAMPLE);
      await server.loadModel("m");
    }
    expect(notes().map((line) => line.split(" ")[0])).toEqual(["m_0", "g_0", "g_1"]);
  });
});
