// Runs the probe against one server, from the server's start to its end.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { PYTHON, ROOT } from "../../scripts/python-environment.js";
import { launchNeso, launchTriton } from "./servers.js";

const HERE = join(ROOT, "test", "comparison");
const TRITON_ATTEMPTS = 3;

async function probe(description) {
  const { stdout } = await promisify(execFile)(PYTHON, ["-B", "-m", "probe", JSON.stringify(description)], {
    cwd: HERE,
    env: { ...process.env, no_grpc_proxy: "127.0.0.1" },
    maxBuffer: 1 << 26,
  }).catch((error) => {
    // The probe names each case as it begins it.
    throw new Error(`the probe of ${description.name} did not finish:\n${error.stderr.slice(-3000)}`);
  });
  return JSON.parse(stdout);
}

/** Fails if the server did not last until it was stopped. */
async function withServer(launch, flags, use) {
  const server = await launch(flags);
  const [used] = await Promise.allSettled([use(server.addresses)]);
  const { status, output } = await server.stop();
  const problems = used.status === "rejected" ? [used.reason.message] : [];
  if (status !== 0) problems.push(`the server ended with ${status}:\n${output.slice(-4000)}`);
  if (problems.length > 0) throw new Error(problems.join("\n"));
  return used.value;
}

async function observe(name, launch) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "neso-comparison-")));
  try {
    const [models, noModels] = [join(folder, "models"), join(folder, "empty")];
    cpSync(join(HERE, "models"), models, { recursive: true });
    mkdirSync(noModels);
    const loaded = readdirSync(models).filter((model) => !model.startsWith("spare"));
    const flags = [
      `--model-repository=${models}`,
      "--model-control-mode=explicit",
      ...loaded.map((model) => `--load-model=${model}`),
    ];
    return await withServer(launch, [`--model-repository=${noModels}`], (fixed) =>
      withServer(launch, flags, (main) => probe({ name, ...main, fixed })),
    );
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Each gives, by the name of each case, what was `observed` or the probe's own `crash`. */
export const observeNeso = () => observe("neso", launchNeso);

/** Triton cannot pick its own ports, and now and then it crashes or hangs. */
export async function observeTriton(attempts = TRITON_ATTEMPTS) {
  try {
    return await observe("triton", launchTriton);
  } catch (error) {
    if (attempts === 1) throw error;
    console.warn(`Starting again: ${error.message}`);
    return observeTriton(attempts - 1);
  }
}
