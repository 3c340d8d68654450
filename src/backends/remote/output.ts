import type { Log } from "../../core/log.js";
import type { Command } from "../../workers/launcher.js";

/** What a model prints goes to the log, a line at a time, under its instance's name. */
export function logOutput(log: Log, instanceName: string): Command["onOutput"] {
  return (stream, line) => log[stream === "stdout" ? "info" : "warn"](`[${instanceName}] ${line}`);
}
