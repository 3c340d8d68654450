import { NesoError, quote } from "../core/error.js";
import type { Execution } from "../core/host.js";
import type { InferCall, InferRequest, ResponseSink } from "../core/request.js";
import type { Reconciler } from "../repository/reconciler.js";
import { CallGraph } from "./call-graph.js";
import type { ServedModel } from "./served-model.js";

/** Requests that models send to other models. They are queued, batched and counted like any other. */
export class ModelCalls {
  readonly #models: Reconciler<ServedModel>;
  readonly #graph = new CallGraph();

  constructor(models: Reconciler<ServedModel>) {
    this.#models = models;
  }

  infer(caller: string, request: InferRequest, sink: ResponseSink, holds: readonly Execution[]): InferCall {
    const model = this.#resolve(request);
    if (this.#graph.wouldDeadlock(model, holds)) {
      throw new NesoError(
        "internal",
        `the call from model '${caller}' to model '${request.modelName}' could never finish: the calls form a ` +
          `cycle in which every instance of '${request.modelName}' is waiting. Break the cycle, or give that ` +
          "model more instances",
      );
    }
    const call = model.infer(request, {
      streaming: sink.streaming,
      send: (response, final) => {
        if (final) this.#graph.remove(call, holds);
        return sink.send(response, final);
      },
      fail: (error, final) => {
        if (final) this.#graph.remove(call, holds);
        return sink.fail(error, final);
      },
    });
    this.#graph.add(call, holds);
    return call;
  }

  #resolve({ modelName, modelVersion }: InferRequest): ServedModel {
    try {
      return this.#models.resolve(modelName, modelVersion);
    } catch (error) {
      const { code, message } = error as NesoError;
      throw new NesoError(code, `Model ${quote(modelName)} is not ready. ${message}`);
    }
  }
}
