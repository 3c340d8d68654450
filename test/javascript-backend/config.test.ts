import { expect, test } from "vitest";
import { DOUBLE, loadErrors, model, start, x } from "./support.js";

const SETTINGS = `${DOUBLE},
  inputs: { x: { datatype: "INT32", dims: [-1] }, note: { datatype: "BYTES", dims: [1], optional: true } },
  maxBatchSize: 8, instances: 2, maxConcurrentExecutions: 3, executionTimeoutMs: 60000,
  dynamicBatching: { maxQueueDelayMicroseconds: 50, preferredBatchSizes: [2] }`;

test("the code declares the whole config, even with auto-completion off", async () => {
  const server = await start({ "m/1/model.js": model(SETTINGS) }, { autoCompleteConfig: false });
  expect(server.modelConfig("m")).toMatchObject({
    backend: "javascript",
    max_batch_size: 8,
    input: [
      { name: "x", data_type: "TYPE_INT32", dims: [-1], optional: false },
      { name: "note", data_type: "TYPE_STRING", dims: [1], optional: true },
    ],
    output: [{ name: "y", data_type: "TYPE_INT32", dims: [1] }],
    instance_group: [{ count: 2 }],
    dynamic_batching: { max_queue_delay_microseconds: 50, preferred_batch_size: [2] },
    parameters: {
      max_concurrent_executions: { string_value: "3" },
      execution_timeout_ms: { string_value: "60000" },
    },
  });
});

test("config.pbtxt wins, even where it writes a default", async () => {
  const server = await start({
    "m/1/model.js": model(SETTINGS),
    "m/config.pbtxt": `max_batch_size: 0 instance_group { name: "m" count: 1 } dynamic_batching {}
      input { name: "x" data_type: TYPE_INT32 dims: 1 }
      parameters { key: "max_concurrent_executions" value { string_value: "5" } }`,
  });
  expect(server.modelConfig("m")).toMatchObject({
    max_batch_size: 0,
    input: [{ name: "x", dims: [1] }, { name: "note" }],
    instance_group: [{ count: 1 }],
    dynamic_batching: { max_queue_delay_microseconds: 0 },
    parameters: { max_concurrent_executions: { string_value: "5" } },
  });
  expect(await server.y("m", x(4))).toBe(8);
});

test("maxBatchSize brings dynamic batching unless told not to, and a stream makes a model decoupled", async () => {
  const server = await start({
    "on/1/model.js": model(`${DOUBLE}, maxBatchSize: 4`),
    "off/1/model.js": model(`${DOUBLE}, maxBatchSize: 4, dynamicBatching: false`),
    "stream/1/model.js": model("async *stream() {}"),
  });
  expect(server.modelConfig("on").dynamic_batching).toBeDefined();
  expect(server.modelConfig("off").dynamic_batching).toBeUndefined();
  expect(server.modelConfig("stream").model_transaction_policy).toEqual({ decoupled: true });
});

test("a model may leave its tensors to config.pbtxt, and sees them reshaped", async () => {
  const server = await start({
    "m/1/model.js": "export default { execute: ({ inputs }) => ({ y: inputs.x.shape }) };",
    "m/config.pbtxt": `input { name: "x" data_type: TYPE_INT32 dims: 6 reshape { shape: [2, 3] } }
      output { name: "y" data_type: TYPE_INT32 dims: [1, 2] reshape { shape: 2 } }`,
  });
  const { outputs } = await server.infer("m", { x: { data: new Int32Array(6) } });
  expect(outputs.y).toEqual({ datatype: "INT32", shape: [1, 2], data: Int32Array.of(2, 3) });
});

test("a config that contradicts the code is a load error", async () => {
  const configs = {
    type: 'output { name: "y" data_type: TYPE_FP32 dims: 1 }',
    dims: 'input { name: "x" data_type: TYPE_INT32 dims: -1 }',
    optional: 'input { name: "x" data_type: TYPE_INT32 dims: 1 optional: true }',
    extra: 'input { name: "z" data_type: TYPE_INT32 dims: 1 }',
    coupled: "model_transaction_policy { decoupled: false }",
  };
  const files = Object.entries(configs).flatMap(([name, config]) => [
    [`${name}/config.pbtxt`, config],
    [`${name}/1/model.js`, model("async *stream() {}")],
  ]);
  const errors = await loadErrors({
    ...Object.fromEntries(files),
    "bare/1/model.js": `export default { ${DOUBLE} };`,
  });
  expect(errors).toEqual({
    type: "output 'y' is FP32 [1] in the config, but INT32 [1] in the model's code",
    dims: "input 'x' is INT32 [-1] in the config, but INT32 [1] in the model's code",
    optional: "input 'x' is optional INT32 [1] in the config, but INT32 [1] in the model's code",
    extra: "the config has an input 'z', which the model's code does not declare",
    coupled: expect.stringContaining("its config says 'decoupled: false'"),
    bare: expect.stringContaining("declare them in defineModel or in config.pbtxt"),
  });
});
