import { execFileSync } from "node:child_process";
import { ensurePython } from "./python-environment.js";

const REPOSITORY = "Xenova/all-MiniLM-L6-v2";

// huggingface_hub asks the hub about a file even when it is cached, unless told to stay local.
const FETCH = `
import sys
from huggingface_hub import hf_hub_download, try_to_load_from_cache

repository, *files = sys.argv[1:]
for file in files:
    cached = try_to_load_from_cache(repository, file)
    print(cached if isinstance(cached, str) else hf_hub_download(repository, file))
`;

/** The paths of all-MiniLM-L6-v2's files in the Hugging Face cache. The first call downloads 90 MB. */
export function ensureMiniLm(): { model: string; tokenizer: string } {
  const paths = execFileSync(ensurePython(), ["-c", FETCH, REPOSITORY, "onnx/model.onnx", "tokenizer.json"], {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  }).split("\n");
  return { model: paths[0]!, tokenizer: paths[1]! };
}
