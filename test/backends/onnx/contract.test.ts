import { backendContract } from "../contract.js";
import { onnx } from "./models.js";

const versionFolder = (name) => ({ "model.onnx": onnx(name) });

backendContract({
  backend: "onnxruntime",
  models: { lookup: versionFolder("lookup"), echo: versionFolder("echo"), count: versionFolder("count") },
});
