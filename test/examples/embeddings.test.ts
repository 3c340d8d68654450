import { join } from "node:path";
import { expect, test } from "vitest";
import { ensureMiniLm } from "../../scripts/minilm.js";
import { ROOT } from "../../scripts/python-environment.js";
import { createClient } from "../../src/client/index.js";
import { copyOf, linkTo, serveTree } from "../repository/support.js";
import { runPython } from "../support/python.js";

const WIDTH = 384;

const REQUESTS = [
  ["The cat sat on the mat."],
  ["Zoë's café serves crème brûlée à Zürich.", "E\u0301LE\u0300VE İstanbul Straße", "ΟΔΥΣΣΕΥΣ, Привет!"],
  ["I love it 🙂🚀", "👨‍👩‍👧 family ❤️"],
  [""],
  [" \t\n", "tab\tand\u00a0space, nul\0 and \u200bzero width"],
  ["東京は日本の首都です。한국어", "नमस्ते दुनिया مرحبا"],
  ["[SEP] don't split $3.50/kg (really)... [MASK]", "x".repeat(150)],
  ["The ferry crossed the river before dawn, unremarkably. ".repeat(60)],
  ["word ".repeat(254), "word ".repeat(255)],
];

test("the embeddings example agrees with Python within 1e-4, in a batch and alone", async () => {
  const files = ensureMiniLm();
  const example = (path) => copyOf(join(ROOT, "examples/embeddings/models", path));
  const tokenizers = "node_modules/@huggingface/tokenizers";
  const [server, expected] = await Promise.all([
    serveTree({
      "embed/1/model.ts": example("embed/1/model.ts"),
      "embed/1/tokenizer.json": linkTo(files.tokenizer),
      "embed/package.json": example("embed/package.json"),
      [`embed/${tokenizers}`]: linkTo(join(ROOT, tokenizers)),
      "minilm/config.pbtxt": example("minilm/config.pbtxt"),
      "minilm/1/model.onnx": linkTo(files.model),
    }),
    runPython("../examples/embeddings_reference.py", { ...files, texts: REQUESTS.flat() }),
  ]);
  const embed = async (texts) => {
    const { outputs } = await server.infer("embed", { text: { data: texts, shape: [texts.length, 1] } });
    expect(outputs.embedding.shape).toEqual([texts.length, WIDTH]);
    return texts.map((_, row) => outputs.embedding.data.subarray(row * WIDTH, (row + 1) * WIDTH));
  };

  const together = (await Promise.all(REQUESTS.map(embed))).flat();
  const { model_stats } = await createClient(`http://${(await server.listen()).http}`).statistics("minilm");
  expect(model_stats[0].batch_stats.map(({ batch_size }) => batch_size)).toEqual([together.length]);

  for (const [index, text] of REQUESTS.flat().entries()) {
    for (const embedding of [together[index], ...(await embed([text]))]) {
      const error = Math.max(...expected[index].map((value, at) => Math.abs(value - embedding[at])));
      expect.soft(error, text.slice(0, 40)).toBeLessThan(1e-4);
    }
  }
});
