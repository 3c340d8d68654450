import { createClient, NesoError } from "neso/client";
import { beforeAll, describe, expect, test } from "vitest";
import { pending } from "../support/http.js";
import { SAMPLES } from "../support/samples.js";
import { eventually, serveModels, useServer } from "../support/shared-server.js";
import { bytesOf, pattern, times } from "../support/tensors.js";

const server = useServer();
let client = null;
beforeAll(() => {
  client = createClient(server.http);
});

const row = (data) => ({ IN: { data, shape: [1, data.length] } });
const ONE = row(Int32Array.of(1));
const texts = ({ data }) => data.map((bytes) => new TextDecoder().decode(bytes));

describe("infer", () => {
  test.each(SAMPLES.filter(({ field, datatype }) => field && datatype !== "BYTES"))(
    "sends and returns $datatype as a typed array",
    async ({ model, datatype, array }) => {
      const tensor = { datatype, shape: [2, 2], data: array };
      expect((await client.infer(model, { IN: tensor })).outputs).toEqual({ OUT: tensor });
    },
  );

  test.each(["FP16", "BF16"])("rounds numbers to %s, and widens them again", async (datatype) => {
    const { outputs } = await client.infer(`echo_${datatype}`, {
      IN: { datatype, shape: [1, 3], data: [1.5, 1.0001, -Infinity] },
    });
    expect(outputs.OUT.data).toEqual(Float32Array.of(1.5, 1, -Infinity));
  });

  test("sends strings and bytes", async () => {
    const { outputs } = await client.infer("echo_BYTES", row(["", "é\0", Uint8Array.of(97)]));
    expect(texts(outputs.OUT)).toEqual(["", "é\0", "a"]);
  });

  test("passes on a version, an id and parameters", async () => {
    expect(
      await client.infer("versioned", ONE, { version: 1, id: "é", parameters: { priority: 1, a: 0.5 } }),
    ).toEqual({
      modelName: "versioned",
      modelVersion: 1,
      id: "é",
      parameters: {},
      outputs: { OUT: { datatype: "INT32", shape: [1, 1], data: Int32Array.of(2) } },
    });
  });

  test("asks for some outputs, or for classes", async () => {
    const operand = row(Float32Array.of(1, 2)).IN;
    const some = await client.infer("add_sub", { A: operand, B: operand }, { outputs: ["SUM"] });
    expect(some.outputs).toEqual({ SUM: { datatype: "FP32", shape: [1, 2], data: Float32Array.of(2, 4) } });
    const classes = await client.infer("scores", row(Float32Array.of(0, 2, 1, 0)), {
      outputs: [{ name: "OUT", classification: 2 }],
    });
    expect(texts(classes.outputs.OUT)).toEqual(["2.000000:1:dog", "1.000000:2:piña"]);
  });

  test.each(["café au lait", 'odd"name{a=1}'])("reaches a model called %s", async (name) => {
    expect((await client.infer(name, ONE)).modelName).toBe(name);
  });

  test("keeps large calls apart", async () => {
    const sent = times(16, (seed) => pattern(100_000, seed));
    const results = await Promise.all(sent.map((data) => client.infer("echo_INT32", row(data))));
    expect(
      results.map(({ outputs }, at) => bytesOf(outputs.OUT.data).equals(bytesOf(sent[at]))),
    ).not.toContain(false);
  });

  test.each([
    [{}, null],
    [{ "accept-encoding": "gzip" }, "gzip"],
  ])("with the headers %j gets replies encoded as %s", async (headers, encoding) => {
    let response = null;
    const watching = async (...args) => (response = await fetch(...args));
    const { outputs } = await createClient({ url: server.http, headers, fetch: watching }).infer(
      "echo_INT32",
      ONE,
    );
    expect([response.headers.get("content-encoding"), outputs.OUT.data]).toEqual([encoding, ONE.IN.data]);
  });

  test("takes an aborted request out of the server's queue", async () => {
    const leaving = new AbortController();
    const waiting = client.infer("gate", ONE, { signal: leaving.signal });
    await eventually(() => pending(server, "gate")).toBe(1);
    leaving.abort();
    await expect(waiting).rejects.toMatchObject({ code: "cancelled" });
    await eventually(() => pending(server, "gate")).toBe(0);
  });
});

test("probes answer yes or no", async () => {
  const answers = [
    client.isLive(),
    client.isReady(),
    client.isModelReady("versioned", 2),
    client.isModelReady("versioned", 3),
    client.isModelReady("absent"),
  ];
  expect(await Promise.all(answers)).toEqual([true, true, true, false, false]);
});

test("metadata, config, statistics and the index are read", async () => {
  expect((await client.serverMetadata()).name).toBe("neso");
  expect((await client.modelMetadata("versioned")).versions).toEqual(["1", "2"]);
  expect((await client.modelConfig("gate", 1)).max_batch_size).toBe(4);
  expect((await client.statistics("versioned", 2)).model_stats).toMatchObject([
    { name: "versioned", version: "2" },
  ]);
  const index = await client.repositoryIndex();
  expect(index).toContainEqual({ name: "gate", version: "1", state: "READY" });
  expect((await client.statistics()).model_stats).toHaveLength(index.length);
});

test.each([
  ["not_found", "'absent' is not found", () => client.infer("absent", ONE)],
  ["not_found", "'a/b?c' is not found", () => client.modelMetadata("a/b?c")],
  ["invalid_argument", "but model 'echo_FP32' expects 'FP32'", () => client.infer("echo_FP32", ONE)],
  [
    "invalid_argument",
    "--http-max-input-size",
    () => client.infer("echo_UINT8", row(new Uint8Array(64 << 20))),
  ],
  ["unavailable", "explicit model load / unload is not allowed", () => client.loadModel("gate")],
  ["unavailable", "explicit model load / unload is not allowed", () => client.unloadModel("gate")],
])("a refusal is a NesoError with the code %s and the words %s", async (code, fragment, send) => {
  const error = await send().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(NesoError);
  expect([error.code, error.message]).toEqual([code, expect.stringContaining(fragment)]);
});

test("a server that dies during a call is unavailable", async () => {
  const doomed = await serveModels();
  const failure = createClient(`http://${doomed.http}/`)
    .infer("gate", ONE)
    .catch((thrown) => thrown);
  await eventually(() => pending(doomed, "gate")).toBe(1);
  await doomed.stop("SIGKILL");
  expect(await failure).toMatchObject({ code: "unavailable", message: expect.stringContaining(doomed.http) });
});
