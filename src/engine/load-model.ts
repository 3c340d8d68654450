import type { Backend } from "../backends/contract.js";
import { cloneConfig, configError } from "../config/location.js";
import { fillSchedulerDefaults } from "../config/normalize.js";
import type { ModelConfig } from "../config/types.js";
import { validateConfig } from "../config/validate.js";
import type { ByteBudget } from "../core/byte-budget.js";
import type { Clock } from "../core/clock.js";
import { invalidArgument } from "../core/error.js";
import type { Log } from "../core/log.js";
import { parseInteger } from "../core/parse-text.js";
import { didYouMean } from "../core/suggest.js";
import { readLabels } from "../repository/labels.js";
import type { ModelSpec, VersionSpec } from "../repository/source.js";
import { batchLimits } from "../scheduling/batch-plan.js";
import { Batcher } from "../scheduling/batcher.js";
import type { MetricsSettings } from "../telemetry/metrics-settings.js";
import { ModelStats } from "../telemetry/model-stats.js";
import { ServedModel } from "./served-model.js";
import { refuseUnsupported, unsupportedWarnings } from "./support.js";

export interface LoadEnvironment {
  readonly backends: ReadonlyMap<string, () => Promise<Backend>>;
  /** `--backend-config` values by backend. Those under the empty name are for all. */
  readonly backendSettings: Readonly<Record<string, Readonly<Record<string, string>>>>;
  readonly autoComplete: boolean;
  readonly metrics: MetricsSettings;
  readonly queueBudget: ByteBudget;
  readonly clock: Clock;
  readonly log: Log;
}

function findBackend(config: ModelConfig, backends: LoadEnvironment["backends"]): Promise<Backend> {
  const importBackend = backends.get(config.backend);
  if (importBackend) return importBackend();
  const names = [...backends.keys()];
  const hint = didYouMean(config.backend, names) || `; this release has ${names.join(", ")}`;
  throw configError(config, "backend", `the backend '${config.backend}' is not supported${hint}`);
}

function defaultMaxBatchSize(setting: string | undefined, spec: ModelSpec): number {
  const size = setting === undefined ? spec.defaultMaxBatchSize : parseInteger(setting, 0, 2 ** 31 - 1);
  if (size !== undefined) return size;
  throw invalidArgument(`--backend-config default-max-batch-size must be a whole number, not '${setting}'`);
}

function histogramBounds(config: ModelConfig): Map<string, readonly number[]> {
  const bounds = new Map<string, readonly number[]>();
  for (const { metric_identifier, histogram_options } of config.model_metrics?.metric_control ?? []) {
    if (metric_identifier && histogram_options)
      bounds.set(metric_identifier.family, histogram_options.buckets);
  }
  return bounds;
}

export async function loadModel(
  spec: ModelSpec,
  { version, directory }: VersionSpec,
  environment: LoadEnvironment,
): Promise<ServedModel> {
  const { backendSettings, clock, log, queueBudget } = environment;
  const began = clock.now();
  const config = cloneConfig(spec.config);
  refuseUnsupported(config);

  const settings = { ...backendSettings[""], ...backendSettings[config.backend] };
  const backend = await (await findBackend(config, environment.backends)).open({
    config,
    version,
    modelDirectory: spec.directory,
    versionDirectory: directory,
    autoComplete: environment.autoComplete,
    defaultMaxBatchSize: defaultMaxBatchSize(settings["default-max-batch-size"], spec),
    settings,
    log,
  });
  try {
    fillSchedulerDefaults(config);
    validateConfig(config);
    const labels = await readLabels(config, spec.directory, log);
    const instances = await backend.start();
    for (const warning of unsupportedWarnings(config)) log.warn(warning);

    const stats = new ModelStats(environment.metrics.summaryLatencies, histogramBounds(config));
    stats.loadSeconds = (clock.now() - began) / 1000;
    const scheduler = new Batcher(instances, batchLimits(config), clock, stats);
    return new ServedModel({ config, version, backend, scheduler, stats, labels, clock, queueBudget });
  } catch (error) {
    await backend.close();
    throw error;
  }
}
