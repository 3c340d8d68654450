import { type Backend, backendSetting } from "../backends/contract.js";
import { cloneConfig } from "../config/location.js";
import { fillSchedulerDefaults } from "../config/normalize.js";
import type { ModelConfig } from "../config/types.js";
import { validateConfig } from "../config/validate.js";
import type { ByteBudget } from "../core/byte-budget.js";
import type { Clock } from "../core/clock.js";
import type { ModelHost } from "../core/host.js";
import type { Log } from "../core/log.js";
import { parseInteger } from "../core/parse-text.js";
import { readLabels } from "../repository/labels.js";
import type { ModelSpec, VersionSpec } from "../repository/source.js";
import { batchLimits } from "../scheduling/batch-plan.js";
import { Batcher } from "../scheduling/batcher.js";
import type { MetricsSettings } from "../telemetry/metrics-settings.js";
import { ModelStats } from "../telemetry/model-stats.js";
import { ServedModel } from "./served-model.js";
import { refuseUnsupported, unsupportedWarnings } from "./support.js";

export interface LoadEnvironment {
  readonly findBackend: (config: ModelConfig) => Promise<Backend>;
  /** `--backend-config` values by backend. Those under the empty name are for all. */
  readonly backendSettings: Readonly<Record<string, Readonly<Record<string, string>>>>;
  readonly autoComplete: boolean;
  readonly metrics: MetricsSettings;
  readonly queueBudget: ByteBudget;
  readonly abandoned: AbortSignal;
  readonly clock: Clock;
  readonly log: Log;
}

const parseSize = (text: string) => parseInteger(text, 0, 2 ** 31 - 1);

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
  host: ModelHost,
): Promise<ServedModel> {
  const { backendSettings, clock, log, queueBudget } = environment;
  const began = clock.now();
  const config = cloneConfig(spec.config);
  refuseUnsupported(config);

  const found = await environment.findBackend(config);
  const settings = {
    ...backendSettings[""],
    ...backendSettings[found.basedOn ?? ""],
    ...backendSettings[config.backend],
  };
  const backend = await found.open({
    config,
    version,
    modelDirectory: spec.directory,
    versionDirectory: directory,
    autoComplete: environment.autoComplete,
    defaultMaxBatchSize:
      backendSetting(settings, "default-max-batch-size", parseSize, "a whole number") ??
      spec.defaultMaxBatchSize,
    settings,
    host,
    abandoned: environment.abandoned,
    log,
  });
  try {
    fillSchedulerDefaults(config);
    validateConfig(config);
    // A model that completes its own config may have asked for more.
    refuseUnsupported(config);
    const labels = await readLabels(config, spec.directory, log);
    let scheduler: Batcher | undefined;
    const instances = await backend.start(() => scheduler?.wake());
    for (const warning of unsupportedWarnings(config)) log.warn(warning);

    const stats = new ModelStats(environment.metrics.summaryLatencies, histogramBounds(config));
    stats.loadSeconds = (clock.now() - began) / 1000;
    scheduler = new Batcher(instances, batchLimits(config), clock, stats);
    return new ServedModel({
      config,
      version,
      backend,
      scheduler,
      slots: instances.length,
      stats,
      labels,
      clock,
      queueBudget,
    });
  } catch (error) {
    await backend.close();
    throw error;
  }
}
