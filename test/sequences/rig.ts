// The engine's own requests on a sequence batcher whose time and instances move only when a test says so.
import { ByteBudget } from "../../src/core/byte-budget.js";
import { NesoError } from "../../src/core/error.js";
import { createTensor } from "../../src/core/tensor.js";
import { toInferRequest, toTensorValue } from "../../src/core/values.js";
import { ServedModel } from "../../src/engine/served-model.js";
import { createSequenceBatcher } from "../../src/scheduling/sequence/index.js";
import { ModelStats } from "../../src/telemetry/model-stats.js";
import { normalized } from "../config/support.js";
import { recordingLog } from "../repository/support.js";
import { FakeClock } from "../scheduling/rig.js";

export const flag = (kind, pair = "int32_false_true: [0, 1]") =>
  `control_input { name: "${kind}" control { kind: CONTROL_SEQUENCE_${kind} ${pair} } }`;
export const corrid = (type) => flag("CORRID", `data_type: TYPE_${type}`);
export const FLAGS = ["START", "END", "READY"].map((kind) => flag(kind)).join(" ");
export const state = (rest = "", dims = "[1]", type = "INT32") =>
  `state { input_name: "S_IN" output_name: "S_OUT" data_type: TYPE_${type} dims: ${dims} ${rest} }`;

export const START = { start: true };
export const END = { end: true };
export const BOTH = { start: true, end: true };

export function int32(name, values, shape = [1, values.length]) {
  return createTensor(name, "INT32", shape, new Uint8Array(Int32Array.from(values).buffer));
}

export function read(task, name) {
  const found = task.inputs.find((input) => input.name === name);
  return found && [...toTensorValue(found).data];
}

export const idOf = (task) => task.controls.get("sequence_id");

/** Adds `X` to the state, if there is one. */
export function accumulate(task) {
  const sum = read(task, "X")[0] + (read(task, "S_IN")?.[0] ?? 0);
  task.respond([int32("Y", [sum]), int32("S_OUT", [sum])], true);
}

export const refuse = (task) => task.fail(new NesoError("internal", "no"), true);

export async function createRig(batching = "", options = {}) {
  const { max = 2, instances = 1, concurrency = 1, maxQueueSize = 0, more = "", files = {} } = options;
  const config = normalized(`max_batch_size: ${max} ${more}
    input { name: "X" data_type: TYPE_INT32 dims: -1 } output { name: "Y" data_type: TYPE_INT32 dims: -1 }
    sequence_batching { ${batching} }`);
  const clock = new FakeClock();
  const log = recordingLog();
  const stats = new ModelStats(false, new Map());
  const readFile = async (path) => files[path];
  const scheduler = await createSequenceBatcher(config, {
    readFile,
    maxQueueSize,
    clock,
    observer: stats,
    log,
  });
  const queueBudget = new ByteBudget(2 ** 40);
  const parts = { config, version: 1, stats, scheduler, clock, queueBudget, labels: new Map() };
  const model = new ServedModel({ ...parts, instances: {}, parts: () => [] });

  const running = [];
  const runners = [];
  function addRunner() {
    const instance = runners.length;
    const runner = {
      concurrency,
      restarts: 0,
      execute(tasks, finished) {
        const batch = { instance, tasks, finished: () => finished({ input: 0, infer: 1, output: 0 }) };
        running.push(batch);
        options.started?.(batch);
      },
    };
    runners.push(runner);
    scheduler.add(runner);
  }
  while (runners.length < instances) addRunner();

  /** Gives the call, with what its sender has `heard`: each response's `Y`, or an error's code and message. */
  function send(id, x, { start = false, end = false, timeoutMs = 0, shape } = {}) {
    const data = [x].flat();
    const parameters = {
      sequence_id: id,
      sequence_start: start,
      sequence_end: end,
      timeout: timeoutMs * 1000,
    };
    const X = { datatype: "INT32", data, shape: shape ?? (max > 0 ? [1, data.length] : [data.length]) };
    const sent = { heard: [], ends: 0 };
    const hear = (what, final) => {
      if (what !== undefined) sent.heard.push(what);
      sent.ends += Number(final);
      return true;
    };
    const call = model.infer(toInferRequest("a", { X }, { parameters }), {
      streaming: true,
      send: (response, final) => hear(response && toTensorValue(response.outputs[0]).data[0], final),
      fail: ({ code, message }, final) => hear(`${code}: ${message}`, final),
    });
    return Object.assign(sent, { call, cancel: () => call.cancel() });
  }

  /** Lets the loop turn until nothing more starts, and gives the sequence ids of each running batch. */
  function turn() {
    for (let i = 0; i <= concurrency; i++) clock.endTurn();
    return running.map(({ tasks }) => tasks.map((task) => (idOf(task) === 0n ? "-" : idOf(task))).join(" "));
  }

  /** Ends a running batch as the real backends do, with the answers last. Gives what `turn` does. */
  function finish(answer = accumulate, index = 0) {
    const [{ tasks, finished }] = running.splice(index, 1);
    finished();
    for (const task of tasks) answer(task);
    return turn();
  }

  function drain(answer = accumulate) {
    for (turn(); running.length > 0; ) finish(answer);
  }

  function wait(ms) {
    turn();
    clock.advanceTo(clock.time + ms);
    return turn();
  }

  const tools = { send, turn, finish, drain, wait, addRunner };
  return { ...tools, model, scheduler, clock, running, runners, queueBudget, logged: log.lines };
}
