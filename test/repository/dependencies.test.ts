// Ensembles and the models of their steps, as each comes, changes and goes.
import { expect, onTestFinished, test } from "vitest";
import { PYTHON } from "../../scripts/python-environment.js";
import { createClient } from "../../src/client/index.js";
import { connectGrpc } from "../support/grpc.js";
import { call } from "../support/http.js";
import { eventually } from "../support/shared-server.js";
import { modelFiles, PYTHON_PREAMBLE } from "../workers/models.js";
import { adder, adderConfig, chain, serveAdders } from "./adders.js";

const EXPLICIT = { modelControlMode: "explicit" };
const NESTED = {
  ...adder("p", 1),
  ...adder("q", 10),
  ...chain("inner", ["q"]),
  ...chain("e", ["p", "inner"]),
};

test.for([{}, { modelControlMode: "poll" }, { ...EXPLICIT, loadModels: ["e"] }])(
  "parts load first, and once, with one load at a time and %j",
  async (options) => {
    const server = await serveAdders(
      { ...NESTED, ...chain("a", ["e", "q"]) },
      { modelLoadThreadCount: 1, ...options },
    );
    expect(await server.y("e")).toBe(11);
    expect([server.began("p.setup"), server.began("q.setup")]).toEqual([[1], [1]]);
  },
);

test.for([{}, { modelControlMode: "poll" }])("a cycle is refused by name, with %j", async (options) => {
  const tree = { ...chain("a", ["b"]), ...chain("b", ["a"]), ...chain("self", ["self"]) };
  const server = await serveAdders(tree, { exitOnError: false, ...options });
  const [a, b, self] = await server.index();
  for (const row of [a, b])
    expect(row).toMatch(/circular dependency: ('a' needs 'b' needs 'a'|'b' needs 'a' needs 'b')/);
  expect(self).toContain("circular dependency: 'self' needs 'self'");
});

test("an update that would close a cycle is refused, and the old copies serve", async () => {
  const server = await serveAdders(NESTED, { ...EXPLICIT, loadModels: ["e"] });
  server.edit(chain("inner", ["e"]));
  await expect(server.loadModel("inner")).rejects.toThrow("'inner' needs 'e' needs 'inner'");
  expect(await server.y("e")).toBe(11);
});

test("a missing or failed part is named, and the ensemble comes up when it does", async () => {
  const server = await serveAdders(chain("e", ["p"]), EXPLICIT);
  await expect(server.loadModel("e")).rejects.toThrow(
    /contains models that are not available.*'p' is not found/,
  );
  server.edit(adder("p", "broken"));
  await expect(server.loadModel("e")).rejects.toThrow(
    /contains models that are not available.*amount is no number/s,
  );
  server.edit(adder("p", 3));
  await server.loadModel("p");
  expect([await server.y("e"), await server.isReady()]).toEqual([3, true]);
});

test("losing a part unloads the ensembles above it, until it is back", async () => {
  const server = await serveAdders(NESTED, { ...EXPLICIT, loadModels: ["e"] });
  await server.unloadModel("q");
  expect([await server.ready(), await server.isReady()]).toEqual([["p"], true]);
  await expect(server.y("e")).rejects.toThrow("'e' has no available versions");
  await server.loadModel("q");
  expect(await server.y("e")).toBe(11);

  await server.unloadModel("e");
  await server.unloadModel("q");
  await server.loadModel("q");
  expect(await server.ready()).toEqual(["inner", "p", "q"]);
});

test("an updated part is checked against its ensembles", async () => {
  const server = await serveAdders(NESTED, { ...EXPLICIT, loadModels: ["e"] });
  server.edit({ "q/1/amount": "20" });
  await server.loadModel("e");
  expect(await server.y("e")).toBe(21);

  const { "p/config.pbtxt": fitting } = adderConfig("p");
  server.edit({ "p/config.pbtxt": fitting.replace("TYPE_INT32", "TYPE_FP32") });
  await server.loadModel("p");
  expect((await server.index())[0]).toMatch(/^e 1 UNAVAILABLE .*inconsistent data type/);
  await expect(server.y("e")).rejects.toThrow("has no available versions");
  server.edit({ "p/config.pbtxt": fitting });
  await server.loadModel("p");
  expect([await server.y("e"), await server.isReady()]).toEqual([21, true]);
});

test("an accepted request finishes, inner ensembles too, while everything is unloaded", async () => {
  const server = await serveAdders(NESTED, { ...EXPLICIT, loadModels: ["e"] });
  const release = server.hold("p.execute");
  const accepted = server.y("e");
  await server.unloadModel("e", { unloadDependents: true });
  expect(await server.ready()).toEqual([]);
  release();
  expect(await accepted).toBe(11);
  await eventually(() => server.began("q.teardown")).toEqual([1]);
});

const UNLOADER = `${PYTHON_PREAMBLE}
class TritonPythonModel:
    def execute(self, requests):
        pb.unload_model("e", unload_dependents=True)
        return [answer([0])]
`;

const WAYS = {
  library: (server) => server.unloadModel("e", { unloadDependents: true }),
  HTTP: async (server) =>
    createClient(`http://${(await server.listen()).http}`).unloadModel("e", { unloadDependents: true }),
  async gRPC(server) {
    const grpc = connectGrpc((await server.listen()).grpc);
    onTestFinished(grpc.close);
    const parameters = { unload_dependents: { bool_param: true } };
    expect((await grpc.call("RepositoryModelUnload", { model_name: "e", parameters })).status).toBe("OK");
  },
  async Python(server) {
    await server.loadModel("unloader");
    await server.y("unloader");
    await server.unloadModel("unloader");
  },
};

test.for(Object.keys(WAYS))(
  "unload_dependents from %s takes only the parts that nothing else wants",
  async (way) => {
    const tree = {
      ...NESTED,
      ...adder("shared", 0),
      ...chain("e", ["p", "inner", "shared"]),
      ...chain("other", ["shared"]),
      ...modelFiles("unloader", "python", UNLOADER),
    };
    const backendConfig = { python: { "python-runtime": PYTHON } };
    const server = await serveAdders(tree, { ...EXPLICIT, loadModels: ["e", "other"], backendConfig });
    await server.loadModel("p");
    await WAYS[way](server);
    expect(await server.ready()).toEqual(["other", "p", "shared"]);
  },
);

test("a plain unload leaves the parts, and a flag that is no boolean is refused", async () => {
  const server = await serveAdders(NESTED, { ...EXPLICIT, loadModels: ["e"] });
  const body = JSON.stringify({ parameters: { unload_dependents: "yes" } });
  const reply = await call((await server.listen()).http, "/v2/repository/models/e/unload", { body });
  expect([reply.status, reply.json.error]).toEqual([400, "'unload_dependents' must be true or false"]);
  await server.unloadModel("e");
  expect(await server.ready()).toEqual(["inner", "p", "q"]);
});

test("with namespacing, an ensemble prefers its own repository, and a shared name is ambiguous", async () => {
  const server = await serveAdders(
    [
      { ...adder("p", 1), ...chain("first", ["p", "only"]) },
      { ...adder("p", 2), ...adder("only", 10), ...chain("second", ["p"]) },
      chain("third", ["p"]),
    ],
    { ...EXPLICIT, modelNamespacing: true, loadModels: ["first", "second"] },
  );
  expect([await server.y("first"), await server.y("second"), await server.y("only")]).toEqual([11, 2, 10]);
  const ambiguous = `the model name 'p' is ambiguous: it is in ${server.roots[0]} and ${server.roots[1]}`;
  await expect(server.y("p")).rejects.toMatchObject({ code: "invalid_argument", message: ambiguous });
  await expect(server.loadModel("third")).rejects.toThrow(ambiguous);
  await expect(server.y("absent")).rejects.toThrow("'absent' is not found");

  const { text } = await call((await server.listen()).metrics, "/metrics");
  for (const root of server.roots.slice(0, 2)) {
    expect(text).toContain(`nv_inference_request_success{model="p",namespace="${root}",version="1"} 1`);
  }
  await server.unloadModel("p");
  expect(await server.ready()).toEqual(["only"]);
  await server.loadModel("p");
  expect([await server.y("first"), await server.y("second")]).toEqual([11, 2]);
});
