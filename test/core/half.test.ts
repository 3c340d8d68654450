import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { bf16ToNumber, fp16ToNumber, numberToBf16, numberToFp16 } from "../../src/core/half.js";
import { runPython } from "../support/python.js";

describe.each([
  { datatype: "FP16", widen: fp16ToNumber, narrow: numberToFp16, infinity: 0x7c00 },
  { datatype: "BF16", widen: bf16ToNumber, narrow: numberToBf16, infinity: 0x7f80 },
])("$datatype", ({ datatype, widen, narrow, infinity }) => {
  const allBits = Array.from({ length: 65_536 }, (_, bits) => bits);

  test("every value widens as in NumPy, and narrows back", async () => {
    const [hex] = await runPython("json_oracle.py", [datatype], ["widen"]);
    const doubles = Buffer.from(hex, "hex");
    expect(allBits.filter((bits) => !Object.is(widen(bits), doubles.readDoubleLE(bits * 8)))).toEqual([]);
    expect(allBits.filter((bits) => !Object.is(widen(narrow(widen(bits))), widen(bits)))).toEqual([]);
  });

  test("a halfway value goes to the even neighbour, and one a hair away goes to the nearer", () => {
    const wrong = allBits.slice(0, infinity).filter((bits) => {
      const step = bits + 1 < infinity ? widen(bits + 1) - widen(bits) : widen(bits) - widen(bits - 1);
      const halfway = widen(bits) + step / 2;
      return (
        narrow(halfway) !== bits + (bits % 2) ||
        narrow(halfway * (1 - 2 ** -52)) !== bits ||
        narrow(halfway * (1 + 2 ** -52)) !== bits + 1
      );
    });
    expect(wrong).toEqual([]);
  });

  test("any double narrows as exact fractions say", async () => {
    const doubles = fc.oneof(
      fc.double({ noNaN: true }),
      fc.float({ noNaN: true }),
      fc.integer().map((n) => n / 30_011),
    );
    const values = fc.sample(doubles, { seed: 1, numRuns: 5000 });
    const hex = Buffer.from(Float64Array.from(values).buffer).toString("hex");
    const [expected] = await runPython("json_oracle.py", [{ datatype, hex }], ["narrow"]);
    expect(values.map(narrow)).toEqual(expected);
  });
});
