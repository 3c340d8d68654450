// Metrics that models define. Instances that use the same name and labels share one series.
import { invalidArgument, quote } from "../core/error.js";
import type { CustomMetric, CustomMetricFamily, MetricKind } from "../core/host.js";
import { Histogram } from "./histogram.js";
import type { Labels, PrometheusText } from "./prometheus.js";

const MAX_SERIES = 100_000;
const MAX_FAMILIES = 10_000;
const MAX_BUCKETS = 1000;
const SERVERS_OWN = /^(neso_|nv_inference_|nv_cpu_|nv_model_load_)/;

interface Series {
  readonly labels: Labels;
  readonly histogram: Histogram | undefined;
  value: number;
  handles: number;
}

interface Family {
  readonly name: string;
  readonly help: string;
  readonly kind: MetricKind;
  readonly series: Map<string, Series>;
  /** On the family itself, and on its series. */
  handles: number;
}

function checkSeries({ name, kind }: Family, labels: Labels, buckets: readonly number[] | undefined): void {
  for (const [label, value] of Object.entries(labels)) {
    const reserved = label.startsWith("__") || (label === "le" && kind === "histogram");
    if (reserved || !/^[a-z_]\w*$/i.test(label) || typeof value !== "string") {
      throw invalidArgument(`${quote(label)} cannot be a label of the metric '${name}'`);
    }
  }
  if ((kind === "histogram") !== (buckets !== undefined)) {
    throw invalidArgument(
      `the metric '${name}' is a ${kind}, and only a histogram has buckets, which it needs`,
    );
  }
  const rising = buckets?.every((bound, i) => Number.isFinite(bound) && (i === 0 || bound > buckets[i - 1]!));
  if (buckets && (!rising || buckets.length > MAX_BUCKETS)) {
    throw invalidArgument(
      `the buckets of '${name}' must be at most ${MAX_BUCKETS} finite numbers, in rising order`,
    );
  }
}

export class CustomMetrics {
  readonly #families = new Map<string, Family>();
  #seriesCount = 0;

  createFamily(name: string, help: string, kind: MetricKind): CustomMetricFamily {
    if (!/^[a-z_:][\w:]*$/i.test(name)) throw invalidArgument(`${quote(name)} is not a valid metric name`);
    if (SERVERS_OWN.test(name)) throw invalidArgument(`the metric name '${name}' is reserved for the server`);
    const family = this.#families.get(name) ?? { name, help, kind, series: new Map(), handles: 0 };
    if (family.kind !== kind)
      throw invalidArgument(`the metric '${name}' already exists as a ${family.kind}`);
    if (family.handles++ === 0) {
      if (this.#families.size >= MAX_FAMILIES)
        throw invalidArgument(`there may be ${MAX_FAMILIES} custom families`);
      this.#families.set(name, family);
    }
    return {
      createMetric: (labels, buckets) => this.#createMetric(family, labels, buckets),
      drop: () => this.#drop(family),
    };
  }

  #drop(family: Family): void {
    if (--family.handles === 0) this.#families.delete(family.name);
  }

  #createMetric(family: Family, labels: Labels, buckets: readonly number[] | undefined): CustomMetric {
    checkSeries(family, labels, buckets);
    const key = JSON.stringify(Object.entries(labels).sort());
    const series = family.series.get(key) ?? {
      labels,
      histogram: buckets && new Histogram(buckets),
      value: 0,
      handles: 0,
    };
    if (series.handles++ === 0) {
      if (this.#seriesCount >= MAX_SERIES) throw invalidArgument(`there may be ${MAX_SERIES} custom series`);
      this.#seriesCount++;
      family.series.set(key, series);
    }
    family.handles++;
    return {
      get value() {
        return series.value;
      },
      increment(by) {
        series.value += by;
      },
      set(value) {
        series.value = value;
      },
      observe: (value) => series.histogram?.observe(value),
      drop: () => {
        if (--series.handles === 0 && family.series.delete(key)) this.#seriesCount--;
        this.#drop(family);
      },
    };
  }

  write(text: PrometheusText): void {
    for (const { name, help, kind, series } of this.#families.values()) {
      if (series.size > 0) text.family(name, kind, help);
      for (const { labels, histogram, value } of series.values()) {
        if (histogram) text.histogram(name, labels, histogram);
        else text.sample(name, labels, value);
      }
    }
  }
}
