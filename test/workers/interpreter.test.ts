// Which Python runs a model. Each environment here is a script that names itself and runs the real one.
import { execFileSync } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { PYTHON } from "../../scripts/python-environment.js";
import { emptyFolder, writeTree } from "../repository/support.js";
import { eventually } from "../support/shared-server.js";
import { config, modelFiles, PYTHON_PREAMBLE, parameter } from "./models.js";
import { startModels } from "./support.js";

const REPORTER = `${PYTHON_PREAMBLE}
class TritonPythonModel:
    def initialize(self, args):
        self.facts = {"model": args["model_name"], "directory": pb.get_model_dir(), **os.environ}

    def execute(self, requests):
        return [answer(list(json.dumps(self.facts).encode()))]
`;

const reporter = (name, more) => modelFiles(name, "python", REPORTER, more);
const inEnvironment = (name, path) => reporter(name, parameter("EXECUTION_ENV_PATH", path));

const script = (text) => (path) => writeFileSync(path, `#!/bin/sh\n${text}\n`, { mode: 0o755 });
const python = (name) => script(`CHOSEN=${name} exec ${PYTHON} "$@"`);

/** As those of virtualenv and conda, it minds how it is called. */
const ACTIVATE = `if [ "$BASH_SOURCE" = "$0" ] || [ $# -gt 0 ]; then exit 33; fi
export ACTIVATED=$(cd "$(dirname "$BASH_SOURCE")/.." && pwd)`;

const environment = (name) => writeTree({ "bin/python3": python(name), "bin/activate": ACTIVATE });
const archiveOf = (folder) => (path) => execFileSync("tar", ["-czf", path, "-C", folder, "."]);

const facts = async (server, model) => JSON.parse(Buffer.from((await server.ask(model)).data).toString());

async function reasons(server) {
  return Object.fromEntries((await server.post("index")).json.map(({ name, reason }) => [name, reason]));
}

const onPath = (...folders) => ({
  runtime: [],
  env: { PATH: [...folders, process.env.PATH].join(delimiter) },
});

test("the first python3 on PATH is the default", async () => {
  const folders = ["first", "second"].map((name) => writeTree({ python3: python(name) }));
  const server = await startModels(reporter("m"), [], onPath(writeTree(), ...folders));
  expect((await facts(server, "m")).CHOSEN).toBe("first");
});

test("EXECUTION_ENV_PATH beats a .venv, which beats python-runtime, which beats PATH", async () => {
  const folder = environment("folder");
  const server = await startModels(
    {
      ...reporter("plain"),
      ...reporter("venv"),
      "venv/.venv/bin/python": python("venv"),
      ...inEnvironment("both", folder),
      "both/.venv/bin/python": python("venv"),
    },
    [`--backend-config=python,python-runtime=${environment("flag")}/bin/python3`],
    onPath(writeTree({ python3: python("path") })),
  );
  const first = (list) => list.split(delimiter)[0];
  const [plain, venv, both] = await Promise.all(["plain", "venv", "both"].map((name) => facts(server, name)));
  expect([plain.CHOSEN, venv.CHOSEN, both.CHOSEN]).toEqual(["flag", "venv", "folder"]);
  expect(first(venv.PATH)).toBe(join(server.root, "venv/.venv/bin"));
  expect([both.ACTIVATED, first(both.LD_LIBRARY_PATH)]).toEqual([folder, join(folder, "lib")]);
});

test("two models share one unpacked archive, which goes with the last of them", async () => {
  const server = await startModels(
    {
      ...inEnvironment("a", "$$TRITON_MODEL_DIRECTORY/env.tar.gz"),
      "a/env.tar.gz": archiveOf(environment("packed")),
      ...inEnvironment("b", "$$TRITON_MODEL_DIRECTORY/../a/env.tar.gz"),
    },
    ["--model-control-mode=explicit", "--load-model=*"],
  );
  const [unpacked, ...others] = readdirSync(server.temporary);
  expect(others).toEqual([]);
  const expected = { CHOSEN: "packed", ACTIVATED: join(server.temporary, unpacked) };
  for (const name of ["a", "b"]) expect(await facts(server, name)).toMatchObject(expected);

  await server.post("models/a/unload");
  await eventually(() => reasons(server)).toMatchObject({ a: "unloaded" });
  expect(readdirSync(server.temporary)).toEqual([unpacked]);
  await server.post("models/b/unload");
  await eventually(() => readdirSync(server.temporary)).toEqual([]);
});

test("each way of having no usable Python fails the load with its cause, and leaves no files", async () => {
  const own = (name, file) => inEnvironment(name, `$$TRITON_MODEL_DIRECTORY/${file}`);
  const server = await startModels(
    {
      ...own("absent", "env.tar.gz"),
      ...own("corrupt", "env.tar.gz"),
      "corrupt/env.tar.gz": Buffer.from("1f8b0800000000000003deadbeef", "hex"),
      ...own("other_archive", "env.tar.gz"),
      "other_archive/env.tar.gz": archiveOf(writeTree({ "notes.txt": "" })),
      ...own("empty", "env"),
      "empty/env": emptyFolder,
      ...reporter("unrunnable"),
      "unrunnable/.venv/bin/python3": "",
      ...reporter("quits"),
      "quits/.venv/bin/python3": script("echo no libpython >&2; exit 127"),
      ...reporter("flag"),
    },
    ["--exit-on-error=false"],
    { runtime: ["--backend-config=python,python-runtime=/no/such/python"] },
  );
  expect(await reasons(server)).toEqual({
    absent: expect.stringMatching(/EXECUTION_ENV_PATH names .*absent\/env.tar.gz, which does not exist/),
    corrupt: expect.stringMatching(/cannot unpack .*corrupt\/env.tar.gz: \w/),
    other_archive: expect.stringContaining("other_archive/env.tar.gz is not a Python environment"),
    empty: expect.stringContaining("empty/env is not a Python environment"),
    unrunnable: expect.stringContaining(".venv/bin/python3: it is not executable"),
    quits: expect.stringContaining("exited with status 127"),
    flag: expect.stringContaining("cannot start /no/such/python: there is no such program"),
  });
  expect(server.output).toContain("[quits_0] no libpython");
  expect(readdirSync(server.temporary)).toEqual([]);
});

test("with no Python at all, the error lists the ways to name one", async () => {
  const server = await startModels(reporter("m"), ["--exit-on-error=false"], {
    runtime: [],
    env: { PATH: writeTree() },
  });
  expect((await reasons(server)).m).toMatch(
    /python3 on PATH, a .venv .* --backend-config=python,python-runtime=/,
  );
});

test("a Python-based backend serves every model that names it, with the interpreter of Python models", async () => {
  const backends = writeTree({ "custom/model.py": REPORTER });
  const using = (name, backend) => ({ [`${name}/config.pbtxt`]: config(backend), [`${name}/1/weights`]: "" });
  const server = await startModels(
    { ...using("a", "custom"), ...using("b", "custom"), ...using("c", "missing") },
    [`--backend-directory=${backends}`, "--exit-on-error=false"],
    { runtime: [`--backend-config=python,python-runtime=${environment("flag")}`] },
  );
  expect(await reasons(server)).toEqual({
    c: expect.stringContaining(`there is no ${backends}/missing/model.py`),
  });
  for (const model of ["a", "b"]) {
    expect(await facts(server, model)).toMatchObject({
      model,
      directory: join(server.root, model, "1"),
      CHOSEN: "flag",
    });
  }
  expect(readdirSync(join(backends, "custom"))).toEqual(["model.py"]);
});
