// One run of a session, on a compute thread.
import { performance } from "node:perf_hooks";
import { type Address, copyInto, type NativeCopy, viewOf } from "../../platform/native.js";
import { ortApi } from "./c-api.js";
import { type BuiltTensor, createValue, type NativeTensor, readValue } from "./values.js";

export interface RunJob {
  readonly session: Address;
  readonly runOptions: Address;
  readonly pendingCopies: readonly NativeCopy[];
  readonly inputNames: readonly string[];
  readonly inputs: readonly NativeTensor[];
  readonly outputNames: readonly string[];
}

export interface RunResult {
  readonly elapsedMs: number;
  readonly outputs: readonly (NativeTensor | BuiltTensor | undefined)[];
  /** For each native output, the value that owns its memory. The receiver releases these. */
  readonly values: readonly Address[];
}

export function runSession(job: RunJob, transfer: ArrayBuffer[]): RunResult {
  const ort = ortApi();
  const { inputNames, outputNames } = job;
  const inputs: Address[] = [];
  const values = outputNames.map((): Address => 0);
  try {
    for (const copy of job.pendingCopies) copyInto(...copy);
    for (const input of job.inputs) inputs.push(createValue(input));
    const began = performance.now();
    ort.Run(
      job.session,
      job.runOptions,
      inputNames,
      inputs,
      inputs.length,
      outputNames,
      values.length,
      values,
    );
    const elapsedMs = performance.now() - began;
    const outputs = values.map((value, index) => {
      const output = ownMemory(readValue(value), job.inputs);
      if (output === undefined || "bytes" in output) {
        if (output) transfer.push(output.bytes.buffer);
        ort.ReleaseValue(value);
        values[index] = 0;
      }
      return output;
    });
    return { elapsedMs, outputs, values };
  } catch (error) {
    for (const value of values) ort.ReleaseValue(value);
    throw error;
  } finally {
    for (const input of inputs) ort.ReleaseValue(input);
  }
}

/** A graph that hands an input straight back gives our own buffer, which is about to be reused. */
function ownMemory(
  output: NativeTensor | BuiltTensor | undefined,
  inputs: readonly NativeTensor[],
): NativeTensor | BuiltTensor | undefined {
  if (output === undefined || "bytes" in output) return output;
  const { datatype, shape, address, length } = output;
  if (!inputs.some((input) => input.address === address)) return output;
  return { datatype, shape, bytes: new Uint8Array(viewOf(address, length)) };
}
