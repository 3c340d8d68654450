import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { factorOf, modelTree, onnx } from "../backends/onnx/models.js";
import { emptyFolder, linkTo, serve, serveTree, writeTree } from "./support.js";

const ONLY_M = [{ name: "m", version: "1", state: "READY" }];

test("litter is ignored at every level, without a word", async () => {
  const litter = [".DS_Store", "._m", ".git/HEAD", "__pycache__/a.pyc", ".ipynb_checkpoints/a", "README.md"];
  const paths = ["", "m/", "m/1/"].flatMap((folder) => litter.map((name) => folder + name));
  const server = await serveTree({
    ...Object.fromEntries(paths.map((path) => [path, "litter"])),
    ...modelTree("double"),
    "lost+found": emptyFolder,
    "__MACOSX/m/._1": "",
    "m/1/._model.onnx": "",
    "m/warmup/input": "",
  });
  expect(await server.repositoryIndex()).toEqual(ONLY_M);
  expect(server.logged).toMatchObject({ warn: [], error: [] });
});

test("a Kubernetes volume is served once, under its visible names", async () => {
  const server = await serveTree({
    "..2026_01_31_12_00_00.42/m/1/model.onnx": onnx("double"),
    "..2026_01_31_12_00_00.42/m/config.pbtxt": "max_batch_size: 7",
    "..data": linkTo("..2026_01_31_12_00_00.42"),
    m: linkTo("..data/m"),
  });
  expect(await server.repositoryIndex()).toEqual(ONLY_M);
  expect(server.modelConfig("m").max_batch_size).toBe(7);
});

describe("paths", () => {
  test.for(["my model", "modèle", "模型", "a.b-c_1.0", "100%#?", "__proto__", "constructor"])(
    "may hold '%s'",
    async (name) => {
      const root = writeTree({ [`dépôt 1/${name}/1/model.onnx`]: onnx("double") });
      expect(await factorOf(await serve({ modelRepository: join(root, "dépôt 1/") }), name)).toBe(2);
    },
  );

  test("may be symbolic links at every level", async () => {
    const root = writeTree({
      "store/weights": onnx("triple"),
      "store/settings": "max_batch_size: 7",
      "store/version/model.onnx": linkTo("../weights"),
      "store/model/1": linkTo("../version"),
      "store/model/config.pbtxt": linkTo("../settings"),
      "store/repository/m": linkTo("../model"),
      current: linkTo("store/repository"),
    });
    const server = await serve({ modelRepository: join(root, "current") });
    expect([await factorOf(server, "m"), server.modelConfig("m").max_batch_size]).toEqual([3, 7]);
  });

  test.for(["m", "m/1", "m/config.pbtxt", "m/2"])("that lead nowhere are named: %s", async (path) => {
    const others = path === "m" || path === "m/1" ? {} : modelTree("double");
    const server = await serveTree({ ...others, [path]: linkTo("gone") }, { exitOnError: false });
    expect([...server.logged.error, ...server.logged.warn]).toEqual([
      expect.stringMatching(new RegExp(`/${path}.* a symbolic link that leads nowhere`)),
    ]);
  });
});

describe("several repositories", () => {
  const tree = {
    "a/one/1/model.onnx": onnx("double"),
    "b/two/1/model.onnx": onnx("triple"),
    "c/one/2/model.onnx": onnx("triple"),
  };
  function serveFolders(folders, options) {
    const root = writeTree(tree);
    return serve({ modelRepository: folders.map((folder) => `${root}/${folder}`), ...options });
  }

  test("are served together", async () => {
    const server = await serveFolders(["a", "b"]);
    expect([await factorOf(server, "one"), await factorOf(server, "two")]).toEqual([2, 3]);
  });

  test("count as one when they are the same folder", async () => {
    expect(await factorOf(await serveFolders(["a", "a/", "b/../a"]), "one")).toBe(2);
  });

  test("serve a name that two of them hold from neither, and log both places", async () => {
    const server = await serveFolders(["a", "b", "c"], { exitOnError: false });
    expect(await server.repositoryIndex()).toEqual([
      { name: "one", state: "UNAVAILABLE", reason: "model appears in two or more repositories" },
      { name: "two", version: "1", state: "READY" },
    ]);
    expect(server.logged.error).toEqual([expect.stringMatching(/\/a and .*\/c$/)]);
    await expect(serveFolders(["a", "c"])).rejects.toThrow("failed to load 'one': model appears in two");
  });
});

describe("a wrong layout is explained", () => {
  test.for([
    ["absent", "does not exist"],
    ["m/1/model.onnx", "use 'neso serve FILE'"],
    ["m", "is one model's folder"],
  ])("when the repository is %s", async ([path, explanation]) => {
    const modelRepository = join(writeTree(modelTree("double")), path);
    await expect(serve({ modelRepository, exitOnError: false })).rejects.toThrow(explanation);
  });

  test.for([
    [{ "m/model.onnx": onnx("double") }, "move 'model.onnx' into a version folder"],
    [{ "m/config.pbtxt": "" }, "needs a version folder"],
    [{ "m/1": emptyFolder }, "its version folder is empty"],
    [{ "m/1/best.onnx": onnx("double") }, "rename 'best.onnx' to 'model.onnx'"],
  ])("for %o", async ([tree, explanation]) => {
    await expect(serveTree(tree)).rejects.toThrow(explanation);
  });

  test.for(["m/config.pbtxt.txt", "m/Config.pbtxt", "m/config.pbtx", "m/1/config.pbtxt"])(
    "when the config is %s",
    async (path) => {
      const server = await serveTree({ ...modelTree("double"), [path]: "max_batch_size: 7" });
      expect(server.logged.warn).toEqual([expect.stringContaining(`${path} is ignored`)]);
    },
  );
});
