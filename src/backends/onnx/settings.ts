// Turns a model's config and the backend's flags into ONNX Runtime's settings.
import { configError } from "../../config/location.js";
import { ParameterReader } from "../../config/parameters.js";
import type { ModelConfig } from "../../config/types.js";
import { type LoadContext, threadsPerInstance } from "../contract.js";

export interface SessionSettings {
  readonly optimizationLevel: number;
  readonly parallel: boolean;
  readonly globalThreadPool: boolean;
  readonly intraOpThreads: number;
  readonly interOpThreads: number;
  readonly memoryArena: boolean;
  readonly memoryPattern: boolean;
  readonly sessionEntries: readonly (readonly [string, string])[];
  readonly runEntries: readonly (readonly [string, string])[];
}

export const MAX_THREADS = 1024;

/** Triton's `graph.level` to ONNX Runtime's: basic, extended and none. Any other means all. */
const OPTIMIZATION_LEVELS = new Map([
  [-1, 1],
  [1, 2],
  [2, 0],
]);
const OPTIMIZE_ALL = 99;

const ARENA_SHRINKAGE = "memory.enable_memory_arena_shrinkage";
const DEVICE_ALLOCATOR = "session.use_device_allocator_for_initializers";
const GPU_PARAMETERS = [
  "cudnn_conv_algo_search",
  "gpu_mem_limit",
  "arena_extend_strategy",
  "do_copy_in_default_stream",
];

function refuseUnbuilt(config: ModelConfig): void {
  const accelerator = config.optimization?.execution_accelerators?.cpu_execution_accelerator[0];
  if (accelerator) {
    throw configError(accelerator, "name", `the CPU accelerator '${accelerator.name}' is not supported yet`);
  }
  if (config.model_operations?.op_library_filename.length) {
    throw configError(config, "model_operations", "op_library_filename is not supported yet");
  }
  if (config.model_transaction_policy?.decoupled) {
    throw configError(config, "model_transaction_policy", "an ONNX model cannot be decoupled");
  }
}

/** ONNX Runtime fails every run that asks it to shrink an arena that it does not have. */
function shrinksArena(devices: string | undefined, hasArena: boolean, warn: (text: string) => void): boolean {
  const listed = (devices ?? "").split(";").flatMap((device) => device.trim() || []);
  const absent = listed.filter((device) => !hasArena || !/^cpu(:0)?$/.test(device));
  if (absent.length > 0) {
    const why = hasArena ? "the only arena is 'cpu:0'" : "enable_mem_arena is off";
    warn(`ignores '${absent.join(";")}' in the parameter '${ARENA_SHRINKAGE}': ${why}`);
  }
  return absent.length < listed.length;
}

export function sessionSettings({ config, log }: LoadContext, globalThreadPool: boolean): SessionSettings {
  refuseUnbuilt(config);
  const parameters = new ParameterReader(config);
  const threads = (name: string) => parameters.integer(name, 0, MAX_THREADS);
  const share = threadsPerInstance(config);
  const memoryArena = parameters.boolean("enable_mem_arena") ?? true;
  const shrinks = shrinksArena(parameters.text(ARENA_SHRINKAGE), memoryArena, (text) =>
    log.warn(`model '${config.name}' ${text}`),
  );

  const settings: SessionSettings = {
    optimizationLevel: OPTIMIZATION_LEVELS.get(config.optimization?.graph?.level ?? 0) ?? OPTIMIZE_ALL,
    parallel: parameters.integer("execution_mode", 0, 1) === 1,
    globalThreadPool,
    intraOpThreads: threads("intra_op_thread_count") || share,
    interOpThreads: threads("inter_op_thread_count") || share,
    memoryArena,
    memoryPattern: parameters.boolean("enable_mem_pattern") ?? true,
    sessionEntries: [
      // A spinning thread takes its core from the event loop.
      ["session.intra_op.allow_spinning", "0"],
      ["session.inter_op.allow_spinning", "0"],
      [DEVICE_ALLOCATOR, parameters.boolean(DEVICE_ALLOCATOR) ? "1" : "0"],
    ],
    runEntries: shrinks ? [[ARENA_SHRINKAGE, "cpu:0"]] : [],
  };
  for (const warning of parameters.unreadWarnings(GPU_PARAMETERS)) log.warn(warning);
  return settings;
}
