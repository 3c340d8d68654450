import { describe, expect, test } from "vitest";
import { call } from "../support/http.js";
import { concurrent, eventually, scripted, usePythonModels } from "./support.js";

const IS_READY = `def is_ready(self):
        return getattr(self, "ready", True)`;

const neso = usePythonModels(
  {
    Plain: scripted("Plain", "", `    ${IS_READY}`),
    Async: scripted("Async", "", `    async ${IS_READY}`),
    helper: scripted("Plain"),
    loader: scripted(
      "Plain",
      "",
      `
    def initialize(self, args):
        pb.load_model("helper")
        self.refusal = raised(call("helper", "").exec)

    def finalize(self):
        print("finalized:", raised(call("helper", "").exec), raised(lambda: pb.load_model("helper")))`,
    ),
    completed: {
      config: "",
      source: scripted(
        "Plain",
        "",
        `
    touched = False

    @staticmethod
    def auto_complete_config(config):
        TritonPythonModel.touched = True
        assert "auto_complete_config" in raised(lambda: pb.load_model("helper"))
        config.add_input({"name": "X", "data_type": "TYPE_FP32", "dims": [2], "optional": True})
        config.add_output({"name": "Y", "data_type": "TYPE_FP32", "dims": [2]})
        config.set_max_batch_size(6)
        config.set_dynamic_batching()
        return config`,
      ).source,
    },
    looping: scripted(
      "Async",
      "",
      `
    def initialize(self, args):
        import threading
        loop = asyncio.get_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        until(loop.is_running)`,
    ),
    forgetful: scripted("Plain", "", "    auto_complete_config = staticmethod(lambda config: None)"),
    serial: scripted("Plain", concurrent(2)),
    incomplete: scripted("Plain", "", "    import sys; sys.modules['PIL'] = None; import PIL"),
  },
  { modelControlMode: "explicit", loadModels: ["Plain", "Async"] },
);

describe.each(["Plain", "Async"])("is_ready, %s", (model) => {
  const status = async () => (await call(neso.http, `/v2/models/${model}/ready`)).status;

  test("is answered while execute is busy", async () => {
    const busy = neso.run(model, `mark("busy ${model}"); wait_for("probed ${model}"); return reply()`);
    await neso.marked(`busy ${model}`);
    expect(await status()).toBe(200);
    neso.mark(`probed ${model}`);
    await busy;
  });

  test.each([
    ["False", false],
    ["'yes'", false],
    ["True", true],
  ])("returning %s makes readiness %s", async (value, ready) => {
    await neso.run(model, `self.ready = ${value}; return reply()`);
    expect((await status()) === 200).toBe(ready);
  });
});

test("auto_complete_config completes the config, in a process that does not serve", async () => {
  await neso.server.loadModel("completed");
  expect(neso.server.modelConfig("completed")).toMatchObject({
    max_batch_size: 6,
    dynamic_batching: {},
    input: [{ name: "X", dims: [2] }],
  });
  const script = `return reply([self.touched, json.loads(self.args["model_config"])["max_batch_size"]])`;
  expect(await neso.run("completed", script)).toEqual([false, 6]);
});

test("initialize can load models but not call them, and finalize can do neither", async () => {
  await neso.server.loadModel("loader");
  const script = `return reply([self.refusal, outcome(call("helper", "return reply(1)").exec())])`;
  expect(await neso.run("loader", script)).toEqual([expect.stringContaining("not during initialize"), 1]);
  await neso.server.unloadModel("loader");
  await eventually(() => neso.logged.join("\n")).toMatch(
    /finalized: BLS .* not during finalize.* load_model .* not during finalize/,
  );
});

test("initialize can give the event loop to a thread of its own", async () => {
  await neso.server.loadModel("looping");
  expect(await neso.run("looping", "return reply(1)")).toBe(1);
});

test("a fresh interpreter can import the model from sys.path alone, as joblib's workers do", async () => {
  const script = `
    import subprocess, sys
    code = f"import sys; sys.path[:] = {sys.path!r}; __import__({__name__!r})"
    return reply(subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True).stderr)`;
  expect(await neso.run("Plain", script)).toBe("");
});

test("execute can load a model from files, and unload it", async () => {
  const script = `
    config = json.loads(self.args["model_config"])
    config["name"] = "made"
    with open(__file__, "rb") as source:
        pb.load_model("made", json.dumps(config), {"file:1/model.py": source.read()})
    seen = [pb.is_model_ready("made"), pb.is_model_ready("made", "2"), outcome(call("made", "return reply(4)").exec())]
    pb.unload_model("made")
    return reply(seen + [pb.is_model_ready("made"), raised(lambda: pb.load_model("absent"))])`;
  expect(await neso.run("Plain", script)).toEqual([true, false, 4, false, expect.stringContaining("absent")]);
});

test.each([
  ["forgetful", /model 'forgetful' failed in auto_complete_config: it must return the ModelConfig/],
  ["serial", /max_concurrent_executions is 2, but a plain execute runs one batch at a time/],
  ["incomplete", /ModuleNotFoundError.* -m pip install pillow.*model\.py", line \d+/s],
])("loading '%s' fails, and says why", async (model, text) => {
  await expect(neso.server.loadModel(model)).rejects.toThrow(text);
});
