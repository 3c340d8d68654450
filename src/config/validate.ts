import { posix, win32 } from "node:path";
import { quote } from "../core/error.js";
import { configError } from "./location.js";
import { validateSchedulingOptions } from "./scheduling-options.js";
import type { DynamicBatching, InstanceGroup, MetricControl, ModelConfig, VersionPolicy } from "./types.js";
import { validateTensors } from "./validate-tensors.js";

const MAX_INSTANCES = 1024;

// A tag's label is its name after an underscore, and Prometheus reserves labels that start with two.
const METRIC_TAG = /^[A-Za-z0-9]\w*$/;

function validateVersionPolicy({ latest, specific }: VersionPolicy): void {
  if (latest?.num_versions === 0) {
    throw configError(latest, "num_versions", "'latest' selects no version; write num_versions: 1 or more");
  }
  if (specific?.versions.length === 0) {
    throw configError(specific, "versions", "'specific' selects no version; list some, as in versions: [1]");
  }
  if (specific?.versions.some((version) => version < 0 || !Number.isSafeInteger(version))) {
    throw configError(specific, "versions", `a version is a number from 0 to ${Number.MAX_SAFE_INTEGER}`);
  }
}

function validatePreferredSizes(batching: DynamicBatching, limit: number): void {
  const size = batching.preferred_batch_size.find((size) => size < 1 || size > limit);
  if (size === undefined) return;
  const fault = size < 1 ? "must be at least 1" : `is above max_batch_size ${limit}; lower it, or raise that`;
  throw configError(batching, "preferred_batch_size", `preferred_batch_size ${size} ${fault}`);
}

function validatePriorities(batching: DynamicBatching): void {
  const {
    priority_levels: levels,
    default_priority_level: level,
    priority_queue_policy: policies,
  } = batching;
  if (levels === 0) return;
  const range = `must be from 1 to priority_levels, which is ${levels}`;
  if (level < 1 || level > levels) {
    throw configError(batching, "default_priority_level", `default_priority_level ${level} ${range}`);
  }
  const stray = Object.keys(policies).find((key) => Number(key) < 1 || Number(key) > levels);
  if (stray !== undefined) throw configError(policies, stray, `priority_queue_policy key ${stray} ${range}`);
}

function validateOrdering(batching: DynamicBatching): void {
  if (!batching.preserve_ordering) return;
  const delays = [batching.default_queue_policy, ...Object.values(batching.priority_queue_policy)].some(
    (policy) => policy?.timeout_action === "DELAY" && policy.default_timeout_microseconds > 0,
  );
  if (delays || batching.priority_levels > 1) {
    const rival = delays ? "a timeout_action of DELAY" : "several priority_levels";
    const message = `preserve_ordering cannot hold with ${rival}, which lets requests overtake; remove one`;
    throw configError(batching, "preserve_ordering", message);
  }
}

function validateInstanceGroup(group: InstanceGroup, backend: string): void {
  const subject = `instance group ${quote(group.name)}`;
  if (group.count < 1 || group.count > MAX_INSTANCES) {
    throw configError(
      group,
      "count",
      `${subject} has count ${group.count}; it must be from 1 to ${MAX_INSTANCES}`,
    );
  }
  if (group.gpus.length > 0 && group.kind !== "KIND_GPU") {
    throw configError(group, "gpus", `${subject} runs as ${group.kind}, but lists gpus; remove 'gpus'`);
  }
  if (group.profile.length > 0 && backend !== "tensorrt") {
    throw configError(
      group,
      "profile",
      `${subject} sets 'profile', which is only for TensorRT models; remove it`,
    );
  }
}

function validateInstanceGroups(config: ModelConfig): void {
  for (const group of config.instance_group) validateInstanceGroup(group, config.backend);
  const total = config.instance_group.reduce((sum, group) => sum + group.count, 0);
  if (total > MAX_INSTANCES) {
    const message = `the instance groups make ${total} instances, and the most is ${MAX_INSTANCES}`;
    throw configError(config, "instance_group", message);
  }
}

/** The same on every system, so that a repository that passes here is safe on Windows too. */
function validateFileName(node: object, field: string, name: string, folder: string): void {
  const path = posix.normalize(name.replaceAll("\\", "/"));
  if (win32.parse(name).root !== "" || path.split("/")[0] === ".." || name.includes("\0")) {
    throw configError(
      node,
      field,
      `${quote(name)} must be a relative path that stays inside the ${folder} folder`,
    );
  }
}

function validateFileNames(config: ModelConfig): void {
  validateFileName(config, "default_model_filename", config.default_model_filename, "version");
  for (const [capability, name] of Object.entries(config.cc_model_filenames)) {
    validateFileName(config.cc_model_filenames, capability, name, "version");
  }
  for (const output of config.output)
    validateFileName(output, "label_filename", output.label_filename, "model's");
  for (const input of config.model_warmup.flatMap(({ inputs }) => Object.values(inputs))) {
    validateFileName(input, "input_data_file", input.input_data_file ?? "", "warmup");
  }
}

function validateMetricTags(tags: ModelConfig["metric_tags"]): void {
  const name = Object.keys(tags).find((name) => !METRIC_TAG.test(name));
  if (name === undefined) return;
  const rule = "use letters, digits and '_', and do not start with '_'";
  throw configError(tags, name, `metric tag ${quote(name)} cannot be a Prometheus label; ${rule}`);
}

function validateMetricControl(control: MetricControl): void {
  if (!control.metric_identifier?.family) {
    throw configError(
      control,
      "metric_identifier",
      'metric_control needs metric_identifier { family: "..." }',
    );
  }
  const options = control.histogram_options;
  if (options === undefined || options.buckets.length === 0) {
    throw configError(
      control,
      "histogram_options",
      "metric_control needs histogram_options { buckets: [ ... ] }",
    );
  }
  if (
    !options.buckets.every((bound, i, all) => Number.isFinite(bound) && bound > (all[i - 1] ?? -Infinity))
  ) {
    throw configError(options, "buckets", "histogram buckets must be finite, and each larger than the last");
  }
}

/** The rules that a normalized, completed config must meet whatever its backend. */
export function validateConfig(config: ModelConfig): void {
  if (config.max_batch_size < 0) {
    const message = `max_batch_size is ${config.max_batch_size}; write 0 for no batching, or the largest batch`;
    throw configError(config, "max_batch_size", message);
  }
  validateTensors(config);
  validateVersionPolicy(config.version_policy ?? {});
  if (config.dynamic_batching !== undefined) {
    validatePreferredSizes(config.dynamic_batching, config.max_batch_size);
    validatePriorities(config.dynamic_batching);
    validateOrdering(config.dynamic_batching);
  }
  validateSchedulingOptions(config);
  validateInstanceGroups(config);
  validateFileNames(config);
  validateMetricTags(config.metric_tags);
  for (const control of config.model_metrics?.metric_control ?? []) validateMetricControl(control);
}
