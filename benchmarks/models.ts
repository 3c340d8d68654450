// The benchmark's models, and how each is laid out in a model repository.
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ensureMiniLm } from "../scripts/minilm.js";

export interface Layout {
  readonly instances: number;
  readonly threads: number;
}

export function layoutName({ instances, threads }: Layout): string {
  return `${instances}x${threads}`;
}

export interface Installation {
  readonly server: "neso" | "triton";
  readonly layout: Layout;
  readonly repository: string;
  /** The folder that python/generate.py filled. */
  readonly fixtures: string;
}

export interface Model {
  /** The name that requests use, and the model's key in python/generate.py. */
  readonly name: string;
  /** Fetches the ONNX file of a model that is not generated. */
  readonly pretrained?: () => string;
  /** Writes the model, and any that it calls, into the repository. */
  install(installation: Installation): void;
}

interface OnnxSignature {
  readonly maxBatchSize: number;
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly parameters?: Readonly<Record<string, string>>;
}

const TRITON_WRAPPER = fileURLToPath(new URL("python/triton_onnx_model.py", import.meta.url));

function tensor(name: string, datatype: string, dims: readonly number[]): string {
  return `{ name: "${name}" data_type: TYPE_${datatype} dims: [ ${dims.join(", ")} ] }`;
}

function configText(name: string, backend: string, signature: OnnxSignature, layout: Layout): string {
  const parameters = Object.entries({ ...signature.parameters, intra_op_thread_count: layout.threads });
  return [
    `name: "${name}"`,
    `backend: "${backend}"`,
    `max_batch_size: ${signature.maxBatchSize}`,
    `input [ ${signature.inputs.join(", ")} ]`,
    `output [ ${signature.outputs.join(", ")} ]`,
    "dynamic_batching { }",
    `instance_group [ { count: ${layout.instances} kind: KIND_CPU } ]`,
    ...parameters.map(([key, value]) => `parameters { key: "${key}" value { string_value: "${value}" } }`),
    "",
  ].join("\n");
}

function onnxModel(name: string, signature: OnnxSignature): Model {
  return {
    name,
    install({ server, layout, repository, fixtures }) {
      const version = join(repository, name, "1");
      mkdirSync(version, { recursive: true });
      symlinkSync(join(fixtures, "model.onnx"), join(version, "model.onnx"));
      if (server === "triton") copyFileSync(TRITON_WRAPPER, join(version, "model.py"));
      const backend = server === "triton" ? "python" : "onnxruntime";
      writeFileSync(join(repository, name, "config.pbtxt"), configText(name, backend, signature, layout));
    },
  };
}

function floatModel(name: string, maxBatchSize: number, inputDims: number[], outputDims: number[]): Model {
  return onnxModel(name, {
    maxBatchSize,
    inputs: [tensor("x", "FP32", inputDims)],
    outputs: [tensor("y", "FP32", outputDims)],
  });
}

const MINILM_INPUTS = ["input_ids", "attention_mask", "token_type_ids"];

function miniLmModel(name: string, parameters: Record<string, string>): Model {
  const model = onnxModel(name, {
    maxBatchSize: 32,
    inputs: MINILM_INPUTS.map((input) => tensor(input, "INT64", [-1])),
    outputs: [tensor("last_hidden_state", "FP32", [-1, 384])],
    parameters,
  });
  return { ...model, pretrained: () => ensureMiniLm().model };
}

export const TINY = floatModel("tiny", 64, [16], [16]);
export const MLP = floatModel("mlp", 64, [128], [10]);
export const IMAGE = floatModel("image", 8, [3, 224, 224], [3]);
export const MINILM_16 = miniLmModel("minilm-16", {});
export const MINILM_MIXED = miniLmModel("minilm-mixed", {
  pad_inputs: MINILM_INPUTS.map((input) => `${input}=0`).join(","),
});
