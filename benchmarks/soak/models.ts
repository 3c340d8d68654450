// The soak run's models. Each adds a stamp to its input, and every update brings a new stamp.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { startPython } from "../fixtures.js";

export const STREAM_LENGTH = 4;
export const STATE_LENGTH = 4;
const PLACEHOLDER = 0x5ea1_ab1e;
const GENERATE_SECONDS = 120;

export interface ModelKind {
  readonly name: string;
  readonly traffic: "plain" | "repeated" | "decoupled" | "sequence";
  /** All but the instances. */
  readonly config: string;
  /** An ensemble's steps, whose stamps it adds up. It has no file. */
  readonly parts?: readonly string[];
  readonly file?: { readonly name: string; content(stamp: number): string | Buffer };
}

function config(backend: string, more: string, length = -1): string {
  return `${backend} max_batch_size: 8
input { name: "x" data_type: TYPE_INT32 dims: ${length} }
output { name: "y" data_type: TYPE_INT32 dims: ${length} }
${more}`;
}

function sequenceConfig(strategy: string): string {
  const tensor = `data_type: TYPE_INT32 dims: ${STATE_LENGTH}`;
  const state = `state { input_name: "total_before" output_name: "total" ${tensor}
  initial_state { name: "zeros" ${tensor} zero_data: true } }`;
  const batching = `sequence_batching { max_sequence_idle_microseconds: 10000000 ${strategy} ${state} }`;
  return config('backend: "onnxruntime"', batching, STATE_LENGTH);
}

function ensembleConfig(parts: readonly string[]): string {
  const tensors = ["x", ...parts.slice(1).map((part) => `for_${part}`), "y"];
  const steps = parts.map(
    (part, index) => `step { model_name: "${part}" model_version: -1
  input_map { key: "x" value: "${tensors[index]}" } output_map { key: "y" value: "${tensors[index + 1]}" } }`,
  );
  return config('platform: "ensemble"', `ensemble_scheduling { ${steps.join("\n")} }`);
}

function onnxFile(path: string): ModelKind["file"] {
  const template = readFileSync(path);
  const at = template.indexOf(Buffer.from(Int32Array.of(PLACEHOLDER).buffer));
  return {
    name: "model.onnx",
    content(stamp) {
      const bytes = Buffer.from(template);
      bytes.writeInt32LE(stamp, at);
      return bytes;
    },
  };
}

/** The file in which each worker notes its process id and its model, on a line. */
export const rosterPath = (folder: string) => join(folder, "workers.txt");

function pythonFile(roster: string, execute: string): ModelKind["file"] {
  const content = (stamp: number) => `import os, time
import numpy as np
import triton_python_backend_utils as pb

def answer(request, step=0):
    x = pb.get_input_tensor_by_name(request, "x").as_numpy()
    return pb.InferenceResponse([pb.Tensor("y", x + np.int32(${stamp} + step))])

class TritonPythonModel:
    def initialize(self, args):
        with open(${JSON.stringify(roster)}, "a") as roster:
            roster.write(f"{os.getpid()} {args['model_name']}\\n")

    def execute(self, requests):${execute}
`;
  return { name: "model.py", content };
}

const PYTHON_ANSWERS = `
        time.sleep(0.002)
        return [answer(request) for request in requests]`;

const PYTHON_STREAMS = `
        for request in requests:
            sender = request.get_response_sender()
            for step in range(${STREAM_LENGTH}):
                sender.send(answer(request, step))
                time.sleep(0.001)
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)`;

function typescriptFile(roster: string): ModelKind["file"] {
  const content = (stamp: number) => `import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineModel } from "neso/model";

export default defineModel({
  setup: ({ config }) => appendFileSync(${JSON.stringify(roster)}, process.pid + " " + config.name + "\\n"),
  execute: ({ inputs }) => sleep(2, { y: inputs.x.data.map((x) => x + ${stamp}) }),
});
`;
  return { name: "model.ts", content };
}

/** Parts come before their ensemble. `folder` takes the generated files. */
export async function describeModels(folder: string): Promise<ModelKind[]> {
  await startPython("soak", [folder, `${PLACEHOLDER}`]).succeed(GENERATE_SECONDS);
  const [add, accumulate] = ["add.onnx", "accumulate.onnx"].map((name) => onnxFile(join(folder, name)));
  const roster = rosterPath(folder);
  const batched = (backend: string, more = "") =>
    config(`backend: "${backend}"`, `dynamic_batching {} ${more}`);
  const parts = ["onnx", "python", "typescript"];
  return [
    { name: "onnx", traffic: "plain", config: batched("onnxruntime"), file: add },
    { name: "python", traffic: "plain", config: batched("python"), file: pythonFile(roster, PYTHON_ANSWERS) },
    { name: "typescript", traffic: "plain", config: batched("javascript"), file: typescriptFile(roster) },
    { name: "ensemble", traffic: "plain", config: ensembleConfig(parts), parts },
    {
      name: "cached",
      traffic: "repeated",
      config: batched("onnxruntime", "response_cache { enable: true }"),
      file: add,
    },
    {
      name: "decoupled",
      traffic: "decoupled",
      config: batched("python", "model_transaction_policy { decoupled: true }"),
      file: pythonFile(roster, PYTHON_STREAMS),
    },
    { name: "sequence_direct", traffic: "sequence", config: sequenceConfig("direct {}"), file: accumulate },
    {
      name: "sequence_oldest",
      traffic: "sequence",
      config: sequenceConfig("oldest { max_candidate_sequences: 8 }"),
      file: accumulate,
    },
  ];
}
