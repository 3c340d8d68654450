import { join } from "node:path";
import { completeConfig, requireCompleteConfig } from "../../config/complete.js";
import { checkAgainstSignature } from "../../config/match-signature.js";
import { invalidArgument, messageOf } from "../../core/error.js";
import { prestartThread, ThreadTask } from "../../platform/compute-threads.js";
import type { Backend, BackendModel, LoadContext } from "../contract.js";
import { JoinedInstance } from "../joined-instance.js";
import { sharedEnvironment } from "./environment.js";
import { findModelFile } from "./model-file.js";
import { OnnxRunner } from "./runner.js";
import type { closeSession, openSession } from "./session.js";
import { sessionSettings } from "./settings.js";

const openOnThread = new ThreadTask<typeof openSession>("backends/onnx/session.js", "openSession");
const closeOnThread = new ThreadTask<typeof closeSession>("backends/onnx/session.js", "closeSession");

async function open(context: LoadContext): Promise<BackendModel> {
  const { config, log } = context;
  prestartThread();
  const path = await findModelFile(join(context.versionDirectory, config.default_model_filename));
  const { env, globalThreadPool } = sharedEnvironment(context);
  const settings = sessionSettings(context, globalThreadPool);
  const opened = await openOnThread.run({ env, path, settings }).catch((cause: unknown) => {
    throw invalidArgument(`ONNX Runtime cannot load ${path}: ${messageOf(cause)}`);
  });
  const runner = new OnnxRunner(opened, config.name);
  const close = () => {
    runner.close();
    return closeOnThread.run({ session: opened.session, runOptions: opened.runOptions });
  };

  // A config that lists the outputs has said for itself whether they follow the batch.
  const doubtful = config.output.length === 0 ? opened.sizedByData[0] : undefined;
  try {
    if (context.autoComplete) completeConfig(config, opened.signature, context);
    else requireCompleteConfig(config, opened.signature);
  } catch (error) {
    await close();
    throw error;
  }
  // One session serves every instance, so the weights are in memory once.
  let shared: JoinedInstance | undefined;
  const share = () => {
    checkAgainstSignature(config, opened.signature);
    const instance = new JoinedInstance(runner, config, log, opened.signature);
    if (doubtful !== undefined && config.dynamic_batching && config.max_batch_size > 1) {
      instance.stopJoining(
        `has an output '${doubtful}' whose rows may depend on the data, so its requests run one at a ` +
          "time; if it has one row for each input row, list the outputs in its config",
      );
    }
    return instance;
  };
  return {
    joinsRequests: true,
    async start(identities) {
      shared ??= share();
      const execute = shared.execute.bind(shared);
      return identities.map(() => ({ execute }));
    },
    close,
  };
}

export const onnxBackend: Backend = { open };
