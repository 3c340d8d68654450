// A model whose workers are Python processes.
import { invalidArgument, NesoError } from "../../core/error.js";
import { packagePath } from "../../platform/package-files.js";
import type { RuntimeName } from "../../platform/runtimes.js";
import { spawnWorker } from "../../workers/spawn.js";
import { type BackendModel, type LoadContext, threadsPerInstance } from "../contract.js";
import { chooseInterpreter, type Interpreter } from "./interpreter.js";
import { openRemoteModel, type RemoteFramework } from "./model.js";
import { logOutput } from "./output.js";

/** Numerical libraries size their pools by the machine's cores, whatever share of them is ours. */
const THREAD_VARIABLES = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"];

export interface PythonRuntime {
  /** Also what python/neso_worker/__main__.py knows it by. */
  readonly name: RuntimeName;
  /** What the interpreter must be able to import. */
  readonly package: string;
  /** Lines that it prints when all is well. */
  readonly chatter?: RegExp;
  /** Defaults for a worker that has this many threads. */
  env(threads: string): NodeJS.ProcessEnv;
}

function explainMissing(error: NesoError, { name }: PythonRuntime, { isDefault }: Interpreter): NesoError {
  const setUp = `run 'neso setup ${name}'`;
  const fix = isDefault ? setUp : `install it there, or ${setUp} and stop naming that interpreter`;
  return invalidArgument(`${error.message}; ${fix}`);
}

/** With a `runtime` the file is that framework's, and otherwise a Python model. */
export async function openPythonModel(
  context: LoadContext,
  modelFile: string,
  runtime?: PythonRuntime,
  framework?: RemoteFramework,
): Promise<BackendModel> {
  const interpreter = await chooseInterpreter(context, runtime?.name);
  const [command, ...leading] = interpreter.command;
  const args = [...leading, "-u", packagePath("python/neso_worker/__main__.py")];
  if (runtime) args.push(runtime.name, runtime.package);

  const model = await openRemoteModel(context, {
    modelFile,
    framework,
    needsStreamBound: true,
    connect(instanceName, _imported, placement) {
      const threads = process.env.OMP_NUM_THREADS ?? String(threadsPerInstance(context.config, placement));
      const env = {
        ...Object.fromEntries(THREAD_VARIABLES.map((name) => [name, threads])),
        ...runtime?.env(threads),
        ...process.env,
        ...interpreter.env,
      };
      const onOutput = logOutput(context.log, instanceName, runtime?.chatter);
      return spawnWorker({ command, args, env, placement, onOutput });
    },
  }).catch(async (error: unknown) => {
    await interpreter.release?.();
    const isMissing = runtime && error instanceof NesoError && error.code === "not_found";
    throw isMissing ? explainMissing(error, runtime, interpreter) : error;
  });
  return {
    start: (identities, availabilityChanged) => model.start(identities, availabilityChanged),
    isReady: () => model.isReady!(),
    close: () => model.close().finally(interpreter.release),
  };
}
