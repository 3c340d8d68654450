import { join } from "node:path";
import { parseLabels } from "../config/labels.js";
import { configError } from "../config/location.js";
import type { ModelConfig } from "../config/types.js";
import type { Log } from "../core/log.js";
import { readSmallFile } from "./folder.js";

const MAX_LABEL_FILE_BYTES = 64 << 20;

/** Each labelled output's class names. The config must have been validated. */
export async function readLabels(
  config: ModelConfig,
  directory: string,
  log: Log,
): Promise<Map<string, string[]>> {
  const labels = new Map<string, string[]>();
  for (const output of config.output) {
    if (output.label_filename === "") continue;
    const path = join(directory, output.label_filename);
    const bytes = await readSmallFile(path, MAX_LABEL_FILE_BYTES);
    if (!bytes) throw configError(output, "label_filename", `the label file ${path} does not exist`);
    const names = parseLabels(bytes);
    if (!names.some(Boolean)) log.warn(`model '${config.name}': the label file ${path} is empty`);
    labels.set(output.name, names);
  }
  return labels;
}
