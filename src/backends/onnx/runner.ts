import { NesoError, toNesoError } from "../../core/error.js";
import { Owner } from "../../core/owner.js";
import { createTensor, formatShape, type Tensor } from "../../core/tensor.js";
import { poison } from "../../platform/buffer-pool.js";
import { ThreadTask } from "../../platform/compute-threads.js";
import { addressOf, copyInto, viewOf } from "../../platform/native.js";
import { InlinePolicy } from "../inline-policy.js";
import type { RunCallback, TensorRunner } from "../joined-instance.js";
import { ortApi } from "./c-api.js";
import { type RunJob, type RunResult, runSession } from "./run.js";
import type { OpenedSession } from "./session.js";

const runOnThread = new ThreadTask<typeof runSession>("backends/onnx/run.js", "runSession");

/** Below this, a copy is cheaper than a view of native memory, which needs a finalizer. */
const LARGEST_COPIED_OUTPUT = 4095;

/** ONNX Runtime reports most inputs that do not suit a graph as general failures. */
const CALLERS_FAULT = /broadcast|dimension|shape|out of (data )?(bounds|range)|division by zero/i;

function takeOutputs(result: RunResult, names: readonly string[]): Tensor[] {
  const ort = ortApi();
  const tensors: Tensor[] = [];
  result.outputs.forEach((output, index) => {
    if (output === undefined) return;
    const value = result.values[index]!;
    let bytes: Uint8Array;
    let owner: Owner | undefined;
    if ("bytes" in output) {
      bytes = output.bytes;
    } else if (output.length <= LARGEST_COPIED_OUTPUT) {
      bytes = Buffer.allocUnsafe(output.length);
      copyInto(bytes, output.address, output.length);
      ort.ReleaseValue(value);
    } else {
      bytes = viewOf(output.address, output.length);
      owner = new Owner(() => {
        poison(bytes);
        ort.ReleaseValue(value);
      });
    }
    // The protocol has no scalars: they travel with the shape [1].
    const shape = output.shape.length === 0 ? [1] : output.shape;
    tensors.push(createTensor(names[index]!, output.datatype, shape, bytes, owner));
  });
  return tensors;
}

function describeFailure(error: NesoError, modelName: string, inputs: readonly Tensor[]): NesoError {
  const given = inputs.map(({ name, shape }) => `'${name}' ${formatShape(shape)}`).join(", ");
  const code = CALLERS_FAULT.test(error.message) ? "invalid_argument" : error.code;
  return new NesoError(code, `model '${modelName}' failed on the inputs ${given}: ${error.message}`);
}

/** Runs batches on a session. Calls may overlap, and then share the session's weights. */
export function createRunner(opened: OpenedSession, modelName: string): TensorRunner {
  const { session, runOptions } = opened;
  const scalars = new Set(opened.signature.inputs.filter((i) => i.shape?.length === 0).map((i) => i.name));
  const policy = opened.fixedCost ? new InlinePolicy() : undefined;

  return (inputs: readonly Tensor[], outputNames: readonly string[], done: RunCallback) => {
    const job: RunJob = {
      session,
      runOptions,
      inputNames: inputs.map((input) => input.name),
      inputs: inputs.map(({ name, datatype, shape, bytes }) => ({
        datatype,
        shape: scalars.has(name) ? [] : shape,
        address: addressOf(bytes),
        length: bytes.length,
      })),
      outputNames,
    };
    let costKey = "";
    if (policy) for (const { name, shape } of inputs) costKey += `${name}[${shape.join()}]`;
    if (policy) for (const name of outputNames) costKey += name;

    // This closure also keeps the inputs referenced for as long as native code can see them.
    const finish = (error: NesoError | undefined, result: RunResult | undefined): void => {
      if (result === undefined) {
        done(describeFailure(error!, modelName, inputs), []);
      } else {
        policy?.record(costKey, result.elapsedMs);
        done(undefined, takeOutputs(result, outputNames));
      }
    };
    if (!policy?.isCheap(costKey)) {
      runOnThread.call(job, finish);
      return;
    }
    let result: RunResult | undefined;
    let error: NesoError | undefined;
    try {
      result = runSession(job, []);
    } catch (thrown) {
      error = toNesoError(thrown);
    }
    finish(error, result);
  };
}
