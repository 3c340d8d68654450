// Folders and in-process servers that last as long as the test that makes them.
import {
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { createServer } from "../../src/index.js";

export const copyOf = (source) => (path) => copyFileSync(source, path);
export const linkTo = (target) => (path) => symlinkSync(target, path);
export const emptyFolder = (path) => mkdirSync(path);

/** `tree` maps each path to its text, its bytes or a function that makes it. Undefined leaves it out. */
export function writeTree(tree = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "neso-test-")));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(tree)) {
    if (content === undefined) continue;
    const path = join(root, name);
    mkdirSync(dirname(path), { recursive: true });
    if (typeof content === "function") content(path);
    else writeFileSync(path, content);
  }
  return root;
}

export function recordingLog() {
  const lines = { debug: [], info: [], warn: [], error: [] };
  const writers = Object.keys(lines).map((level) => [level, (text) => lines[level].push(text)]);
  return { ...Object.fromEntries(writers), lines };
}

export const FREE_PORTS = { host: "127.0.0.1", http: { port: 0 }, grpc: { port: 0 }, metrics: { port: 0 } };

/** The server, with what it has `logged` by level. */
export async function serve(options) {
  const log = recordingLog();
  const server = await createServer({ ...FREE_PORTS, log, ...options });
  onTestFinished(() => server.close());
  return { ...server, logged: log.lines };
}

export const serveTree = (tree, options) => serve({ modelRepository: writeTree(tree), ...options });

/** An output with plain arrays, and text in place of bytes. */
export function plain({ shape, data }) {
  return { shape, data: Array.from(data, (x) => (x instanceof Uint8Array ? Buffer.from(x).toString() : x)) };
}
