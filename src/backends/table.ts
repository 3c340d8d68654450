import type { Backend } from "./contract.js";

/** Every backend, by the name that configs use. Each is imported when a model first needs it. */
export const BACKENDS: ReadonlyMap<string, () => Promise<Backend>> = new Map([
  ["onnxruntime", async () => (await import("./onnx/backend.js")).onnxBackend],
]);
