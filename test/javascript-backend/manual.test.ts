import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../../scripts/python-environment.js";
import { linkTo, plain, serve, writeTree } from "../repository/support.js";
import { failure } from "./support.js";

const PAGE = readFileSync(join(ROOT, "docs/typescript-models.md"), "utf8");
const SNIPPETS = Object.fromEntries(
  [...PAGE.matchAll(/```ts\n\/\/ (\S+)\n(.*?)```/gs)].map(([, path, source]) => [path, source]),
);

test("the manual's models compile against the package, and work", async () => {
  expect(Object.keys(SNIPPETS)).toHaveLength(PAGE.split("```ts").length - 1);
  const root = writeTree({
    ...SNIPPETS,
    "package.json": '{ "type": "module" }',
    "node_modules/neso": linkTo(ROOT),
    "node_modules/@types": linkTo(join(ROOT, "node_modules/@types")),
    "tsconfig.json": JSON.stringify({ extends: join(ROOT, "tsconfig.json"), include: ["models"] }),
  });
  const { status, stdout } = spawnSync(join(ROOT, "node_modules/.bin/tsc"), ["-p", root], {
    encoding: "utf8",
  });
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });

  const server = await serve({ modelRepository: join(root, "models") });
  const indexes = async (text) =>
    (await server.infer("pipeline", { text: { data: [text] } })).outputs.indexes;
  expect(plain(await indexes("world hello world")).data).toEqual([1, 0, 1]);
  expect(await failure(indexes("goodbye"))).toEqual({ code: "invalid_argument", message: "unknown word" });

  const [, path, body] = PAGE.match(/curl localhost:8000(\S+) \\\n +-d '(.*)'/);
  const response = await fetch(`http://${(await server.listen()).http}${path}`, { method: "POST", body });
  expect((await response.json()).outputs[0].data).toEqual(["HELLO"]);
});
