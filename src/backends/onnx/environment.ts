import { parseBoolean, parseInteger } from "../../core/parse-text.js";
import { cpuBudget } from "../../platform/cpu-budget.js";
import type { Address } from "../../platform/native.js";
import { backendSetting, type LoadContext } from "../contract.js";
import { ortApi } from "./c-api.js";
import { MAX_THREADS } from "./settings.js";

/** Failures come back as statuses, so ONNX Runtime's own log would only repeat them in another format. */
const LOG_FATAL_ONLY = 4;

export interface Environment {
  readonly env: Address;
  readonly globalThreadPool: boolean;
}

function createEnvironment({ settings, log }: LoadContext): Environment {
  const threads = (key: string) =>
    backendSetting(settings, key, (text) => parseInteger(text, 0, MAX_THREADS), `from 0 to ${MAX_THREADS}`) ||
    cpuBudget();

  const ort = ortApi();
  const globalThreadPool =
    backendSetting(settings, "enable-global-threadpool", parseBoolean, "true or false") ?? false;
  let env: Address;
  if (globalThreadPool) {
    const options = ort.CreateThreadingOptions();
    try {
      ort.SetGlobalIntraOpNumThreads(options, threads("intra_op_thread_count"));
      ort.SetGlobalInterOpNumThreads(options, threads("inter_op_thread_count"));
      ort.SetGlobalSpinControl(options, 0);
      env = ort.CreateEnvWithGlobalThreadPools(LOG_FATAL_ONLY, "neso", options);
    } finally {
      ort.ReleaseThreadingOptions(options);
    }
  } else {
    env = ort.CreateEnv(LOG_FATAL_ONLY, "neso");
  }
  ort.DisableTelemetryEvents(env);
  log.info(`using ONNX Runtime ${ort.version}`);
  return { env, globalThreadPool };
}

let environment: Environment | undefined;

/** ONNX Runtime has one environment for a process, so the first model's backend settings stand. */
export function sharedEnvironment(context: LoadContext): Environment {
  environment ??= createEnvironment(context);
  return environment;
}
