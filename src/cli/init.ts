import { existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, parse, resolve } from "node:path";
import { Command } from "commander";
import { externalDataFiles } from "../backends/onnx/graph.js";
import { pathBesideWeights } from "../backends/onnx/model-file.js";
import { emptyConfig } from "../config/read.js";
import { configToText } from "../config/write.js";
import { invalidArgument, NesoError } from "../core/error.js";
import { createServer, type ModelConfig } from "../index.js";
import { CONFIG_FILE } from "../repository/fingerprint.js";
import { isLitter } from "../repository/folder.js";
import { printable } from "../telemetry/logger.js";
import { shellQuote } from "./curl-example.js";
import { integer } from "./flag-values.js";

interface InitFlags {
  modelRepository: string;
  name?: string;
  maxBatchSize?: number;
}

/** Loads the model as the server would, and keeps the part of its config that a person would write. */
async function configFor(file: string, maxBatchSize: number | undefined): Promise<ModelConfig> {
  const sized =
    maxBatchSize === undefined ? undefined : { "": { "default-max-batch-size": String(maxBatchSize) } };
  const quiet = () => {};
  const log = { debug: quiet, info: quiet, warn: quiet, error: quiet };
  const server = await createServer({ modelFile: file, backendConfig: sized, log });
  const { backend, max_batch_size, input, output, dynamic_batching } = server.modelConfig(parse(file).name);
  await server.close();
  if (maxBatchSize && max_batch_size === 0) {
    throw invalidArgument(
      `${file} cannot batch: the first dimension of every tensor would have to be variable`,
    );
  }
  const batching = dynamic_batching && {
    dynamic_batching: { ...dynamic_batching, preferred_batch_size: [] },
  };
  return { ...emptyConfig(), backend, max_batch_size, input, output, ...batching };
}

async function init(file: string, flags: InitFlags): Promise<void> {
  const name = flags.name ?? parse(file).name;
  if (!/^[^/\\]+$/.test(name) || isLitter(name)) {
    throw invalidArgument(`'${name}' cannot name a model's folder; choose another with --name`);
  }
  const target = resolve(flags.modelRepository, name);
  if (existsSync(target)) throw new NesoError("already_exists", `${target} exists; choose another --name`);
  const config = await configFor(file, flags.maxBatchSize);

  // Servers skip hidden folders, so one that watches this repository never sees half a model.
  await mkdir(flags.modelRepository, { recursive: true });
  const staging = await mkdtemp(join(flags.modelRepository, ".neso-init-"));
  const weightsFolder = dirname(pathBesideWeights(file));
  const copies = [
    [file, "model.onnx"],
    ...externalDataFiles(file).map((data) => [join(weightsFolder, data), data]),
  ];
  try {
    for (const [from, to] of copies) {
      const destination = join(staging, name, "1", to!);
      await mkdir(dirname(destination), { recursive: true });
      await copyFile(from!, destination);
    }
    await writeFile(join(staging, name, CONFIG_FILE), configToText({ ...config, name }));
    await rename(join(staging, name), target);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }

  const written = [CONFIG_FILE, ...copies.map(([, to]) => join("1", to!))];
  const lines = [
    ...written.map((path) => `wrote ${join(flags.modelRepository, name, path)}`),
    `Serve it with: neso serve --model-repository=${shellQuote(flags.modelRepository)}`,
  ];
  process.stdout.write(`${lines.map(printable).join("\n")}\n`);
}

export function initCommand(): Command {
  return new Command("init")
    .summary("add a model file to a repository")
    .description("Copies a model file into a repository as version 1, and writes its config.")
    .argument("<file>", "the model file")
    .requiredOption("--model-repository <folder>", "the repository, which is made if it does not exist")
    .option("--name <name>", "the model's name (the file's)")
    .option("--max-batch-size <n>", "the largest batch, or 0 for no batching (64)", integer(0, 2 ** 31 - 1))
    .action(init);
}
