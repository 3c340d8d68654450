// Text in, all-MiniLM-L6-v2 sentence embeddings out.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { defineModel } from "neso/model";

const WIDTH = 384;
/** Where sentence-transformers cuts a text for this model. */
const MOST_TOKENS = 256;

/** A text that is cut keeps its closing [SEP]. */
function tokenize(tokenizer: Tokenizer, text: string): number[] {
  // JavaScript lowercases a word's last Σ to ς, but the tokeniser that the model was trained with gives σ.
  const { ids } = tokenizer.encode(text.replaceAll("Σ", "σ"));
  return ids.length <= MOST_TOKENS ? ids : [...ids.slice(0, MOST_TOKENS - 1), ...ids.slice(-1)];
}

function padded(rows: number[][], length: number) {
  const data = new BigInt64Array(rows.length * length);
  for (const [index, row] of rows.entries()) data.set(row.map(BigInt), index * length);
  return { data, shape: [rows.length, length] };
}

/** The mean of the tokens' vectors, scaled to length 1. The scaling makes dividing by their count needless. */
function pool(vectors: Float32Array): number[] {
  const sum = new Array<number>(WIDTH).fill(0);
  for (let i = 0; i < vectors.length; i++) sum[i % WIDTH]! += vectors[i]!;
  const norm = Math.max(Math.hypot(...sum), 1e-12);
  return sum.map((value) => value / norm);
}

export default defineModel({
  inputs: { text: { datatype: "BYTES", dims: [1] } },
  outputs: { embedding: { datatype: "FP32", dims: [WIDTH] } },
  maxBatchSize: 32,
  // The next batch is tokenised while ONNX Runtime computes this one.
  maxConcurrentExecutions: 2,

  async setup({ versionDirectory }) {
    const description = await readFile(join(versionDirectory, "tokenizer.json"), "utf8");
    return new Tokenizer(JSON.parse(description), {});
  },

  async executeBatch({ requests, state: tokenizer, infer }) {
    const rows = requests.flatMap(({ inputs }) =>
      inputs.text.strings.map((text) => tokenize(tokenizer, text)),
    );
    const length = Math.max(...rows.map((row) => row.length));
    const masks = rows.map((row) => row.map(() => 1));
    const segments = rows.map(() => []);
    const { outputs } = await infer("minilm", {
      input_ids: padded(rows, length),
      attention_mask: padded(masks, length),
      token_type_ids: padded(segments, length),
    });

    const hidden = outputs.last_hidden_state!.data as Float32Array;
    const embeddings = rows.map((row, index) => {
      const start = index * length * WIDTH;
      return pool(hidden.subarray(start, start + row.length * WIDTH));
    });
    return requests.map(({ inputs }) => ({
      embedding: embeddings.splice(0, inputs.text.data.length).flat(),
    }));
  },
});
