// The overload run's model, and requests to it that check their own answers.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { LoadRequest } from "../../src/bench/open-loop.js";
import type { Sender } from "../../src/bench/sender.js";
import { LATEST_VERSION } from "../../src/core/request.js";
import { createTensor } from "../../src/core/tensor.js";
import { startPython } from "../fixtures.js";
import { HEAVY, type Layout } from "../models.js";
import { scratchFolder } from "../scratch.js";

const TOLERANCE = 1e-4;
const GENERATE_SECONDS = 120;

export interface InstalledModel {
  readonly repository: string;
  readonly cases: readonly { readonly x: number[]; readonly y: number[] }[];
}

/** It is sized so that one core of this machine serves about `capacity` requests a second. */
export async function installModel(layout: Layout, capacity: number): Promise<InstalledModel> {
  const fixtures = scratchFolder("overload");
  await startPython("overload", [fixtures, `${capacity}`]).succeed(GENERATE_SECONDS);
  const repository = join(fixtures, "models");
  HEAVY.install({ server: "neso", layout, repository, fixtures });
  return { repository, cases: JSON.parse(readFileSync(join(fixtures, "cases.json"), "utf8")) };
}

export function checkedRequests({ cases }: InstalledModel, sender: Sender): LoadRequest[] {
  return cases.map(({ x, y }) => ({
    send: sender.prepare({
      modelName: HEAVY.name,
      modelVersion: LATEST_VERSION,
      id: "",
      parameters: undefined,
      inputs: [createTensor("x", "FP32", [1, x.length], new Uint8Array(Float32Array.from(x).buffer))],
      outputs: [],
    }),
    check([response]) {
      const got = new Float32Array(new Uint8Array(response!.outputs[0]!.bytes).buffer);
      if (got.length === y.length && y.every((value, i) => Math.abs(value - got[i]!) <= TOLERANCE)) return;
      throw new Error(`expected [${y}], got [${got}]`);
    },
  }));
}
