import { createHash } from "node:crypto";
import { realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { listFolder } from "./folder.js";

/** Changes when a file in the folder does. Litter, such as a __pycache__ that appears, does not count. */
export async function fingerprintFolder(directory: string): Promise<string> {
  const hash = createHash("sha256");
  const seen = new Set<string>();
  async function visit(folder: string): Promise<void> {
    // Symbolic links can lead in a circle.
    const real = await realpath(folder);
    if (seen.has(real)) return;
    seen.add(real);
    const { files, folders } = await listFolder(folder);
    for (const { size, mtimeMs, ino } of await Promise.all(files.map((file) => stat(join(folder, file))))) {
      hash.update(`${size} ${mtimeMs} ${ino}\n`);
    }
    hash.update(JSON.stringify([files, folders]));
    for (const inner of folders) await visit(join(folder, inner));
  }
  await visit(directory);
  return hash.digest("hex");
}
