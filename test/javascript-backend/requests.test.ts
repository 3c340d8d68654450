import { expect, test } from "vitest";
import { runScript } from "../embedding/script.js";
import { plain, writeTree } from "../repository/support.js";
import { ABORTED, failure, model, row, start, x } from "./support.js";

test("a request has its id, parameters, strings and optional inputs, and the state of setup", async () => {
  const server = await start({
    "m/config.pbtxt": 'parameters { key: "greeting" value { string_value: "hello" } }',
    "m/3/model.js": model(
      `inputs: { names: { datatype: "BYTES", dims: [-1] }, x: { datatype: "INT32", dims: [1], optional: true } },
      outputs: { seen: { datatype: "BYTES", dims: [-1] } },
      setup: async ({ config, parameters, version, modelDirectory, versionDirectory }) =>
        [config.name, parameters.greeting, String(version), modelDirectory, versionDirectory],
      execute: ({ id, parameters, inputs, state }) =>
        ({ seen: [...state, id, inspect(parameters), String(inputs.x), ...inputs.names.strings] })`,
      'import { inspect } from "node:util";',
    ),
  });
  const names = ["\ufeffZoë 🙂", ""];
  const parameters = { big: 2n ** 60n + 1n, half: 0.5, priority: 1 };
  const { outputs } = await server.infer("m", { names: { data: names } }, { id: "r1", parameters });
  expect(plain(outputs.seen).data).toEqual([
    ...["m", "hello", "3", `${server.root}/m`, `${server.root}/m/3`],
    ...["r1", "{ big: 1152921504606846977n, half: 0.5, priority: 1n }", "undefined", ...names],
  ]);
});

test("outputs may be single values, arrays or shaped, and mistakes in them are named", async () => {
  const server = await start({
    "m/1/model.js": model(`maxBatchSize: 4,
      outputs: {
        y: { datatype: "INT32", dims: [-1, 2] }, grid: { datatype: "FP16", dims: [-1, -1] },
        word: { datatype: "BYTES", dims: [1] }, flag: { datatype: "BOOL", dims: [1] },
      },
      execute({ inputs }) {
        const good = { y: [1, 2, 3, 4], grid: { data: [0.5], shape: [1, 1, 1] }, word: "hi", flag: true };
        return [
          good, undefined, { ...good, y: undefined }, { ...good, words: "" }, { ...good, y: [1, 2, 3] },
          { ...good, y: [1, 2.5] }, { ...good, grid: [1] }, { ...good, y: { data: [1, 2], datatype: "FP32" } },
          { ...good, y: { data: [1, 2, 3], shape: [1, 1, 3] } },
        ][inputs.x.data[0]];
      }`),
  });
  const { outputs } = await server.infer("m", row(0));
  expect(Object.values(outputs).map(plain)).toEqual([
    { shape: [1, 2, 2], data: [1, 2, 3, 4] },
    { shape: [1, 1, 1], data: [0.5] },
    { shape: [1, 1], data: ["hi"] },
    { shape: [1, 1], data: [1] },
  ]);
  const mistakes = [
    "model 'm' gave undefined in place of an object that holds its outputs by name",
    "model 'm' gave no output 'y'",
    "model 'm' gave the undeclared output 'words'; did you mean 'word'?",
    "model 'm' gave a wrong output 'y': 3 elements do not fit the shape [1,-1,2]",
    "model 'm' gave a wrong output 'y': element 1 does not fit INT32",
    "model 'm' gave a wrong output 'grid': more than one dimension of [1,-1,-1] varies, so give { data, shape }",
    "model 'm' gave a wrong output 'y': expected INT32, got 'FP32'",
    "model 'm' returned output 'y' with the shape [1,1,3]",
  ];
  expect(await Promise.all(mistakes.map((_, index) => failure(server.infer("m", row(index + 1)))))).toEqual(
    mistakes.map((message) => ({ code: "internal", message: expect.stringContaining(message) })),
  );
});

test("a NesoError sets the code, and anything else shows the model's own lines", async () => {
  const server = await start({
    "m/1/model.ts": model(
      `execute({ inputs: { x: { data: [n] } } }) {
        if (n === 0) throw new NesoError("permission_denied", "not for you");
        if (n === 1) throw { status: 7 };
        if (n === 2) throw new Error("outer", { cause: new RangeError("inner") });
        return explode();
      }`,
      'import { explode } from "./helper";',
    ),
    "m/1/helper.ts": `interface Spans {
      lines: true;
    }
    enum Too {
      A,
    }
    export function explode(): never {
      throw new TypeError("boom");
    }`,
  });
  const [coded, object, caused, typed] = await Promise.all(
    [0, 1, 2, 3].map((n) => failure(server.y("m", x(n)))),
  );
  expect(coded).toEqual({ code: "permission_denied", message: "not for you" });
  expect(object).toEqual({ code: "internal", message: "model 'm' threw { status: 7 }" });
  expect(caused.message).toMatch(/Error: outer\n.*model.ts:5:\d+\)\nCaused by RangeError: inner\n/);
  expect(typed.code).toBe("internal");
  expect(typed.message.replaceAll(/:\d+\)/g, ")").split("\n")).toEqual([
    "model 'm' threw TypeError: boom",
    `    at explode (${server.root}/m/1/helper.ts:8)`,
    `    at Object.execute (${server.root}/m/1/model.ts:6)`,
  ]);
});

test("a batch function fails one request with an Error, and all by throwing or miscounting", async () => {
  const server = await start({
    "m/1/model.js": model(`maxBatchSize: 8, executeBatch({ requests }) {
      const values = requests.map(({ inputs }) => inputs.x.data[0]);
      if (values.includes(-1)) throw new NesoError("unavailable", "later");
      if (values.includes(-2)) return [{ y: 0 }];
      const errors = { 1: new NesoError("invalid_argument", "one"), 2: new Error("two") };
      return values.map((n) => errors[n] ?? { y: n * 10 + requests.length });
    }`),
  });
  const batch = (...values) => Promise.all(values.map((n) => server.y("m", row(n)).catch((e) => e.message)));
  expect(await batch(5, 1, 2, 6)).toEqual([54, "one", expect.stringContaining("threw Error: two"), 64]);
  expect(await batch(5, -1)).toEqual(["later", "later"]);
  expect(await batch(5, -2)).toEqual(Array(2).fill(expect.stringContaining("1 results for a batch of 2")));
});

test.for([false, true])("tensors are the model's own copies (inline: %s)", async (inline) => {
  const folder = writeTree({
    "m/1/model.js": model(`inline: ${inline},
      inputs: { x: { datatype: "INT32", dims: [-1] } }, outputs: { y: { datatype: "INT32", dims: [-1] } },
      setup: () => ({}),
      execute({ inputs, state }) {
        const y = state.kept ?? inputs.x.data.slice();
        state.kept = inputs.x.data;
        setImmediate(() => y.fill(-1));
        return { y };
      }`),
  });
  const seen = await runScript(
    `const server = await createServer({ modelRepository: input });
    const seen = [];
    for (const n of [1, 2, 3]) {
      const { outputs } = await server.infer("m", { x: { data: new Int32Array(500_000).fill(n) } });
      seen.push([...new Set(outputs.y.data)]);
    }
    await server.close();
    console.log(JSON.stringify(seen));`,
    { input: folder },
  );
  expect(seen).toEqual([[1], [1], [2]]);
});

test("cancelling a request aborts its signal", async () => {
  const server = await start({
    "m/1/model.js": model(
      `async execute({ signal, log }) {
        log.info("waiting");
        await aborted(signal);
        log.info("aborted as " + signal.reason.code);
        signal.throwIfAborted();
      }`,
      ABORTED,
    ),
  });
  const controller = new AbortController();
  const outcome = failure(server.infer("m", x(1), { signal: controller.signal }));
  await server.heard("waiting");
  controller.abort();
  expect((await outcome).code).toBe("cancelled");
  await server.heard("aborted as cancelled");
});

test("one instance holds maxConcurrentExecutions requests at once", async () => {
  const server = await start({
    "m/1/model.js": model(`maxConcurrentExecutions: 3, setup: () => [],
      async execute({ state }) {
        const together = new Promise((resolve) => state.push(resolve));
        if (state.length === 3) for (const resolve of state.splice(0)) resolve(3);
        return { y: await together };
      }`),
  });
  expect(await Promise.all([1, 2, 3, 4, 5, 6].map((n) => server.y("m", x(n))))).toEqual(Array(6).fill(3));
});
