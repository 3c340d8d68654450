import { configToMessage } from "../../config/write.js";
import { invalidArgument } from "../../core/error.js";
import { parseVersion } from "../../core/request.js";
import { notBuilt, type ProtocolContext } from "../listener.js";
import { loadOverride } from "../load-parameters.js";
import { UnaryInfer } from "./infer.js";
import { type LongCall, type Method, unary } from "./method.js";
import { StreamInfer } from "./stream-infer.js";

export const INFERENCE_SERVICE = "inference.GRPCInferenceService";

interface ModelRequest {
  name: string;
  version: string;
}

interface ControlRequest {
  repository_name: string;
  model_name: string;
  parameters: Record<string, { parameter_choice: string } & Record<string, unknown>>;
}

const NOT_BUILT = {
  TraceSetting: "tracing",
  LogSettings: "changing log settings while running",
};

function refuseNamedRepository({ repository_name }: { repository_name: string }): void {
  if (repository_name !== "") throw notBuilt("naming a repository in 'repository_name'");
}

export function inferenceService(context: ProtocolContext, longCalls: Set<LongCall>): [string, Method][] {
  const { engine } = context;
  const method = <Request>(name: string, answer: (request: Request) => object | Promise<object>) =>
    unary(INFERENCE_SERVICE, name, answer);
  const modelMethod = (name: string, answer: (model: string, version: number) => object) =>
    method(name, (request: ModelRequest) => answer(request.name, parseVersion(request.version)));

  return [
    [`/${INFERENCE_SERVICE}/ModelInfer`, (call) => new UnaryInfer(call, context)],
    [`/${INFERENCE_SERVICE}/ModelStreamInfer`, (call) => new StreamInfer(call, context, longCalls)],
    method("ServerLive", () => ({ live: true })),
    method("ServerReady", async () => ({ ready: await engine.isReady() })),
    method("ServerMetadata", () => engine.serverMetadata()),
    modelMethod("ModelReady", async (name, version) => ({ ready: await engine.isModelReady(name, version) })),
    modelMethod("ModelMetadata", (name, version) =>
      engine.withModel(name, () => engine.modelMetadata(name, version)),
    ),
    modelMethod("ModelConfig", (name, version) =>
      engine.withModel(name, () => ({ config: configToMessage(engine.modelConfig(name, version)) })),
    ),
    modelMethod("ModelStatistics", (name, version) => ({ model_stats: engine.statistics(name, version) })),
    method("RepositoryIndex", async (request: { repository_name: string; ready: boolean }) => {
      refuseNamedRepository(request);
      return { models: await engine.repositoryIndex(request.ready) };
    }),
    method("RepositoryModelLoad", async (request: ControlRequest) => {
      refuseNamedRepository(request);
      const parameters = Object.entries(request.parameters).map(([name, value]): [string, unknown] => [
        name,
        value[value.parameter_choice],
      ]);
      await engine.control.load(request.model_name, loadOverride(parameters));
      return {};
    }),
    method("RepositoryModelUnload", async (request: ControlRequest) => {
      refuseNamedRepository(request);
      const dependents = request.parameters.unload_dependents;
      if (dependents && dependents.parameter_choice !== "bool_param") {
        throw invalidArgument("'unload_dependents' must be a bool_param");
      }
      await engine.control.unload(request.model_name, dependents?.bool_param === true);
      return {};
    }),
    ...Object.entries(NOT_BUILT).map(([name, feature]) =>
      method(name, () => Promise.reject(notBuilt(feature))),
    ),
  ];
}
