import { createClient } from "../../src/client/index.js";
import { serve, serveTree, writeTree } from "../repository/support.js";

export const PORTS = `inputs: { x: { datatype: "INT32", dims: [1] } }, outputs: { y: { datatype: "INT32", dims: [1] } }`;

/** A model from one INT32 `x` to one INT32 `y`, unless `members` says otherwise. `members` starts on line 2. */
export function model(members, preamble = "") {
  return `import { defineModel, NesoError } from "neso/model"; ${preamble} export default defineModel({ ${PORTS},
${members} });`;
}

export const DOUBLE = "execute: ({ inputs }) => ({ y: inputs.x.data[0] * 2 })";

/** For a preamble: `await aborted(signal)`. */
export const ABORTED = `const aborted = (signal) =>
  signal.aborted || new Promise((resolve) => signal.addEventListener("abort", resolve));`;

export const x = (value) => ({ x: { datatype: "INT32", data: [value] } });
export const row = (value) => ({ x: { datatype: "INT32", data: [value], shape: [1, 1] } });

/** The server, with `y(...)` to run a model for its one number, and `heard(...)` to wait for a log line. */
export async function start(tree, options = {}) {
  const root = writeTree(tree);
  const server = await serve({ modelRepository: root, ...options });
  const lines = () => Object.values(server.logged).flat().join("\n");
  return {
    ...server,
    root,
    lines,
    y: async (...args) => (await server.infer(...args)).outputs.y.data[0],
    heard: (text) => until(() => lines().includes(text)),
    client: async () => createClient(`http://${(await server.listen()).http}`),
  };
}

/** The test's own time limit ends the wait. */
export async function until(holds) {
  while (!(await holds())) await new Promise((resolve) => setTimeout(resolve, 5));
}

/** Why each model of the tree failed to load, by name, without the status in front or the repository's path. */
export async function loadErrors(tree, options = {}) {
  const server = await serveTree(tree, { exitOnError: false, ...options });
  const index = await server.repositoryIndex();
  return Object.fromEntries(
    index.map(({ name, reason }) => [
      name,
      reason?.replace(/^[\w ]+: /, "").replaceAll(/\/\S*neso-test-\w+\//g, ""),
    ]),
  );
}

export const failure = (promise) =>
  promise.then(
    () => undefined,
    ({ code, message }) => ({ code, message }),
  );
