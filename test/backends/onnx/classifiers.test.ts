import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { plain } from "../../repository/support.js";
import { floats, MODELS, serveModel } from "./models.js";

describe.for(["integer_classes", "string_classes", "two_classes"])("scikit-learn's %s", (name) => {
  const { features, labels, probabilities } = JSON.parse(readFileSync(join(MODELS, `${name}.json`), "utf8"));
  const classes = probabilities[0].length;

  test("declares its probabilities as a matrix", async () => {
    const { outputs } = (await serveModel(name)).modelMetadata("m");
    expect(outputs).toContainEqual({ name: "output_probability", datatype: "FP32", shape: [-1, classes] });
  });

  test("equals predict and predict_proba, through shared batches", async () => {
    const server = await serveModel(name);
    const starts = [0, 2, 4, 6];
    const results = await Promise.all(
      starts.map((at) => server.infer("m", { X: floats(features.slice(at, at + 2).flat(), [2, 4]) })),
    );
    for (const [index, at] of starts.entries()) {
      const { output_label, output_probability } = results[index].outputs;
      const expected = probabilities.slice(at, at + 2).flat();
      expect(plain(output_label).data.map(String)).toEqual(labels.slice(at, at + 2));
      expect(plain(output_probability)).toEqual({
        shape: [2, classes],
        data: expected.map((p) => expect.closeTo(p, 5)),
      });
    }
  });
});
