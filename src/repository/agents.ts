// Repository agents: checks that a config asks for before its model loads. Only `checksum` is built in.
import { isAbsolute, join } from "node:path";
import { configError } from "../config/location.js";
import type { NamedParameters } from "../config/types.js";
import { messageOf, quote } from "../core/error.js";
import { hashFile } from "./fingerprint.js";
import type { ModelSpec } from "./source.js";

const ALGORITHMS = ["md5", "sha256", "sha512"];

/** Each parameter is `<algorithm>:<path in the model's folder>`, with the digest in hex as its value. */
async function verifyChecksums({ parameters }: NamedParameters, directory: string): Promise<void> {
  for (const [key, expected] of Object.entries(parameters)) {
    const fault = (message: string) => configError(parameters, key, `the checksum agent: ${message}`);
    const [, written = "", path = ""] = /^([^:]+):(.+)$/s.exec(key) ?? [];
    const algorithm = written.toLowerCase();
    if (!ALGORITHMS.includes(algorithm)) {
      throw fault(
        `the key ${quote(key)} must be MD5, SHA256 or SHA512, a colon and a file, as in 'MD5:1/model.onnx'`,
      );
    }
    if (isAbsolute(path) || path.split(/[/\\]/).includes("..")) {
      throw fault(`${quote(path)} must be a relative path that stays inside the model's folder`);
    }
    const actual = await hashFile(join(directory, path), algorithm).catch((error: NodeJS.ErrnoException) => {
      throw fault(
        `cannot read ${quote(path)}: ${error.code === "ENOENT" ? "it does not exist" : messageOf(error)}`,
      );
    });
    // The file's own digest is left out: a load call could otherwise ask for that of any file in the folder.
    if (actual !== expected.trim().toLowerCase()) {
      throw fault(
        `mismatched ${algorithm.toUpperCase()} hash for file ${quote(path)}: it is not ${quote(expected)}`,
      );
    }
  }
}

export async function runAgents({ config, directory }: ModelSpec): Promise<void> {
  for (const agent of config.model_repository_agents?.agents ?? []) {
    if (agent.name === "checksum") await verifyChecksums(agent, directory);
    else {
      const message = `the repository agent ${quote(agent.name)} is not supported: only 'checksum' is built in`;
      throw configError(agent, "name", message);
    }
  }
}
