import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { MOST_REGIONS, Regions } from "../../src/protocols/shared-memory/regions.js";
import { serveTree, writeTree } from "../repository/support.js";
import { eventually } from "../support/shared-server.js";
import { createObject, createRegion, freshKey } from "./support.js";

function createRegions() {
  const regions = new Regions(true);
  onTestFinished(() => regions.clear());
  return regions;
}

const whole = (name, key, byte_size = 0) => ({ name, key, offset: 0, byte_size });

function descriptorsOf(path) {
  return readdirSync("/proc/self/fd").filter((descriptor) => {
    try {
      return readlinkSync(`/proc/self/fd/${descriptor}`) === path;
    } catch {
      // It was closed after the listing.
      return false;
    }
  }).length;
}

test("a key names only a regular file directly in /dev/shm", () => {
  const regions = createRegions();
  const outside = join(writeTree({ file: "mine" }), "file");
  const [link, folder, pipe, absent] = [freshKey(), freshKey(), freshKey(), freshKey()];
  symlinkSync(outside, link.path);
  mkdirSync(folder.path);
  writeFileSync(join(folder.path, "file"), "mine");
  execFileSync("mkfifo", [pipe.path]);
  const refusing = (key) => expect(() => regions.register(whole("r", key)), key);
  for (const key of [
    outside,
    relative("/dev/shm", outside),
    `${folder.key}/file`,
    "",
    "/",
    `${absent.key}\0`,
  ]) {
    refusing(key).toThrow("a key is one name");
  }
  for (const key of [link.key, folder.key, pipe.key, ".", "/.."]) refusing(key).toThrow("not a regular file");
  refusing(absent.key).toThrow("there is no such object");
  regions.register(whole("r", createObject("1").key.slice(1), 1));
  expect(regions.status("")).toHaveLength(1);
});

test("the number of regions is bounded, counting those that are only still in use", async () => {
  const regions = createRegions();
  const { key, path } = createObject("1");
  for (let i = 0; i < MOST_REGIONS; i++) regions.register(whole(`r${i}`, key, 1));
  const span = regions.hold({ region: "r0", offset: 0, byteSize: 1 }, "input 'x'");
  regions.unregister("r0");
  expect(() => regions.register(whole("more", key))).toThrow(`there are ${MOST_REGIONS} already`);
  span.release();
  regions.register(whole("more", key));
  regions.unregister("");
  await eventually(() => descriptorsOf(path)).toBe(0);
});

test("a name can be taken again while its old region is in use", () => {
  const regions = createRegions();
  regions.register(whole("r", createObject("old").key, 3));
  const span = regions.hold({ region: "r", offset: 0, byteSize: 3 }, "input 'x'");
  regions.unregister("r");
  const fresh = whole("r", createObject("new").key, 3);
  regions.register(fresh);
  const bytes = Buffer.alloc(3);
  span.object.readNow(bytes, span.position);
  span.release();
  expect([bytes.toString(), regions.status("")]).toEqual(["old", [fresh]]);
});

test("closing a server closes its regions", async () => {
  const server = await serveTree({}, { allowClientShm: true });
  const { path } = await createRegion(await server.listen(), Buffer.alloc(8));
  expect(descriptorsOf(path)).toBe(1);
  await server.close();
  await eventually(() => descriptorsOf(path)).toBe(0);
});
