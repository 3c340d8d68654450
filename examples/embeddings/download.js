// Fetches all-MiniLM-L6-v2 (90 MB) and its tokeniser from Hugging Face into the model folders.
import { mkdir, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const HUB = process.env.HF_ENDPOINT ?? "https://huggingface.co";
const MODELS = fileURLToPath(new URL("models", import.meta.url));
const FILES = { "onnx/model.onnx": "minilm/1/model.onnx", "tokenizer.json": "embed/1/tokenizer.json" };

for (const [source, target] of Object.entries(FILES)) {
  const url = `${HUB}/Xenova/all-MiniLM-L6-v2/resolve/main/${source}`;
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} gave ${response.status} ${response.statusText}`);
  const path = join(MODELS, target);
  await mkdir(dirname(path), { recursive: true });
  // Renamed last, so that an interrupted download never looks like a model.
  await writeFile(`${path}.part`, response.body);
  await rename(`${path}.part`, path);
  console.log(`Wrote ${path}`);
}
