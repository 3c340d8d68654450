import { cpus, freemem, totalmem } from "node:os";
import type { PrometheusText } from "./prometheus.js";

function sampleCpu(now: number): { at: number; busy: number; idle: number } {
  const sample = { at: now, busy: 0, idle: 0 };
  for (const { times } of cpus()) {
    sample.busy += times.user + times.nice + times.sys + times.irq;
    sample.idle += times.idle;
  }
  return sample;
}

/** The whole machine's CPU and memory. Sampled when scraped, so that an idle server does nothing. */
export class MachineMetrics {
  readonly #intervalMs: number;
  #previous: ReturnType<typeof sampleCpu>;
  #utilization = 0;

  constructor(intervalMs: number, now: number) {
    this.#intervalMs = intervalMs;
    this.#previous = sampleCpu(now);
  }

  write(text: PrometheusText, now: number): void {
    if (now - this.#previous.at >= this.#intervalMs) {
      const sample = sampleCpu(now);
      const busy = sample.busy - this.#previous.busy;
      this.#utilization = busy > 0 ? busy / (busy + sample.idle - this.#previous.idle) : 0;
      this.#previous = sample;
    }
    const gauges = [
      ["nv_cpu_utilization", "Share of the machine's CPU time in use, from 0 to 1", this.#utilization],
      ["nv_cpu_memory_total_bytes", "The machine's memory", totalmem()],
      ["nv_cpu_memory_used_bytes", "The machine's memory in use", totalmem() - freemem()],
    ] as const;
    for (const [name, help, value] of gauges) {
      text.family(name, "gauge", help);
      text.sample(name, {}, value);
    }
  }
}
