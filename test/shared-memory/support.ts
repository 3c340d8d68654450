import { randomUUID } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { onTestFinished } from "vitest";
import { call } from "../support/http.js";

/** A name in /dev/shm that is the test's own, and is removed after it. */
export function freshKey() {
  const key = `/neso-test-${randomUUID()}`;
  const path = `/dev/shm${key}`;
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return { key, path };
}

export function createObject(bytes) {
  const { key, path } = freshKey();
  writeFileSync(path, bytes);
  return { key, path, read: () => readFileSync(path) };
}

export function regionCall(server, name, verb, body = {}) {
  const path = `/v2/systemsharedmemory${name ? `/region/${name}` : ""}/${verb}`;
  return call(server.http, path, verb === "status" ? {} : { body: JSON.stringify(body) });
}

/** An object that is registered whole, under a fresh `name`. */
export async function createRegion(server, bytes) {
  const object = createObject(bytes);
  const name = object.key.slice(1);
  const { status, text } = await regionCall(server, name, "register", {
    key: object.key,
    byte_size: bytes.length,
  });
  if (status !== 200) throw new Error(text);
  return { ...object, name };
}

export const at = (region, byteSize, offset = 0) => ({
  shared_memory_region: region,
  shared_memory_byte_size: byteSize,
  shared_memory_offset: offset,
});

/** The same tensor with its parameters in gRPC's form. */
export function forGrpc({ parameters = {}, ...tensor }) {
  const entries = Object.entries(parameters).flatMap(([name, value]) =>
    value === undefined
      ? []
      : [[name, typeof value === "string" ? { string_param: value } : { int64_param: value }]],
  );
  return { ...tensor, parameters: Object.fromEntries(entries) };
}

export const sharedInput = (length, parameters) => ({
  name: "IN",
  datatype: "INT32",
  shape: [1, length],
  parameters,
});
