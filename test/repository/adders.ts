// Models that run in the test's own process, so that a test can see and hold each step of their lives.
import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { config } from "../workers/models.js";
import { serve, writeTree } from "./support.js";

/** Adds the number in its file `amount` to `x`. In a sequence it adds `x` to a total that it keeps instead. */
const SOURCE = `import { readFileSync } from "node:fs";
export default {
  inline: true,
  async setup({ config, parameters, version, versionDirectory }) {
    const step = (hook) => globalThis.adderStep(config.name + "." + hook, version);
    const amount = Number(readFileSync(versionDirectory + "/amount", "utf8"));
    await step("setup");
    if (Number.isNaN(amount)) throw new Error("the amount is no number");
    return { amount, step, calls: parameters.calls, totals: new Map() };
  },
  teardown: ({ step }) => step("teardown"),
  async execute({ inputs, state, sequence, infer }) {
    await state.step("execute");
    if (state.calls) return (await infer(state.calls, { x: inputs.x })).outputs;
    const total = inputs.x.data[0] + (sequence.id && !sequence.start ? state.totals.get(sequence.id) : state.amount);
    state.totals.set(sequence.id, total);
    return { y: [total] };
  },
};`;

export const adderVersion = (name, version, amount) => ({
  [`${name}/${version}/model.mjs`]: SOURCE,
  [`${name}/${version}/amount`]: String(amount),
});

export const adderConfig = (name, more = "") => ({
  [`${name}/config.pbtxt`]: config("javascript", `default_model_filename: "model.mjs" ${more}`),
});

export const adder = (name, amount, more = "") => ({
  ...adderConfig(name, more),
  ...adderVersion(name, 1, amount),
});

export const STATEFUL = `sequence_batching { max_sequence_idle_microseconds: 600000000 }
  instance_group { count: 2 }`;

/** Runs its parts one after another. */
export function chain(name, parts, more = "") {
  const tensor = (at) => (at === 0 ? "x" : at === parts.length ? "y" : `t${at}`);
  const steps = parts.map(
    (part, at) => `step { model_name: "${part}" model_version: -1
      input_map { key: "x" value: "${tensor(at)}" } output_map { key: "y" value: "${tensor(at + 1)}" } }`,
  );
  const text = config("", `platform: "ensemble" ensemble_scheduling { ${steps.join(" ")} } ${more}`);
  return { [`${name}/config.pbtxt`]: text, [`${name}/1/.keep`]: "" };
}

/** Each file appears whole. `null` removes a path. */
export function edit(root, tree) {
  for (const [name, text] of Object.entries(tree)) {
    const path = join(root, name);
    if (text === null) {
      rmSync(path, { recursive: true });
      continue;
    }
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(join(root, ".staging"), text);
    renameSync(join(root, ".staging"), path);
  }
}

export const START = { sequence_start: true };
export const END = { sequence_end: true };

/** `tree` may be a list, for several repositories. A step is a model's name and a hook, as in "m.setup". */
export async function serveAdders(tree, options = {}) {
  const steps = [];
  const holds = new Map();
  globalThis.adderStep = (step, version) => {
    steps.push({ step, version });
    return holds.get(step);
  };
  const roots = [tree].flat().map((files) => writeTree(files));
  const server = await serve({ modelRepository: roots, ...options });
  const y = async (model, x = 0, inferOptions = {}) =>
    (await server.infer(model, { x: { data: Int32Array.of(x) } }, inferOptions)).outputs.y.data[0];
  return {
    ...server,
    roots,
    y,
    edit: (changes) => edit(roots[0], changes),
    inSequence: (model, id, x, flags = {}, version = undefined) =>
      y(model, x, { version, parameters: { sequence_id: BigInt(id), ...flags } }),
    /** The version of each instance that has begun the step, in order. */
    began: (wanted) => steps.filter(({ step }) => step === wanted).map(({ version }) => version),
    /** Gives the function that lets the step go on. */
    hold(step) {
      let release = () => {};
      const held = new Promise((resolve) => {
        release = resolve;
      });
      holds.set(step, held);
      return release;
    },
    index: async () =>
      (await server.repositoryIndex()).map(({ name, version, state, reason }) =>
        [name, version, state, reason].filter(Boolean).join(" "),
      ),
    ready: async () =>
      (await server.repositoryIndex()).filter(({ state }) => state === "READY").map(({ name }) => name),
  };
}
