import { execFile } from "node:child_process";
import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import sharp from "sharp";
import { expect, test } from "vitest";
import { PYTHON, ROOT } from "../../scripts/python-environment.js";
import { plain, serve, writeTree } from "../repository/support.js";
import { call, HEADER_LENGTH, inferPath, statistics } from "../support/http.js";
import { runPython } from "../support/python.js";

const EXAMPLE = join(ROOT, "examples/image-classifier");
const run = promisify(execFile);

async function exportModels() {
  const models = writeTree();
  cpSync(join(EXAMPLE, "models"), models, {
    recursive: true,
    filter: (path) => !path.endsWith("node_modules"),
  });
  symlinkSync(join(ROOT, "node_modules"), join(models, "decode/node_modules"));
  await run(PYTHON, [join(EXAMPLE, "export.py"), models]);
  return models;
}

test("the image classifier example agrees with Python, and a bad file fails alone", async () => {
  const models = await exportModels();
  const [server, expected] = await Promise.all([
    serve({ modelRepository: models }),
    runPython("../examples/image_classifier_reference.py", { model: join(models, "resnet18/1/model.onnx") }),
  ]);
  const addresses = await server.listen();
  const names = readFileSync(join(models, "label/labels.txt"), "utf8").split("\n");
  const [china, flower] = [expected.china, expected.flower].map(({ path }) => readFileSync(path));
  const send = (model, ...files) =>
    server.infer(model, { jpeg: { datatype: "BYTES", data: files, shape: [files.length, 1] } });
  const classify = async (...files) => {
    const { outputs } = await send("classify", ...files);
    return { labels: plain(outputs.labels).data, scores: plain(outputs.scores).data };
  };

  const corrupt = china.subarray(0, china.length >> 1);
  const [first, refused, both] = await Promise.all([
    classify(china),
    classify(corrupt).catch((error) => error),
    classify(flower, china),
  ]);
  expect(refused).toMatchObject({ code: "invalid_argument", message: expect.stringContaining("JPEG") });
  expect((await statistics(addresses, "decode")).batch_stats).toMatchObject([{ batch_size: 4 }]);
  expect(first.labels[0]).toBe("bell cote");
  expect(both.labels.slice(5)).toEqual(first.labels);

  for (const [row, { pixels, probabilities }] of [expected.flower, expected.china].entries()) {
    const decoded = (await send("decode", [flower, china][row])).outputs.pixels.data;
    const error = pixels.reduce((sum, value, at) => sum + Math.abs(value - decoded[at]), 0) / pixels.length;
    // One step of 255 is 0.017 here.
    expect(error).toBeLessThan(0.017);
    for (let at = 5 * row; at < 5 * row + 5; at++) {
      const reference = probabilities[names.indexOf(both.labels[at])];
      expect(Math.abs(both.scores[at] - reference), both.labels[at]).toBeLessThan(0.01);
    }
  }

  const unusual = [
    sharp(china).toColourspace("b-w"),
    sharp(china).toColourspace("cmyk"),
    sharp(china).rotate(90).withMetadata({ orientation: 8 }),
  ];
  for (const image of unusual) {
    expect((await classify(await image.jpeg({ quality: 95 }).toBuffer())).labels).toContain("bell cote");
  }

  for (const body of [corrupt, await sharp(china).png().toBuffer(), Buffer.alloc(0)]) {
    const reply = await call(addresses.http, inferPath("classify"), {
      body,
      headers: { [HEADER_LENGTH]: 0 },
    });
    expect([reply.status, reply.json.error]).toEqual([400, expect.stringContaining("cannot decode")]);
  }

  const [, curl] = readFileSync(join(EXAMPLE, "README.md"), "utf8").match(/```sh\n(curl[^`]+)```/);
  const command = curl.replace("localhost:8000", addresses.http);
  const { stdout } = await run("sh", ["-c", command], { cwd: writeTree({ "photo.jpg": china }) });
  expect(stdout.trim().split("\n")).toEqual(first.labels);
});
