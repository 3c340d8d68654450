// The same misbehaving model in each language. A request's id says what it does; `y` is the worker's pid.
// Files in the folder that $CONTROL names steer it, and it leaves its marks there.
import { PYTHON } from "../../scripts/python-environment.js";

export const PYTHON_RUNTIME = `--backend-config=python,python-runtime=${PYTHON}`;

export function config(backend, more = "") {
  return `backend: "${backend}"
    input { name: "x" data_type: TYPE_INT32 dims: -1 }
    output { name: "y" data_type: TYPE_INT32 dims: -1 }
    ${more}`;
}

export const parameter = (key, value) => `parameters { key: "${key}" value { string_value: "${value}" } }`;

export const PYTHON_PREAMBLE = `
import ctypes, json, os, re, subprocess, sys, time
import numpy as np
import triton_python_backend_utils as pb

def x_of(request):
    return pb.get_input_tensor_by_name(request, "x").as_numpy()

def answer(values, dtype=np.int32):
    return pb.InferenceResponse([pb.Tensor("y", np.array(values, dtype))])

def call(model, x, id="", **options):
    inputs = [pb.Tensor("x", x)]
    request = pb.InferenceRequest(request_id=id, model_name=model, inputs=inputs, requested_output_names=["y"])
    return request.exec(**options)
`;

const PYTHON_PUPPET = `${PYTHON_PREAMBLE}
class TritonPythonModel:
    def path(self, what):
        return os.path.join(os.environ["CONTROL"], self.name + "." + what)

    def step(self, what):
        with open(self.path(what), "a") as marks:
            print(os.getpid(), file=marks)
        if os.path.exists(self.path(what + ".fails")):
            raise RuntimeError("told to fail")
        while os.path.exists(self.path(what + ".waits")):
            time.sleep(0.005)

    def initialize(self, args):
        self.name = args["model_name"]
        self.step("initialize")

    def finalize(self):
        self.step("finalize")

    def execute(self, requests):
        return [self.act(request.request_id(), x_of(request)) for request in requests]

    def act(self, action, x):
        self.step("execute")
        if action == "exit":
            os._exit(3)
        if action == "segfault":
            ctypes.string_at(0)
        if action == "spin":
            re.match("(a*)*b", "a" * 100)  # Never lets go of the interpreter's lock.
        if action == "throw":
            raise ValueError("told to throw")
        if action == "spawn":
            return answer([subprocess.Popen(["sleep", "600"]).pid])
        if action == "write":
            os.write(3, x.astype(np.uint8).tobytes())
        if action == "echo":
            return answer(x)
        if action == "wrong-type":
            return answer([1.5], np.float64)
        if action == "wrong-shape":
            return answer([[1, 2], [3, 4]])
        if action.startswith("call-"):
            return call(action[5:], x)
        return answer([os.getpid()])
`;

const TYPESCRIPT_PUPPET = `
import { spawn } from "node:child_process";
import { appendFileSync, existsSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineModel } from "neso/model";

async function step(model: string, what: string) {
  const path = process.env.CONTROL + "/" + model + "." + what;
  appendFileSync(path, process.pid + "\\n");
  if (existsSync(path + ".fails")) throw new Error("told to fail");
  while (existsSync(path + ".waits")) await sleep(5);
}

export default defineModel({
  setup: ({ config }) => step(config.name, "initialize").then(() => config.name),
  teardown: (name) => step(name, "finalize"),
  async execute({ id: action, inputs, state: name, infer }) {
    await step(name, "execute");
    if (action === "exit") process.exit(3);
    if (action === "segfault") process.kill(process.pid, "SIGSEGV");
    while (action === "spin" || action === "segfault");
    if (action === "throw") throw new Error("told to throw");
    if (action === "spawn") return { y: [spawn("sleep", ["600"], { stdio: "inherit" }).pid] };
    if (action === "write") writeSync(3, Uint8Array.from(inputs.x.data));
    if (action === "echo") return { y: inputs.x.data };
    if (action === "wrong-type") return { y: { datatype: "FP64", data: Float64Array.of(1.5) } };
    if (action === "wrong-shape") return { y: { shape: [2, 2], data: [1, 2, 3, 4] } };
    if (action.startsWith("call-")) return (await infer(action.slice(5), inputs)).outputs;
    return { y: [process.pid] };
  },
});
`;

export const LANGUAGES = ["python", "javascript"];

export function modelFiles(name, language, source, more = "") {
  const file = language === "python" ? "model.py" : "model.ts";
  return { [`${name}/config.pbtxt`]: config(language, more), [`${name}/1/${file}`]: source };
}

export function puppet(name, language, more = "") {
  return modelFiles(name, language, language === "python" ? PYTHON_PUPPET : TYPESCRIPT_PUPPET, more);
}
