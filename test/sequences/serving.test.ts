import { beforeAll, expect, onTestFinished, test } from "vitest";
import { PYTHON } from "../../scripts/python-environment.js";
import { failure, model } from "../javascript-backend/support.js";
import { plain, serveTree } from "../repository/support.js";
import { connectGrpc, inferMessage } from "../support/grpc.js";
import { runPython } from "../support/python.js";
import { BOTH, corrid, END, FLAGS, flag, START, state } from "./rig.js";

const TENSORS = `input { name: "X" data_type: TYPE_INT32 dims: 1 } output { name: "Y" data_type: TYPE_INT32 dims: 1 }`;
const NEVER_IDLE = "max_sequence_idle_microseconds: 18446744073709551615";
const config = (batching, more = TENSORS) =>
  `max_batch_size: 2 ${more} sequence_batching { ${NEVER_IDLE} ${batching} }`;
const ONE_INSTANCE = "instance_group { count: 1 }";
const SUMMING = `${FLAGS} ${corrid("STRING")} ${state()}`;

const onnx = {};
beforeAll(async () => {
  const made = await runPython("../sequences/make_onnx.py");
  for (const [name, hex] of Object.entries(made)) onnx[name] = Buffer.from(hex, "hex");
});

/** An `X` of -1 kills the worker. */
const python = (body) => `import os
import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    sums = {}

    def execute(self, requests):
        return [self.answer(row, request) for row, request in enumerate(requests)]

    def answer(self, row, request):
        get = lambda name: pb.get_input_tensor_by_name(request, name).as_numpy()
        x = get("X")
        if x.item() == -1:
            os._exit(1)
${body.replaceAll(/^ */gm, " ".repeat(8))}
`;

const PYTHON_BY_ROW =
  python(`if not get("READY").item(): return pb.InferenceResponse(error=pb.TritonError("filler"))
  self.sums[row] = x + (0 if get("START").item() else self.sums[row])
  return pb.InferenceResponse([pb.Tensor("Y", self.sums[row])])`);
const PYTHON_IMPLICIT = python(`total = x + get("S_IN")
  return pb.InferenceResponse([pb.Tensor("Y", total), pb.Tensor("S_OUT", total)])`);

const INT = '{ datatype: "INT32", dims: [1] }';
const PORTS = `inputs: { X: ${INT} }, outputs: { Y: ${INT} }`;
const TS_BY_ID = model(`${PORTS}, setup: () => new Map(),
  execute({ inputs, sequence, state }) {
    if (sequence.start) state.set(sequence.id, { sum: 0 });
    const Y = (state.get(sequence.id).sum += inputs.X.data[0]);
    if (sequence.end) state.delete(sequence.id);
    return { Y };
  }`);
const TS_IMPLICIT = model(`inputs: { X: ${INT}, S_IN: ${INT} }, outputs: { Y: ${INT}, S_OUT: ${INT} },
  executeBatch: ({ requests }) => requests.map(({ inputs: { X, S_IN } }) => {
    const Y = X.data[0] + S_IN.data[0];
    return X.data[0] === 0 ? { Y } : { Y, S_OUT: Y };
  })`);

async function start(tree, options) {
  const server = await serveTree(tree, {
    backendConfig: { python: { "python-runtime": PYTHON } },
    ...options,
  });
  const step = async (name, id, x, { start = false, end = false } = {}) => {
    const parameters = { sequence_id: id, sequence_start: start, sequence_end: end };
    return (await server.infer(name, { X: { datatype: "INT32", data: [x], shape: [1, 1] } }, { parameters }))
      .outputs;
  };
  return { ...server, step, y: async (...args) => (await step(...args)).Y.data[0] };
}

test("every backend keeps interleaved sequences apart, for Triton's client over HTTP and a stream", async () => {
  const tree = {
    "onnx_direct/config.pbtxt": config(SUMMING, ONE_INSTANCE),
    "onnx_direct/1/model.onnx": onnx.summing,
    "onnx_oldest/config.pbtxt": config(`${SUMMING} oldest { max_candidate_sequences: 3 }`, ""),
    "onnx_oldest/1/model.onnx": onnx.summing,
    "python_by_row/config.pbtxt": config(FLAGS),
    "python_by_row/1/model.py": PYTHON_BY_ROW,
    "python_implicit/config.pbtxt": config(state()),
    "python_implicit/1/model.py": PYTHON_IMPLICIT,
    "ts_by_id/config.pbtxt": config("", ""),
    "ts_by_id/1/model.ts": TS_BY_ID,
    "ts_implicit/config.pbtxt": config(`${state()} ${flag("READY")}`, ""),
    "ts_implicit/1/model.ts": TS_IMPLICIT,
  };
  const names = [...new Set(Object.keys(tree).map((path) => path.split("/")[0]))];
  const server = await start(tree);
  const { http, grpc } = await server.listen();

  // A stream sends without waiting, so it can have more sequences than there are slots.
  const interleaved = (ids) =>
    [1, 0, 2, 3].flatMap((x) => ids.map((id, i) => [id, x * 10 ** i, x === 1, x === 3]));
  const sums = (ids) => [1, 1, 3, 6].flatMap((sum) => ids.map((_, i) => sum * 10 ** i));
  const ids = { http: ["a", "b"], stream: ["a", "b", "c", "d", "e", "f", "g"] };
  const runs = names.flatMap((name) =>
    Object.keys(ids).map((way) => [way, name, [...interleaved(ids[way]), ["a", 1, false, false]]]),
  );
  const replies = await runPython("../sequences/stock_client.py", { http, grpc, runs });
  for (const [index, [way, name]] of runs.entries()) {
    const late = `${way === "http" ? "^400 .*" : ""}inference request for sequence 'a' to model '${name}' must specify`;
    expect(replies[index], `${name} over ${way}`).toEqual([...sums(ids[way]), expect.stringMatching(late)]);
  }

  const namesOf = async (name) => {
    const { inputs, outputs } = await (await fetch(`http://${http}/v2/models/${name}`)).json();
    return [...inputs, ...outputs].map((tensor) => tensor.name);
  };
  expect(await namesOf("ts_implicit")).toEqual(["X", "Y"]);
  expect(await namesOf("onnx_direct")).toEqual(["X", "Y", "FLAGS", "ID"]);
  const { FLAGS: flags, ID, ...rest } = await server.step("onnx_direct", "é", 1, START);
  expect([plain(flags).data, plain(ID).data, Object.keys(rest)]).toEqual([[1, 0, 1], ["é"], ["Y"]]);
  await server.step("onnx_direct", "é", 1, END);
});

test("an ONNX state grows from a file or from nothing, and is shown if it is also an output", async () => {
  const shown = 'output { name: "S_OUT" data_type: TYPE_INT32 dims: -1 }';
  const growing = (initial) =>
    config(state(`initial_state { data_type: TYPE_INT32 ${initial} }`, "[-1]"), shown);
  const { step } = await start({
    "file/config.pbtxt": growing('dims: 2 data_file: "seed"'),
    "file/initial_state/seed": new Uint8Array(Int32Array.of(8, 9).buffer),
    "file/1/model.onnx": onnx.growing,
    "empty/config.pbtxt": growing("dims: 0 zero_data: true"),
    "empty/1/model.onnx": onnx.growing,
  });
  const count = (length, from) => Array.from({ length }, (_, i) => from + i);
  async function run(name, id, values) {
    const steps = values.map((x, i) => step(name, id, x, { start: i === 0, end: i === values.length - 1 }));
    return plain((await Promise.all(steps)).at(-1).S_OUT).data;
  }
  // The longest passes the size from which buffers are pooled.
  const streams = [count(1100, 0), count(3, 5000), count(40, 6000), count(9, 7000), count(1, 8000)];
  const seen = (name) => Promise.all(streams.map((values, i) => run(name, i + 1, values)));
  expect(await seen("file")).toEqual(streams.map((values) => [8, 9, ...values]));
  expect(await seen("empty")).toEqual(streams);
});

test("a worker's death ends the sequences whose state it held, and spares implicit state", async () => {
  const { y } = await start({
    "held/config.pbtxt": config(FLAGS),
    "held/1/model.py": PYTHON_BY_ROW,
    "implicit/config.pbtxt": config(state()),
    "implicit/1/model.py": PYTHON_IMPLICIT,
  });
  for (const name of ["held", "implicit"]) {
    await y(name, 1, 5, START);
    await y(name, 2, 7, START);
    expect(await failure(y(name, 2, -1))).toMatchObject({ code: "unavailable" });
  }
  for (const id of [1, 2]) {
    expect(await failure(y("held", id, 1))).toEqual({
      code: "unavailable",
      message: expect.stringContaining("lost the state that the model kept there"),
    });
  }
  expect(await y("held", 1, 3, BOTH)).toBe(3);
  expect([await y("implicit", 1, 1, END), await y("implicit", 2, 1, END)]).toEqual([6, 8]);
});

test("an iterative Python model and a TypeScript stream keep their order", async () => {
  const server = await start({
    "countdown/config.pbtxt": config(
      "iterative_sequence: true",
      `${TENSORS} model_transaction_policy { decoupled: true }`,
    ),
    "countdown/1/model.py": `import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    left = {}

    def execute(self, requests):
        for request in requests:
            key = request.correlation_id()
            if request.flags() & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START:
                self.left[key] = pb.get_input_tensor_by_name(request, "X").as_numpy().item()
            left = self.left[key] = self.left.get(key, 0) - 1
            response = pb.InferenceResponse([pb.Tensor("Y", np.array([[left]], np.int32))])
            if left > 0:
                request.set_release_flags(pb.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
            flags = 0 if left > 0 else pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL
            request.get_response_sender().send(response, flags)
`,
    "counter/config.pbtxt": config("", ""),
    "counter/1/model.ts": model(`${PORTS}, setup: () => ({ count: 0 }),
      async *stream({ inputs, state }) {
        for (let i = 0; i < inputs.X.data[0]; i++) yield { Y: ++state.count };
      }`),
  });
  const channel = connectGrpc((await server.listen()).grpc);
  onTestFinished(channel.close);
  /** Sends `[x, parameters]` pairs on one stream, and gives each response as the request's `x` and the `Y`. */
  async function stream(name, requests) {
    const call = channel.open("ModelStreamInfer");
    for (const [x, parameters] of requests) {
      const bytes = Buffer.from(Int32Array.of(x).buffer);
      call.send(
        inferMessage(name, [{ name: "X", datatype: "INT32", shape: [1, 1], bytes }], {
          id: `${x}`,
          parameters,
        }),
      );
    }
    return (await call.end().result()).messages.map(
      ({ error_message, infer_response: { id, raw_output_contents } }) =>
        error_message || `${id}:${Buffer.from(raw_output_contents[0]).readInt32LE()}`,
    );
  }
  const counted = await stream("countdown", [[2], [4], [3]]);
  const of = (x) => counted.filter((response) => response.startsWith(`${x}:`)).join(" ");
  expect([2, 4, 3].map(of)).toEqual(["2:1 2:0", "4:3 4:2 4:1 4:0", "3:2 3:1 3:0"]);
  const turn = (flag) => ({ sequence_id: { int64_param: 1 }, [flag]: { bool_param: true } });
  const turns = await stream("counter", [
    [3, turn("sequence_start")],
    [2, turn("sequence_end")],
  ]);
  expect(turns).toEqual(["3:1", "3:2", "3:3", "2:4", "2:5"]);
});

test("a TypeScript model that disagrees with its state does not load", async () => {
  const tree = { "m/config.pbtxt": config(state("", "[1]", "FP32"), ""), "m/1/model.ts": TS_IMPLICIT };
  await expect(start(tree)).rejects.toThrow(
    "input 'S_IN' is FP32 [1] in the config, but INT32 [1] in the model's",
  );
});
