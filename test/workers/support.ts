import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { processTree } from "../../benchmarks/process-tree.js";
import { writeTree } from "../repository/support.js";
import { call, infer } from "../support/http.js";
import { startNeso } from "../support/server.js";
import { eventually } from "../support/shared-server.js";
import { PYTHON_RUNTIME } from "./models.js";

export const descendants = (pid) => processTree(pid).slice(1);

/** A process that has died counts as gone even if nobody has reaped it. */
export function isAlive(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export const allGone = (pids) => eventually(() => pids.filter(isAlive)).toEqual([]);

export const filesIn = (folder) => readdirSync(folder, { recursive: true }).sort();

export const input = (values) => ({ name: "x", datatype: "INT32", shape: [values.length], data: values });

/** Steers the puppets of models.ts. A step is a model's name and a hook, as in "m.initialize". */
export function puppeteer() {
  const folder = writeTree();
  const path = (name) => join(folder, name);
  /** The pid of each worker that has begun the step, in order. */
  const began = (step) =>
    existsSync(path(step)) ? readFileSync(path(step), "utf8").split("\n").slice(0, -1).map(Number) : [];
  const until = (name) => {
    writeFileSync(path(name), "");
    return () => rmSync(path(name));
  };
  return {
    env: { CONTROL: folder },
    began,
    /** Waits for the step to begin for the `count`th time, and gives the worker's pid. */
    async reached(step, count = 1) {
      await eventually(() => began(step).length).toBeGreaterThanOrEqual(count);
      return began(step)[count - 1];
    },
    /** Each gives the function that undoes it. */
    hold: (step) => until(`${step}.waits`),
    fail: (step) => until(`${step}.fails`),
  };
}

/** A server with a TMPDIR of its own, which is killed when the test ends. */
export async function startModels(tree, args = [], { env = {}, runtime = [PYTHON_RUNTIME] } = {}) {
  const [root, temporary, control] = [writeTree(tree), writeTree(), puppeteer()];
  const server = await startNeso([`--model-repository=${root}`, ...runtime, ...args], {
    env: { ...control.env, TMPDIR: temporary, ...env },
  });
  onTestFinished(async () => {
    const others = descendants(server.pid);
    await server.stop("SIGKILL");
    await allGone(others);
  });
  const ask = async (model, id = "", values = [0]) => {
    const { status, json } = await infer(server, model, [input(values)], { id });
    return status === 200 ? { status, ...json.outputs[0] } : { status, error: json.error };
  };
  return Object.assign(server, control, {
    root,
    temporary,
    ask,
    async y(...request) {
      const { data, error } = await ask(...request);
      if (error !== undefined) throw new Error(error);
      return data[0];
    },
    isReady: async (model) =>
      (await call(server.http, model ? `/v2/models/${model}/ready` : "/v2/health/ready")).status === 200,
    post: (path, body = {}) => call(server.http, `/v2/repository/${path}`, { body: JSON.stringify(body) }),
  });
}
