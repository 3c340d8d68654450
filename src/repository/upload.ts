// A model whose files came with its load call. They are kept in a temporary folder, never in a repository.
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { ModelConfig } from "../config/types.js";
import { invalidArgument, quote } from "../core/error.js";
import type { Log } from "../core/log.js";
import { makeTemporaryFolder, removeTemporaryFolder } from "../workers/launcher.js";
import { FolderSource } from "./folder-source.js";
import type { ModelSpec } from "./source.js";

export async function describeUpload(
  name: string,
  config: ModelConfig,
  files: ReadonlyMap<string, Uint8Array>,
  log: Log,
): Promise<ModelSpec> {
  for (const path of files.keys()) {
    if (/[\\\0]/.test(path) || path.split("/").some((part) => part === "" || part === "..")) {
      throw invalidArgument(
        `the file ${quote(path)} must be a relative path that stays inside the model's folder`,
      );
    }
  }
  const folder = await makeTemporaryFolder("upload");
  const dispose = () => removeTemporaryFolder(folder);
  try {
    for (const [path, bytes] of files) {
      const destination = join(folder, name, path);
      await mkdir(dirname(destination), { recursive: true })
        .then(() => writeFile(destination, bytes))
        .catch((error: NodeJS.ErrnoException) => {
          throw invalidArgument(`cannot store the file ${quote(path)}: ${error.code}`);
        });
    }
    const source = new FolderSource(folder, undefined, log);
    const spec = await source.describe(name, config);
    const survey = await source.survey(name);
    const versions = spec.versions.map((wanted) => ({
      ...wanted,
      files: survey.versions.get(wanted.version),
    }));
    return { ...spec, versions, dispose };
  } catch (error) {
    await dispose();
    throw error;
  }
}
