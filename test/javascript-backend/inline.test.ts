// Inline models register module hooks, so each test has a process of its own.
import { expect, test } from "vitest";
import { runScript } from "../embedding/script.js";
import { writeTree } from "../repository/support.js";
import { model } from "./support.js";

/** `source` has `open()`, `y(server, model)` and `logged` in scope, and returns the result. */
function run(tree, source) {
  return runScript(
    `const logged = [];
    const write = (line) => logged.push(line);
    const log = { debug() {}, info: write, warn: write, error: write };
    const open = () => createServer({ modelRepository: input, log });
    const y = async (server, model, options) =>
      (await server.infer(model, { x: { data: Int32Array.of(200) } }, options)).outputs.y.data[0];
    console.log(JSON.stringify(await (async () => { ${source} })()));`,
    { input: writeTree(tree) },
  );
}

test("inline models run in the server's process, where they call, stream and tear down", async () => {
  const result = await run(
    {
      "pid/1/model.ts": model(`inline: true, execute: () => ({ y: process.pid as number }),
        teardown() { globalThis.tornDown = true; }`),
      "counter/1/model.js": model(`inline: true, async *stream({ inputs }) {
        for (let y = 0; y < inputs.x.data[0]; y++) yield { y };
      }`),
      "sum/1/model.js": model(`inline: true, async execute({ inputs, infer, inferStream }) {
        let y = (await infer("pid", inputs)).outputs.y.data[0] - process.pid;
        for await (const { outputs } of inferStream("counter", inputs)) y += outputs.y.data[0];
        return { y };
      }`),
    },
    `const server = await open();
    const result = { here: (await y(server, "pid")) === process.pid, sum: await y(server, "sum") };
    await server.close();
    return { ...result, tornDown: globalThis.tornDown };`,
  );
  expect(result).toEqual({ here: true, sum: 19_900, tornDown: true });
});

test("loading an inline model again reads its changed files", async () => {
  const result = await run(
    {
      "m/1/model.ts": model("inline: true, execute: () => ({ y: n })", 'import { n } from "./n";'),
      "m/1/n.ts": "export const n: number = 1;",
    },
    `const { writeFileSync } = await import("node:fs");
    const seen = [];
    for (const next of [2, 3]) {
      const server = await open();
      seen.push(await y(server, "m"));
      await server.close();
      writeFileSync(input + "/m/1/n.ts", "export const n: number = " + next);
    }
    return seen;`,
  );
  expect(result).toEqual([1, 2]);
});

test("a timeout warns that it cannot stop inline code, and abandons code that waits", async () => {
  const { code, logged, events } = await run(
    {
      "m/1/model.js": model(
        `inline: true, executionTimeoutMs: 20,
        teardown() { globalThis.events.push("torn down"); },
        async execute({ signal }) {
          signal.onabort = () => globalThis.events.push("aborted");
          await new Promise(() => {});
        }`,
      ),
    },
    `globalThis.events = [];
    const server = await open();
    const code = await y(server, "m").catch((error) => error.code);
    while (events.length < 2) await new Promise(setImmediate);
    await server.close();
    return { code, logged, events: events.slice(0, 2) };`,
  );
  expect({ code, events }).toEqual({ code: "unavailable", events: ["aborted", "torn down"] });
  expect(logged.join("\n")).toContain("an execution timeout cannot stop inline code");
});
