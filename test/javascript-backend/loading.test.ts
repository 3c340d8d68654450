import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { linkTo } from "../repository/support.js";
import { DOUBLE, loadErrors, model, PORTS, start, x } from "./support.js";

test("loads TypeScript with every way of importing, and writes nothing", async () => {
  const tree = {
    "m/package.json": '{ "type": "commonjs" }',
    "m/1/model.ts": `
      import { defineModel, NesoError } from "neso/model";
      import { NesoError as FromRoot } from "neso";
      import { a, Shape } from "./a.ts";
      import { b } from "./b.js";
      import { c } from "./c";
      import { d } from "./folder";
      import { e } from "../shared.js";
      import table from "./table.json";
      import old from "./old.cjs";
      import near from "near";
      import { far } from "@scope/far";
      enum Step { Low = 1, High }
      class Box { constructor(private readonly shape: Shape) {} get n() { return this.shape.n; } }
      const { late } = await import("./late");
      const y = [a, b, c, d, e, table.n, old, near, far, Step.High, new Box({ n: 11 }).n, late];
      export default defineModel({
        inputs: {}, outputs: { y: { datatype: "INT32", dims: [-1] } },
        execute: () => ({ y: [...y, Number(NesoError === FromRoot)] satisfies number[] }),
      });`,
    "m/1/a.ts": "export const a: number = 1; export interface Shape { n: number }",
    "m/1/b.ts": "export const b = 2 as const;",
    "m/1/c.mts": "export const c = <number>3;",
    "m/1/folder/index.ts": "export const d = 4;",
    "m/shared.js": "export const e = 5;",
    "m/1/table.json": '{ "n": 6 }',
    "m/1/old.cjs": "module.exports = 7;",
    "m/1/node_modules/near/index.js": "module.exports = require('./inner');",
    "m/1/node_modules/near/inner.js": "module.exports = 8;",
    "m/node_modules/@scope/far/package.json": '{ "type": "module", "exports": "./far.js" }',
    "m/node_modules/@scope/far/far.js": "export const far = 9;",
    "m/1/late.ts": "export const late: number = await Promise.resolve(12);",
  };
  const server = await start(tree);
  const { outputs } = await server.infer("m", {});
  expect([...outputs.y.data]).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 2, 11, 12, 1]);
  const files = readdirSync(server.root, { recursive: true, withFileTypes: true }).filter((f) => f.isFile());
  expect(files).toHaveLength(Object.keys(tree).length);
  expect(server.logged.warn).toEqual([]);
});

test("loads model.js, a file that the config names, and a link in an awkward folder", async () => {
  const named = (file) => `backend: "javascript" default_model_filename: "${file}"`;
  const server = await start({
    "js/package.json": '{ "type": "commonjs" }',
    "js/1/model.js": model(DOUBLE),
    "mts/config.pbtxt": named("main.mts"),
    "mts/1/main.mts": model(DOUBLE, "type T = 1;"),
    "mjs/config.pbtxt": named("main.mjs"),
    "mjs/1/main.mjs": model(DOUBLE),
    "é #%?/blobs/0a1b": model("execute", 'import { execute } from "./beside";'),
    "é #%?/1/model.ts": linkTo("../blobs/0a1b"),
    "é #%?/1/beside.ts": "export const execute = () => ({ y: 6 });",
  });
  for (const name of ["js", "mts", "mjs", "é #%?"]) expect(await server.y(name, x(3))).toBe(6);
});

test("says in which file and line a model fails to import", async () => {
  const errors = await loadErrors({
    "syntax/1/model.ts": 'import "./helper";',
    "syntax/1/helper.ts": "interface A {}\n\nconst a: = 1;",
    "twice/1/model.ts": "type A = 1;\nconst a = 1;\nconst a = 2;",
    "js/1/model.js": "\nconst a: number = 1;",
    "package/1/model.ts": "// A comment.\nimport pad from '@acme/pad/left';\npad();",
    "own/1/package.json": "{}",
    "own/1/model.js": 'import "pad";',
    "file/1/model.js": '\n\nimport "./nothing";',
    "name/1/model.js": '\nimport { nothing } from "neso/model";',
    "throws/1/model.ts": "interface A {\n  a: 1;\n}\nJSON.parse('{');",
  });
  expect(errors).toEqual({
    syntax: expect.stringMatching(/^syntax\/1\/helper.ts:3:\d+: SyntaxError: Unexpected token$/),
    twice: "twice/1/model.ts:3: SyntaxError: Identifier 'a' has already been declared",
    js: expect.stringMatching(/^js\/1\/model.js:2: SyntaxError: [^\n]+$/),
    package:
      "package/1/model.ts:2: cannot find the package '@acme/pad'; run 'npm install @acme/pad' in package",
    own: "own/1/model.js:1: cannot find the package 'pad'; run 'npm install pad' in own/1",
    file: "file/1/model.js:3: cannot find the file './nothing'",
    name: expect.stringMatching(/^name\/1\/model.js:2: SyntaxError: .* export named 'nothing'$/),
    throws: expect.stringMatching(
      /^throws\/1\/model.ts:4: SyntaxError: .*JSON.*\n +at throws\/1\/model.ts:4:\d+$/,
    ),
  });
});

test("says what is wrong with a model's definition or its setup", async () => {
  const errors = await loadErrors({
    "unexported/1/model.js": "export const model = {};",
    "idle/1/model.js": `export default { ${PORTS} };`,
    "both/1/model.js": model(`${DOUBLE}, async *stream() {}`),
    "typo/1/model.js": model(`${DOUBLE}, maxBatchsize: 4`),
    "count/1/model.js": model(`${DOUBLE}, instances: 0`),
    "type/1/model.js": model(`${DOUBLE}, inputs: { x: { datatype: "float32", dims: [1] } }`),
    "setup/1/model.js": model(`${DOUBLE},\nsetup() { throw new Error("no weights"); }`),
    "absent/config.pbtxt": 'backend: "javascript"',
    "absent/1/notes.txt": "",
    "ending/config.pbtxt": 'backend: "javascript" default_model_filename: "model.cjs"',
    "ending/1/model.cjs": "",
  });
  expect(errors).toEqual({
    unexported:
      "unexported/1/model.js: it has no default export; write 'export default defineModel({ ... })'",
    idle: expect.stringContaining("exactly one of execute, executeBatch and stream, and this one has none"),
    both: expect.stringContaining("this one has execute and stream"),
    typo: "typo/1/model.js: unknown option 'maxBatchsize'; did you mean 'maxBatchSize'?",
    count: expect.stringContaining("instances must be a whole number from 1 to 2147483647, not 0"),
    type: expect.stringMatching(/inputs.x.datatype must be one of BOOL, .*, not 'float32'/),
    setup: expect.stringMatching(
      /^setup\/1\/model.js:3: Error: no weights\n +at .*setup\/1\/model.js:3:\d+\)$/,
    ),
    absent: "there is no model file at absent/1/model.ts",
    ending: expect.stringContaining("'model.cjs' must end in one of .ts, .mts, .js, .mjs"),
  });
});
