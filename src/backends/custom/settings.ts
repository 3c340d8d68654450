import { ParameterReader } from "../../config/parameters.js";
import { datatypeOf, type ModelConfig } from "../../config/types.js";
import { configToJson } from "../../config/write.js";
import type { Datatype } from "../../core/datatype.js";
import type { LoadContext } from "../contract.js";
import type { OutputCheck } from "../remote/output-check.js";
import { servingSettings, streamLimit } from "../remote/settings.js";
import type { ModelDescription } from "./calls.js";

/** What an instance is made from, in the server or in a worker. The config has been validated. */
export interface InstanceSetup
  extends Pick<LoadContext, "config" | "version" | "modelDirectory" | "versionDirectory" | "settings"> {
  readonly instanceName: string;
  readonly threads: number;
  readonly deviceId: number | undefined;
}

export interface AnswerRules {
  readonly modelName: string;
  readonly decoupled: boolean;
  readonly mostRows: number;
  readonly mostStreams: number;
  readonly outputTypes: ReadonlyMap<string, Datatype>;
  readonly checkOutputs: OutputCheck;
}

const DEFAULT_MOST_STREAMS = 256;

export function runsInWorker(config: ModelConfig): boolean {
  return new ParameterReader(config).boolean("run_in_worker") ?? false;
}

export function mostStreams(config: ModelConfig): number {
  return streamLimit(config) ?? DEFAULT_MOST_STREAMS;
}

export function answerRules({ config, settings }: InstanceSetup): AnswerRules {
  const { decoupled, checkOutputs } = servingSettings(config, settings);
  const states = config.sequence_batching?.state ?? [];
  const outputs = [
    ...states.map(({ output_name: name, data_type }) => ({ name, data_type })),
    ...config.output,
  ];
  return {
    modelName: config.name,
    decoupled,
    mostRows: Math.max(1, config.max_batch_size),
    mostStreams: mostStreams(config),
    outputTypes: new Map(outputs.map(({ name, data_type }) => [name, datatypeOf(data_type)])),
    checkOutputs,
  };
}

export function describeModel(setup: InstanceSetup): ModelDescription {
  const { config, instanceName, modelDirectory, versionDirectory, version, threads } = setup;
  return {
    texts: {
      name: config.name,
      instanceName,
      modelDirectory,
      versionDirectory,
      configJson: configToJson(config),
    },
    version,
    threads,
    gpu: setup.deviceId ?? -1,
    parameters: Object.entries(config.parameters).map(([name, { string_value }]) => [name, string_value]),
    settings: Object.entries(setup.settings),
  };
}
