import { describe, expect, test } from "vitest";
import { factorOf, modelTree, onnx } from "../backends/onnx/models.js";
import { serveTree } from "./support.js";

/** Version 10 triples, and the others double. As text, "10" would sort first. */
const versioned = (policy) => ({
  "m/config.pbtxt": `version_policy { ${policy} }`,
  "m/0/model.onnx": onnx("double"),
  "m/2/model.onnx": onnx("double"),
  "m/9/model.onnx": onnx("double"),
  "m/10/model.onnx": onnx("triple"),
});

describe("a version policy", () => {
  test.for([
    ["", ["10"]],
    ["latest { num_versions: 2 }", ["9", "10"]],
    ["latest { num_versions: 50 }", ["0", "2", "9", "10"]],
    ["all {}", ["0", "2", "9", "10"]],
    ["specific { versions: [9, 0, 9] }", ["0", "9"]],
  ])("of '%s' serves %j", async ([policy, versions]) => {
    const server = await serveTree(versioned(policy));
    expect(server.modelMetadata("m").versions).toEqual(versions);
    expect(await server.repositoryIndex()).toEqual(
      versions.map((version) => ({ name: "m", version, state: "READY" })),
    );
  });

  test("leaves a request the highest version, or the one that it names", async () => {
    const server = await serveTree(versioned("specific { versions: [0, 10] }"));
    expect([await factorOf(server, "m"), await factorOf(server, "m", 0)]).toEqual([3, 2]);
    await expect(factorOf(server, "m", 9)).rejects.toMatchObject({
      code: "not_found",
      message: "Request for unknown model: 'm' version 9 is not found",
    });
  });

  test("skips a listed version that has no folder, with a warning", async () => {
    const server = await serveTree(versioned("specific { versions: [2, 3] }"));
    expect(server.modelMetadata("m").versions).toEqual(["2"]);
    expect(server.logged.warn).toEqual(["model 'm' has no folder for version 3"]);
  });

  test.for(["specific { versions: 3 }", "specific {}", "latest { num_versions: 0 }"])(
    "of '%s', which selects nothing, fails the load",
    async (policy) => {
      await expect(serveTree(versioned(policy))).rejects.toThrow(/selects none.*: 0, 2, 9, 10$/);
    },
  );

  test("never opens a version that it leaves out", async () => {
    const server = await serveTree({ ...versioned(""), "m/2/model.onnx": "broken" });
    expect(await factorOf(server, "m")).toBe(3);
  });

  test("serves none of its versions if one fails", async () => {
    const server = await serveTree({ ...versioned("all {}"), "m/2/model.onnx": "" }, { exitOnError: false });
    await expect(factorOf(server, "m")).rejects.toThrow("has no available versions");
  });
});

describe("a folder that is nearly a version", () => {
  test.for(["01", "v1", "V1", "version_1", "1.0", "1 "])("is explained when it is '%s'", async (folder) => {
    await expect(serveTree({ [`m/${folder}/model.onnx`]: onnx("double") })).rejects.toThrow(
      new RegExp(`the folder '${folder}' is not a version.*rename it to '1'`),
    );
  });

  test("gets a warning when a real version is served in its place", async () => {
    const server = await serveTree({ ...modelTree("double"), "m/02/model.onnx": onnx("triple") });
    expect(await factorOf(server, "m")).toBe(2);
    expect(server.logged.warn).toEqual([expect.stringContaining("rename it to '2'")]);
  });
});
