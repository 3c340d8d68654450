// Loading and unloading on request.
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { connectGrpc } from "../support/grpc.js";
import { pending } from "../support/http.js";
import { eventually, expectCleanExit } from "../support/shared-server.js";
import { times } from "../support/tensors.js";
import { config, modelFiles, PYTHON_PREAMBLE, parameter, puppet } from "../workers/models.js";
import { allGone, filesIn, startModels } from "../workers/support.js";
import { serve, writeTree } from "./support.js";

const EXPLICIT = "--model-control-mode=explicit";

/** Answers with `value`, plus its config's parameter `add`. */
const constant = (value) => `${PYTHON_PREAMBLE}
class TritonPythonModel:
    def initialize(self, args):
        parameters = json.loads(args["model_config"])["parameters"]
        self.value = ${value} + int(parameters.get("add", {}).get("string_value", 0))

    def execute(self, requests):
        return [answer([self.value])]
`;

const configAdding = (amount) =>
  JSON.stringify({
    backend: "python",
    input: [{ name: "x", data_type: "TYPE_INT32", dims: [-1] }],
    output: [{ name: "y", data_type: "TYPE_INT32", dims: [-1] }],
    parameters: { add: { string_value: `${amount}` } },
  });

function write(root, path, text) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), text);
}

const HTTP_STATUSES = { 200: "OK", 400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 503: "UNAVAILABLE" };
const OK = { status: "OK", error: "" };
const refusal = (status, text) => ({ status, error: expect.stringContaining(text) });

const mapFiles = (files, convert) =>
  Object.fromEntries(
    Object.entries(files).map(([path, text]) => [`file:${path}`, convert(Buffer.from(text))]),
  );
const row = ({ name, version, state, reason }) => [name, version, state, reason].filter(Boolean).join(" ");

const PROTOCOLS = {
  HTTP(server) {
    const outcome = (reply) => ({
      status: HTTP_STATUSES[reply.status],
      error: reply.text && reply.json.error,
    });
    return {
      async load(name, config, files = {}) {
        const parameters = { config, ...mapFiles(files, (bytes) => bytes.toString("base64")) };
        return outcome(await server.post(`models/${encodeURIComponent(name)}/load`, { parameters }));
      },
      unload: async (name) => outcome(await server.post(`models/${name}/unload`)),
      index: async (ready) => (await server.post("index", { ready })).json.map(row),
    };
  },
  gRPC(server) {
    const grpc = connectGrpc(server.grpc);
    onTestFinished(grpc.close);
    const outcome = ({ status, error }) => ({ status, error });
    return {
      async load(model_name, config, files = {}) {
        const parameters = mapFiles(files, (bytes) => ({ bytes_param: bytes }));
        if (config) parameters.config = { string_param: config };
        return outcome(await grpc.call("RepositoryModelLoad", { model_name, parameters }));
      },
      unload: async (model_name) => outcome(await grpc.call("RepositoryModelUnload", { model_name })),
      index: async (ready) => (await grpc.call("RepositoryIndex", { ready })).reply.models.map(row),
    };
  },
};

async function start(tree, args = [EXPLICIT], protocol = "HTTP") {
  const server = await startModels(tree, args);
  return Object.assign(server, PROTOCOLS[protocol](server));
}

describe.each(Object.keys(PROTOCOLS))("over %s", (protocol) => {
  test("a model goes through every state, and an unload answers what it had accepted", async () => {
    const tree = { ...puppet("first", "python"), ...puppet("m", "python") };
    const server = await start(tree, [EXPLICIT, "--load-model=first"], protocol);
    const state = async () => (await server.index())[1];
    expect(await server.index()).toEqual(["first 1 READY", "m"]);
    expect(await server.ask("m")).toMatchObject({
      status: 404,
      error: expect.stringContaining("'m' is not found"),
    });

    const finishLoading = server.hold("m.initialize");
    const loading = server.load("m");
    const pid = await server.reached("m.initialize");
    expect([await state(), await server.isReady()]).toEqual(["m 1 LOADING", false]);
    expect(await server.index(true)).toEqual(["first 1 READY"]);
    finishLoading();
    expect(await loading).toEqual(OK);
    expect([await state(), await server.isReady()]).toEqual(["m 1 READY", true]);

    const finishExecuting = server.hold("m.execute");
    const accepted = [server.y("m"), server.y("m")];
    await server.reached("m.execute");
    await eventually(() => pending(server, "m")).toBe(1);
    expect(await server.unload("m")).toEqual(OK);
    expect(await state()).toBe("m 1 UNLOADING");
    expect(await server.ask("m")).toEqual({
      status: 404,
      error: expect.stringContaining("no available versions"),
    });
    expect(server.began("m.finalize")).toEqual([]);
    finishExecuting();
    expect(await Promise.all(accepted)).toEqual([pid, pid]);
    await eventually(state).toBe("m 1 UNAVAILABLE unloaded");
    expect([server.began("m.finalize"), await server.isReady()]).toEqual([[pid], true]);
    await allGone([pid]);
    expect(await server.unload("unknown")).toEqual(OK);
  });

  test("files that come with a load are served from a temporary folder, and cannot leave it", async () => {
    const server = await start(modelFiles("m", "python", constant(1)), [EXPLICIT], protocol);
    const before = filesIn(server.root);
    const files = {
      "1/model.py": `import lib.value\n${constant("lib.value.VALUE")}`,
      "1/lib/value.py": "VALUE = 5",
    };
    expect(await server.load("m", configAdding(10), files)).toEqual(OK);
    expect(await server.y("m")).toBe(15);
    expect(readdirSync(server.temporary)).toHaveLength(1);
    expect(await server.load("m")).toEqual(OK);
    expect(await server.y("m")).toBe(1);
    await eventually(() => filesIn(server.temporary)).toEqual([]);

    for (const path of [
      "../../out",
      "1/../../../out",
      join(server.temporary, "out"),
      "1\\..\\out",
      "1/",
      "",
    ]) {
      expect(await server.load("m", configAdding(0), { ...files, [path]: "x" })).toEqual(
        refusal("INVALID_ARGUMENT", "stays inside the model's folder"),
      );
    }
    for (const [name, config, sent, text] of [
      ["../m", configAdding(0), files, "model name must not contain path traversal characters"],
      [" ", configAdding(0), files, "Model name cannot be empty"],
      ["m", undefined, files, "files need a 'config' parameter"],
      ["m", configAdding(0), { ...files, "1/model.py/inner": "x" }, "cannot store the file"],
      ["m", configAdding(0), { "model.py": "x" }, "at least one version must be available"],
      ["m", configAdding(0), { "1/model.py": "raise ValueError('broken')" }, "load failed for model 'm'"],
    ]) {
      expect(await server.load(name, config, sent)).toEqual(refusal("INVALID_ARGUMENT", text));
    }
    expect(await server.load("absent")).toEqual(
      refusal("NOT_FOUND", "failed to load 'absent', failed to poll from model repository"),
    );
    expect([filesIn(server.temporary), filesIn(server.root)]).toEqual([[], before]);
    expect([await server.y("m"), await server.isReady()]).toEqual([1, true]);
  });

  test("loads and unloads are refused outside explicit mode", async () => {
    const server = await start({}, [], protocol);
    const refused = refusal(
      "UNAVAILABLE",
      "explicit model load / unload is not allowed if polling is enabled",
    );
    expect([await server.load("m"), await server.unload("m")]).toEqual([refused, refused]);
  });
});

test("reloading under load fails no request, and never goes back to an older copy", async () => {
  const server = await start(modelFiles("m", "python", constant(0)), [EXPLICIT, "--load-model=m"]);
  const LAST = 3;
  const clients = times(4, async () => {
    const seen = [];
    while (seen.at(-1) !== LAST) seen.push(await server.y("m"));
    return seen;
  });
  for (let value = 1; value <= LAST; value++) {
    write(server.root, `m/${value === LAST ? 2 : 1}/model.py`, constant(value));
    expect(await server.load("m")).toEqual(OK);
    expect(await server.y("m")).toBe(value);
  }
  for (const seen of await Promise.all(clients)) expect(seen).toEqual(seen.toSorted());
  await eventually(server.index).toEqual(["m 1 UNAVAILABLE unloaded", "m 2 READY"]);
  await expectCleanExit(server);
});

test("loads of one name at once start it once, and only a real change starts it again", async () => {
  const server = await start(puppet("m", "python"));
  expect(await Promise.all(times(5, () => server.load("m")))).toEqual(times(5, () => OK));
  write(server.root, "m/1/__pycache__/model.cpython-311.pyc", "cached");
  expect(await server.load("m")).toEqual(OK);
  expect(server.began("m.initialize")).toHaveLength(1);

  write(server.root, "m/1/data/weights", "new");
  expect(await server.load("m")).toEqual(OK);
  const [old, fresh] = server.began("m.initialize");
  expect(await server.y("m")).toBe(fresh);
  await allGone([old]);
});

test("a config that was sent stays until the files change or the model is unloaded", async () => {
  const server = await start(modelFiles("m", "python", constant(1)));
  const afterLoad = async (config) => {
    expect(await server.load("m", config)).toEqual(OK);
    return server.y("m");
  };
  expect([await afterLoad(configAdding(10)), await afterLoad()]).toEqual([11, 11]);
  write(server.root, "m/1/model.py", constant(200));
  expect([await afterLoad(), await afterLoad(configAdding(20))]).toEqual([200, 220]);
  await server.unload("m");
  expect(await afterLoad()).toBe(200);
});

test("a broken reload leaves the old copy serving, and taking the fault away restores readiness", async () => {
  const server = await start(modelFiles("m", "python", constant(1)), [EXPLICIT, "--load-model=m"]);
  expect(await server.load("m", "{")).toEqual(
    refusal("INVALID_ARGUMENT", "failed to poll from model repository"),
  );

  write(server.root, "m/2/model.py", "raise ValueError('broken')");
  expect(await server.load("m")).toEqual(
    refusal("INVALID_ARGUMENT", "load failed for model 'm': version 2 is at UNAVAILABLE state: Internal: "),
  );
  expect(await server.index()).toEqual([
    "m 1 READY",
    expect.stringMatching(/^m 2 UNAVAILABLE Internal: .*broken/s),
  ]);
  expect([await server.y("m"), await server.isReady()]).toEqual([1, false]);
  rmSync(join(server.root, "m/2"), { recursive: true });
  expect([await server.load("m"), await server.isReady()]).toEqual([OK, true]);

  write(server.root, "m/1/model.py", "raise ValueError('broken')");
  expect(await server.load("m")).toEqual(refusal("INVALID_ARGUMENT", "version 1 is at UNAVAILABLE state"));
  expect([await server.y("m"), await server.isReady()]).toEqual([1, true]);
});

const loader = (name, other) =>
  modelFiles(
    name,
    "python",
    `${PYTHON_PREAMBLE}
class TritonPythonModel:
    def initialize(self, args):
        pb.load_model("${other}")

    def execute(self, requests):
        return [call("${other}", x_of(requests[0]))]
`,
  );

test.for(["a", "*"])(
  "models load others from initialize, with one load at a time and --load-model=%s",
  async (names) => {
    const tree = { ...loader("a", "b"), ...loader("b", "c"), ...modelFiles("c", "python", constant(7)) };
    const server = await start(tree, [EXPLICIT, `--load-model=${names}`, "--model-load-thread-count=1"]);
    expect(await server.y("a")).toBe(7);
  },
);

test("models that load each other, or themselves, from initialize fail and do not hang", async () => {
  const server = await start({ ...loader("a", "b"), ...loader("b", "a"), ...loader("self", "self") });
  for (const outcome of await Promise.all(["a", "b", "self"].map((name) => server.load(name)))) {
    expect(outcome).toEqual(refusal("INVALID_ARGUMENT", "which is waiting for it to load"));
  }
  await expectCleanExit(server);
});

test("the embedding API loads, overrides and unloads", async () => {
  const source = `import { defineModel } from "neso/model";
    export default defineModel({ setup: ({ parameters }) => Number(parameters.add), execute: ({ state }) => ({ y: state }) });`;
  const modelRepository = writeTree({
    "m/config.pbtxt": config("javascript", parameter("add", 1)),
    "m/1/model.ts": source,
  });
  const server = await serve({ modelRepository, modelControlMode: "explicit", loadModels: ["m"] });
  const y = async () => (await server.infer("m", { x: { data: Int32Array.of(0) } })).outputs.y.data[0];
  expect(await y()).toBe(1);
  await server.loadModel("m", { config: configAdding(2).replace("python", "javascript") });
  const accepted = y();
  await server.unloadModel("m");
  await expect(y()).rejects.toMatchObject({ code: "not_found" });
  expect(await accepted).toBe(2);

  await server.close();
  await expect(server.loadModel("m")).rejects.toThrow("Server is stopping");
  await expect(serve({ modelRepository, loadModels: ["m"] })).rejects.toThrow(
    "needs --model-control-mode=explicit",
  );
  await expect(serve({ modelRepository, modelControlMode: "explicit", loadModels: ["n"] })).rejects.toThrow(
    "failed to load 'n'",
  );
});
