import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { invalidArgument } from "../core/error.js";

export interface FolderListing {
  readonly folders: string[];
  readonly files: string[];
  /** Symbolic links that lead nowhere. */
  readonly broken: string[];
}

/** What editors, archivers and file systems leave about. Kubernetes' `..data` starts with a dot too. */
export function isLitter(name: string): boolean {
  return (
    name.startsWith(".") ||
    ["__pycache__", "__MACOSX", "lost+found", "node_modules", "Thumbs.db", "desktop.ini", "@eaDir"].includes(
      name,
    )
  );
}

/** Sorted, without litter, and with symbolic links followed. */
export async function listFolder(directory: string, skips = isLitter): Promise<FolderListing> {
  const listing: FolderListing = { folders: [], files: [], broken: [] };
  const entries = await readdir(directory, { withFileTypes: true });
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (skips(entry.name)) continue;
    const target = entry.isSymbolicLink()
      ? await stat(join(directory, entry.name)).catch(() => undefined)
      : entry;
    listing[target === undefined ? "broken" : target.isDirectory() ? "folders" : "files"].push(entry.name);
  }
  return listing;
}

/** Undefined if nothing is there. */
export async function readSmallFile(path: string, mostBytes: number): Promise<Uint8Array | undefined> {
  const found = await stat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT" || error.code === "ENOTDIR") return undefined;
    throw error;
  });
  if (found === undefined) return undefined;
  if (!found.isFile()) throw invalidArgument(`${path} is not a file`);
  if (found.size > mostBytes) {
    throw invalidArgument(`${path} has ${found.size} bytes, and the limit is ${mostBytes}`);
  }
  return readFile(path);
}
