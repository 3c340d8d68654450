import type { InferResponse } from "../../src/core/request.js";

/** What one response must be: `values`, with one stamp added to them all. */
export interface Expected {
  readonly id: string;
  readonly values: Int32Array;
}

/** Gives the stamp that the response carries. Throws if that is not among `allowed`, or anything else is wrong. */
export function stampOf(
  response: InferResponse,
  { id, values }: Expected,
  allowed: readonly number[],
): number {
  if (response.id !== id) throw new Error(`the answer to ${id} has the id '${response.id}'`);
  const signature = response.outputs
    .map(({ name, datatype, shape }) => `${name} ${datatype} ${shape}`)
    .join(" and ");
  if (signature !== `y INT32 1,${values.length}`) throw new Error(`the answer to ${id} is [${signature}]`);
  const got = new Int32Array(new Uint8Array(response.outputs[0]!.bytes).buffer);
  const stamp = got[0]! - values[0]!;
  const odd = values.findIndex((value, index) => got[index] !== value + stamp);
  if (odd >= 0)
    throw new Error(
      `the answer to ${id} is wrong at element ${odd}: ${got[odd]} for ${values[odd]! + stamp}`,
    );
  if (!allowed.includes(stamp))
    throw new Error(`the answer to ${id} has the stamp ${stamp}, and not one of [${allowed}]`);
  return stamp;
}
