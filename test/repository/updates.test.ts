// What an update leaves alone: untouched versions, live sequences and revisions.
import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { Catalog } from "../../src/repository/catalog.js";
import { describeModel } from "../../src/repository/describe.js";
import { FolderSource } from "../../src/repository/folder-source.js";
import { factorOf, modelTree } from "../backends/onnx/models.js";
import { eventually } from "../support/shared-server.js";
import { parameter } from "../workers/models.js";
import {
  adder,
  adderConfig,
  adderVersion,
  chain,
  END,
  edit,
  START,
  STATEFUL,
  serveAdders,
} from "./adders.js";
import { recordingLog, writeTree } from "./support.js";

const serveLoaded = (tree) => serveAdders(tree, { modelControlMode: "explicit", loadModels: ["*"] });

async function update(server, changes, name = "m") {
  server.edit(changes);
  await server.loadModel(name);
}

describe("a partial update", () => {
  test("adds and drains instances in place", async () => {
    const server = await serveLoaded(adder("m", 1));
    await update(server, adderConfig("m", "instance_group { name: 'm' count: 3 }"));
    expect([server.began("m.setup"), server.began("m.teardown")]).toEqual([[1, 1, 1], []]);
    await update(server, adderConfig("m", "instance_group { name: 'm' count: 2 }"));
    await eventually(() => server.began("m.teardown")).toEqual([1]);
    expect([server.began("m.setup").length, server.modelConfig("m").instance_group[0].count]).toEqual([3, 2]);

    await expect(update(server, adderConfig("m", "instance_group { kind: KIND_GPU }"))).rejects.toThrow(
      "KIND_GPU",
    );
    expect([await server.y("m"), server.modelConfig("m").instance_group[0].count]).toEqual([1, 2]);
  });

  test("loads only the versions that are new or edited, unless something that they share changed", async () => {
    const server = await serveLoaded({ ...adder("m", 1), ...adderVersion("m", 2, 2) });
    const all = "version_policy { all {} }";
    await update(server, adderConfig("m", all));
    await update(server, adderVersion("m", 3, 3));
    await update(server, { "m/1/amount": "10" });
    expect(server.began("m.setup")).toEqual([2, 1, 3, 1]);
    expect(server.modelConfig("m", 2).version_policy).toEqual({ all: {} });

    await update(server, { "m/vocabulary": "" });
    await update(server, adderConfig("m", all + parameter("a", "b")));
    expect(server.began("m.setup")).toHaveLength(10);
    await update(
      server,
      adderConfig("m", `version_policy { specific { versions: 2 } } ${parameter("a", "b")}`),
    );
    expect([server.began("m.setup").length, await server.y("m")]).toEqual([10, 2]);
  });

  test("keeps an ONNX model's session, and its statistics", async () => {
    const server = await serveLoaded(modelTree("double", "instance_group { count: 1 }"));
    for (const count of [3, 1]) {
      await update(server, { "m/config.pbtxt": `instance_group { count: ${count} }` });
      expect(server.modelConfig("m").instance_group[0].count).toBe(count);
      expect(await Promise.all([factorOf(server, "m"), factorOf(server, "m")])).toEqual([2, 2]);
    }
    const reply = await fetch(`http://${(await server.listen()).http}/v2/models/m/stats`);
    expect((await reply.json()).model_stats[0].inference_count).toBe(4);
  });

  test("changes no instances if a new version fails", async () => {
    const all = "version_policy { all {} }";
    const server = await serveLoaded(adder("m", 1, all));
    const changes = {
      ...adderConfig("m", `${all} instance_group { count: 2 }`),
      ...adderVersion("m", 2, "broken"),
    };
    await expect(update(server, changes)).rejects.toThrow("version 2 is at UNAVAILABLE state");
    expect([await server.y("m"), server.modelConfig("m").instance_group[0].count]).toEqual([1, 1]);
  });
});

describe("a live sequence", () => {
  test.for(["m", "e"])("stays on the copy that it began on, when sent to %s", async (name) => {
    const server = await serveLoaded({ ...adder("m", 100, STATEFUL), ...chain("e", ["m"]) });
    expect(await server.inSequence(name, 1, 1, START)).toBe(101);
    await update(server, { "m/1/amount": "200" });
    expect(await server.inSequence(name, 2, 1, START)).toBe(201);
    await update(server, adderVersion("m", 2, 300));
    expect(await server.inSequence(name, 3, 1, { ...START, ...END })).toBe(301);
    expect([await server.inSequence(name, 1, 1), await server.inSequence(name, 2, 1)]).toEqual([102, 202]);
    expect(server.began("m.teardown")).toEqual([]);

    expect(await server.inSequence(name, 1, 1, END)).toBe(103);
    await eventually(() => server.began("m.teardown")).toEqual([1, 1]);
    expect(await server.index()).toContain("m 1 UNLOADING");
    expect(await server.inSequence(name, 2, 1, END)).toBe(203);
    await eventually(server.index).toContain("m 1 UNAVAILABLE unloaded");
  });

  test("can name a version that has been replaced, over HTTP too, but no new one can", async () => {
    const server = await serveLoaded(adder("m", 100, STATEFUL));
    await server.inSequence("m", 1, 1, START, 1);
    await update(server, adderVersion("m", 2, 200));
    await expect(server.inSequence("m", 2, 1, START, 1)).rejects.toThrow("version 1 is not at ready state");
    const inputs = [{ name: "x", datatype: "INT32", shape: [1], data: [1] }];
    const reply = await fetch(`http://${(await server.listen()).http}/v2/models/m/versions/1/infer`, {
      method: "POST",
      body: JSON.stringify({ inputs, parameters: { sequence_id: 1, ...END } }),
    });
    expect((await reply.json()).outputs[0].data).toEqual([102]);
  });

  test("is cut short by an unload, in every copy", async () => {
    const server = await serveLoaded(adder("m", 100, STATEFUL));
    await server.inSequence("m", 1, 1, START);
    await update(server, { "m/1/amount": "200" });
    await server.inSequence("m", 2, 1, START);
    await server.unloadModel("m");
    for (const id of [1, 2])
      await expect(server.inSequence("m", id, 1)).rejects.toThrow("no available versions");
    await eventually(() => server.began("m.teardown")).toHaveLength(4);
  });
});

test("equal files give equal revisions in any folder, and anything that could change an answer gives another", async () => {
  async function revisionOf(changes = {}, revisionSalt = "settings") {
    const root = writeTree(adder("m", 1));
    edit(root, changes);
    const log = recordingLog();
    const catalog = new Catalog([new FolderSource(root, undefined, log)], false);
    await catalog.scan();
    const spec = await describeModel("m", {}, undefined, {
      catalog,
      followsChanges: false,
      revisionSalt,
      log,
    });
    expect(await spec.isUnchanged()).toBe(true);
    edit(root, { "m/1/later": "" });
    expect(await spec.isUnchanged()).toBe(false);
    return spec.versions[0].revision;
  }
  const first = await revisionOf();
  for (const same of [
    {},
    { "m/1/__pycache__/a.pyc": "" },
    { "m/0/a": "" },
    adderConfig("m", "instance_group { count: 2 }"),
  ]) {
    expect(await revisionOf(same)).toBe(first);
  }
  const others = [
    { "m/1/amount": "2" },
    { "m/labels": "" },
    { "m/1/node_modules/a.js": "" },
    adderConfig("m", parameter("a", "b")),
  ];
  const revisions = [
    first,
    await revisionOf({}, "other"),
    ...(await Promise.all(others.map((other) => revisionOf(other)))),
  ];
  expect(new Set(revisions).size).toBe(6);
});

describe("before a load", () => {
  const agent = (name, key, value) =>
    `model_repository_agents { agents { name: "${name}" parameters { key: "${key}" value: "${value}" } } }`;
  const digest = (algorithm, text) => createHash(algorithm).update(text).digest("hex");

  test.for(["MD5", "sha256"])("the checksum agent checks a file's %s", async (algorithm) => {
    const server = await serveLoaded(
      adder("m", 7, agent("checksum", `${algorithm}:1/amount`, digest(algorithm, "7"))),
    );
    await expect(update(server, { "m/1/amount": "8" })).rejects.toThrow(
      /config.pbtxt:.*mismatched .* '1\/amount'/,
    );
    expect([await server.y("m"), server.began("m.setup")]).toEqual([7, [1]]);
  });

  test.for([
    [adderConfig("m", agent("checksum", "1/amount", "0")), "must be MD5, SHA256 or SHA512"],
    [adderConfig("m", agent("checksum", "MD5:../other/file", "0")), "stays inside the model's folder"],
    [adderConfig("m", agent("checksum", "MD5:1/absent", "0")), "'1/absent': it does not exist"],
    [adderConfig("m", agent("decrypt", "a", "b")), "the repository agent 'decrypt' is not supported"],
    [adderConfig("m", parameter("TRITON_BATCH_STRATEGY_PATH", "a.so")), "remove TRITON_BATCH_STRATEGY_PATH"],
    [{ "m/batchstrategy.so": "" }, /custom batching libraries are not supported: .*m\/batchstrategy.so/],
    [{ "m/1/batchstrategy.so": "" }, "1/batchstrategy.so"],
  ])("what cannot be honoured is refused by name: %$", async ([changes, message]) => {
    await expect(serveAdders({ ...adder("m", 1), ...changes })).rejects.toThrow(message);
  });

  test.for(["explicit", "on-demand"])(
    "in %s mode, no name reaches outside the repository",
    async (modelControlMode) => {
      const root = writeTree({ ...adder("outside", 1), ...chain("models/e", ["../outside"]) });
      const server = await serveAdders([], { modelRepository: `${root}/models`, modelControlMode });
      await expect(server.loadModel("../outside")).rejects.toThrow("path traversal");
      await expect(server.loadModel("n".repeat(256))).rejects.toThrow("at most 255 bytes");
      await expect(server.loadModel("e")).rejects.toThrow("contains models that are not available");
      for (const name of ["../outside", `${root}/outside`, "..", ""]) {
        await expect(server.y(name)).rejects.toMatchObject({ code: "not_found" });
      }
      expect(server.began("outside.setup")).toEqual([]);
    },
  );
});
