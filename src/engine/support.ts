// What a config may ask for that this release does not do. Whatever would change results or security
// is refused by name; the rest gets a warning.
import { configError } from "../config/location.js";
import type { ModelConfig } from "../config/types.js";

type Feature = readonly [field: keyof ModelConfig, isUsed: (config: ModelConfig) => unknown];

const REFUSED: readonly Feature[] = [
  ["model_repository_agents", (config) => config.model_repository_agents?.agents.length],
];

const GPU_ONLY: readonly (readonly [string, (config: ModelConfig) => unknown])[] = [
  ["optimization.cuda", (config) => config.optimization?.cuda],
  [
    "gpu_execution_accelerator",
    (config) => config.optimization?.execution_accelerators?.gpu_execution_accelerator.length,
  ],
  ["cc_model_filenames", (config) => Object.keys(config.cc_model_filenames).length],
];

export function refuseUnsupported(config: ModelConfig): void {
  for (const [field, isUsed] of REFUSED) {
    if (isUsed(config)) throw configError(config, field, `${field} is not supported yet`);
  }
  const onGpu = config.instance_group.find((group) => group.kind === "KIND_GPU");
  if (onGpu) throw configError(onGpu, "kind", "KIND_GPU is not supported yet: use KIND_CPU or KIND_AUTO");
  if (config.instance_group.length > 0 && config.instance_group.every((group) => group.passive)) {
    throw configError(config, "instance_group", "every instance is passive, so no request could ever run");
  }
}

export function unsupportedWarnings(config: ModelConfig): string[] {
  const used = GPU_ONLY.filter(([, isUsed]) => isUsed(config)).map(([name]) => name);
  return used.length === 0 ? [] : [`model '${config.name}' ignores ${used.join(", ")}: it runs on the CPU`];
}
