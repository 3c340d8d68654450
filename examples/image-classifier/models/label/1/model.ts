// Class probabilities in, the likeliest names out.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { defineModel } from "neso/model";

const CLASSES = 1000;
const BEST = 5;

export default defineModel({
  inputs: { probabilities: { datatype: "FP32", dims: [CLASSES] } },
  outputs: { labels: { datatype: "BYTES", dims: [BEST] }, scores: { datatype: "FP32", dims: [BEST] } },
  maxBatchSize: 8,

  setup: async ({ modelDirectory }) =>
    (await readFile(join(modelDirectory, "labels.txt"), "utf8")).split("\n"),

  execute({ inputs, state: names }) {
    const { data } = inputs.probabilities;
    const labels: string[] = [];
    const scores: number[] = [];
    for (let start = 0; start < data.length; start += CLASSES) {
      const row = data.subarray(start, start + CLASSES);
      for (const index of [...row.keys()].sort((a, b) => row[b]! - row[a]!).slice(0, BEST)) {
        labels.push(names[index]!);
        scores.push(row[index]!);
      }
    }
    return { labels, scores };
  },
});
