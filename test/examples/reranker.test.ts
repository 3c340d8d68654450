import { join } from "node:path";
import { expect, test } from "vitest";
import { ensureMiniLm } from "../../scripts/minilm.js";
import { PYTHON, ROOT } from "../../scripts/python-environment.js";
import { copyOf, linkTo, serveTree } from "../repository/support.js";
import { statistics } from "../support/http.js";
import { runPython } from "../support/python.js";
import { times } from "../support/tensors.js";

const QUERY = "How many people live in Berlin?";
const RELEVANT = "Berlin has a population of about 3.7 million inhabitants.";
const DOCUMENTS = [
  "Berlin is well known for its museums.",
  "The ferry crossed the river before dawn, unremarkably. ".repeat(60),
  "",
  RELEVANT,
  "Zoë's café serves crème brûlée à Zürich 🙂",
  "About eight million people live in New York City.",
  ...times(30, (index) => `Step ${index}: ${"knead the dough and let it rest. ".repeat(1 + (index % 5))}`),
];

test("the reranker example agrees with ONNX Runtime within 1e-4, and ranks the answer first", async () => {
  const files = ensureMiniLm();
  const example = (path) => [path, copyOf(join(ROOT, "examples/reranker/models", path))];
  const [server, [query, ...documents]] = await Promise.all([
    serveTree(
      {
        ...Object.fromEntries(
          ["rerank/config.pbtxt", "rerank/1/model.py", "minilm/config.pbtxt"].map(example),
        ),
        "rerank/1/tokenizer.json": linkTo(files.tokenizer),
        "minilm/1/model.onnx": linkTo(files.model),
      },
      {
        backendConfig: { python: { "python-runtime": PYTHON } },
        modelControlMode: "explicit",
        loadModels: ["*"],
      },
    ),
    runPython("../examples/embeddings_reference.py", { ...files, texts: [QUERY, ...DOCUMENTS] }),
  ]);
  const rank = async (data) =>
    (await server.infer("rerank", { query: { data: [QUERY] }, documents: { data, datatype: "BYTES" } }))
      .outputs;

  const { scores, order } = await rank(DOCUMENTS);
  for (const [index, document] of documents.entries()) {
    const cosine = document.reduce((sum, value, at) => sum + value * query[at], 0);
    expect(Math.abs(scores.data[index] - cosine), DOCUMENTS[index].slice(0, 40)).toBeLessThan(1e-4);
  }
  expect([...order.data]).toEqual([...DOCUMENTS.keys()].sort((a, b) => scores.data[b] - scores.data[a]));
  expect(DOCUMENTS[order.data[0]]).toBe(RELEVANT);
  expect(await statistics(await server.listen(), "minilm")).toMatchObject({
    inference_count: 37,
    execution_count: 3,
  });

  expect((await rank([])).order.shape).toEqual([0]);
  await server.unloadModel("minilm");
  await expect(rank([RELEVANT])).rejects.toMatchObject({ code: "not_found" });
});
