import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { processTree, pssMegabytes } from "../../benchmarks/process-tree.js";
import { PYTHON } from "../../scripts/python-environment.js";
import { infer } from "../support/http.js";
import { eventually } from "../support/shared-server.js";
import { startModels } from "../workers/support.js";

/** Layers of 1 MB each: unlike one huge tensor, the allocator keeps such blocks unless it is asked not to. */
const MAKE_MODEL = `
import sys, numpy, onnx
from onnx import helper, numpy_helper
random = numpy.random.default_rng(0)
weights = [numpy_helper.from_array(random.normal(0, 0.04, (500, 500)).astype("f"), f"w{n}") for n in range(100)]
nodes = [helper.make_node("MatMul", [f"t{n}", f"w{n}"], [f"t{n + 1}"]) for n in range(100)]
ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", 500])] for name in ("t0", "t100")]
graph = helper.make_graph(nodes, "large", *ends, weights)
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), sys.argv[1])
`;

test("twenty loads and unloads of a 100 MB model leave the process tree within 40 MB of the first", async () => {
  const tree = { "m/1/model.onnx": (path) => execFileSync(PYTHON, ["-c", MAKE_MODEL, path]) };
  const server = await startModels(tree, ["--model-control-mode=explicit"]);
  const size = () => Math.round(pssMegabytes(processTree(server.pid)));
  const input = { name: "t0", datatype: "FP32", shape: [1, 500], bytes: Buffer.alloc(2000) };
  const loaded = [];
  const unloaded = [];
  for (let round = 0; round < 20; round++) {
    expect((await server.post("models/m/load")).status).toBe(200);
    expect((await infer(server, "m", [input])).status).toBe(200);
    loaded.push(size());
    await server.post("models/m/unload");
    await eventually(async () => (await server.post("index")).json[0].reason).toBe("unloaded");
    unloaded.push(size());
  }
  console.log(`MB when loaded: ${loaded.join(" ")}\nMB when unloaded: ${unloaded.join(" ")}`);
  expect(loaded[0] - unloaded[0]).toBeGreaterThan(80);
  expect(unloaded.at(-1) - unloaded[0]).toBeLessThan(40);
});
