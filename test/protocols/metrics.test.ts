import { beforeAll, describe, expect, test } from "vitest";
import { call, infer } from "../support/http.js";
import { runPython } from "../support/python.js";
import { useServer } from "../support/shared-server.js";
import { int32Input } from "../support/tensors.js";

const STAGES = ["request", "queue", "compute_input", "compute_infer", "compute_output"];

/** Sends two good requests, of four rows in all, and a bad one. The result is filled in with the scrape. */
function useScrape(args) {
  const server = useServer(args);
  const scrape = { server };
  beforeAll(async () => {
    for (const shape of [[3, 1], [1, 3], [3]])
      await infer(server, "echo_INT32", [int32Input([1, 2, 3], shape)]);
    scrape.reply = await call(server.metrics, "/metrics");
    const families = await runPython("parse_metrics.py", scrape.reply.text);
    scrape.types = Object.fromEntries(families.map(({ name, type }) => [name, type]));
    // The parser adds _total to the samples of a counter.
    scrape.samples = (name, model = "echo_INT32") =>
      families
        .flatMap(({ samples }) => samples)
        .filter(
          (sample) => sample.name.replace(/_total$/, "") === name && (sample.labels.model ?? model) === model,
        )
        .map(({ labels, value }) => ({ labels, value: Number(value) }));
    scrape.value = (name, model) => scrape.samples(name, model)[0].value;
  });
  return scrape;
}

describe("by default", () => {
  const scrape = useScrape([]);

  test("the families have Triton's names and types", () => {
    expect(scrape.reply.headers["content-type"]).toBe("text/plain; charset=utf-8");
    expect(scrape.types).toMatchObject({
      nv_inference_request_success: "counter",
      nv_inference_request_failure: "counter",
      nv_inference_count: "counter",
      nv_inference_exec_count: "counter",
      ...Object.fromEntries(STAGES.map((stage) => [`nv_inference_${stage}_duration_us`, "counter"])),
      nv_inference_pending_request_count: "gauge",
      nv_model_load_duration_secs: "gauge",
      nv_inference_first_response_histogram_ms: "histogram",
      nv_cpu_utilization: "gauge",
      nv_cpu_memory_total_bytes: "gauge",
      nv_cpu_memory_used_bytes: "gauge",
    });
    expect(Object.values(scrape.types)).not.toContain("unknown");
    expect(Object.values(scrape.types)).not.toContain("summary");
  });

  test("series are spelt as scripts for Triton expect, and start at 0", () => {
    const lines = scrape.reply.text.split("\n");
    expect(lines).toContain('nv_inference_request_success{model="echo_INT32",version="1"} 2');
    expect(lines).toContain('nv_inference_count{model="echo_INT32",version="1"} 4');
    expect(lines).toContain('nv_inference_exec_count{model="versioned",version="2"} 0');
  });

  test("a request that fails validation is not counted, and all four reasons are there", () => {
    const failures = scrape
      .samples("nv_inference_request_failure")
      .map(({ labels, value }) => [labels.reason, value]);
    expect(Object.fromEntries(failures)).toEqual({ REJECTED: 0, CANCELED: 0, BACKEND: 0, OTHER: 0 });
  });

  test("a request's duration covers its time in the model", () => {
    const inModel = scrape.value("nv_inference_compute_infer_duration_us");
    expect(inModel).toBeGreaterThan(0);
    expect(scrape.value("nv_inference_request_duration_us")).toBeGreaterThanOrEqual(inModel);
  });

  test.each([
    "nv_inference_first_response_histogram_ms",
    "neso_request_duration_seconds",
    "neso_queue_duration_seconds",
    "neso_batch_size",
  ])("%s is a cumulative histogram", (name) => {
    const buckets = scrape.samples(`${name}_bucket`);
    const counts = buckets.map(({ value }) => value);
    expect(counts).toEqual(counts.toSorted());
    expect(buckets.at(-1)).toMatchObject({ labels: { le: "+Inf" }, value: 2 });
    expect(scrape.value(`${name}_count`)).toBe(2);
  });

  test("batch sizes fall in their buckets", () => {
    const buckets = scrape.samples("neso_batch_size_bucket").map(({ labels, value }) => [labels.le, value]);
    expect(Object.fromEntries(buckets)).toMatchObject({ 1: 1, 2: 1, 4: 2 });
    expect(scrape.value("neso_batch_size_sum")).toBe(4);
  });

  test("odd names and metric_tags are escaped", () => {
    const model = 'odd"name{a=1}';
    expect(scrape.samples("nv_inference_count", model)).toEqual([
      { labels: { model, version: "1", _team: 'a "b" \\ c\nd é' }, value: 0 },
    ]);
    expect(scrape.value("nv_inference_count", "café au lait")).toBe(0);
  });

  test("the metrics port serves nothing else", async () => {
    expect((await call(scrape.server.metrics, "/v2")).status).toBe(404);
  });
});

describe("with --metrics-config", () => {
  const settings = [
    "summary_latencies=true",
    "summary_quantiles=0.5:0.05,0.75:0.01",
    "counter_latencies=false",
    "histogram_latencies=false",
  ];
  const scrape = useScrape([
    ...settings.map((setting) => `--metrics-config=${setting}`),
    "--allow-cpu-metrics=false",
  ]);

  test.each(STAGES)("%s has a summary with the chosen quantiles", (stage) => {
    const name = `nv_inference_${stage}_summary_us`;
    expect(scrape.types[name]).toBe("summary");
    const [median, upper] = scrape.samples(name);
    expect([median.labels.quantile, upper.labels.quantile]).toEqual(["0.5", "0.75"]);
    expect(upper.value).toBeGreaterThanOrEqual(median.value);
    expect(scrape.value(`${name}_count`)).toBe(2);
    expect(scrape.value(name, "gate")).toBeNaN();
  });

  test("what was switched off is gone", () => {
    expect(
      Object.keys(scrape.types).filter((name) =>
        /_duration_us|_histogram_|_duration_seconds|nv_cpu/.test(name),
      ),
    ).toEqual([]);
  });
});
