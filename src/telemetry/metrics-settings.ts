/** Which metrics are kept. These are Triton's `--metrics-config` keys, and its CPU flags. */
export interface MetricsSettings {
  readonly counterLatencies: boolean;
  readonly histogramLatencies: boolean;
  readonly summaryLatencies: boolean;
  readonly summaryQuantiles: readonly number[];
  readonly cpu: boolean;
  /** The shortest span over which CPU use is averaged. */
  readonly intervalMs: number;
}
