import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseConfigJson } from "../../src/config/read.js";
import type { ModelConfig } from "../../src/config/types.js";
import { configToJson, configToMessage, configToText } from "../../src/config/write.js";
import { NesoError } from "../../src/core/error.js";
import { configSchema } from "../../src/wire/schema.js";
import { runPython } from "../support/python.js";
import { configTokens, spaced } from "./random-configs.js";
import { parse, refusal } from "./support.js";

const SEED = 20_240_611;

function encode(config: ModelConfig): { message: string } {
  const bytes = configSchema().lookupType("inference.ModelConfig").encode(configToMessage(config)).finish();
  return { message: Buffer.from(bytes).toString("base64") };
}

/** For each row of cases, the canonical text of what Python's protobuf read, or null where it refused. */
async function ask(rows: object[][]): Promise<(string | null)[][]> {
  const answers: (string | null)[] = await runPython("config_oracle.py", rows.flat());
  return rows.map((row) => answers.splice(0, row.length));
}

function attempt(text: string): ModelConfig | NesoError {
  try {
    return parse(text);
  } catch (error) {
    if (error instanceof NesoError) return error;
    throw error;
  }
}

describe("random configs in random legal styles", () => {
  const texts = fc.sample(spaced(configTokens), { seed: SEED, numRuns: 500 });

  it("are read, and written as text and JSON, as Python's protobuf has them", async () => {
    const answers = await ask(
      texts.map((text) => {
        const config = parse(text);
        return [{ text }, encode(config), { text: configToText(config) }, { json: configToJson(config) }];
      }),
    );
    for (const [i, [expected, ...ours]] of answers.entries()) {
      expect(expected, texts[i]).not.toBeNull();
      expect(ours, texts[i]).toEqual([expected, expected, expected]);
    }
  });

  it("read back equal from text and from JSON", () => {
    for (const config of texts.map(parse)) {
      expect(parse(configToText(config))).toEqual(config);
      expect(parseConfigJson(configToJson(config))).toEqual(config);
    }
  });
});

const STRAYS = [
  ..."{}<>[]:,;=#\"'",
  ...["name", "dims", "key", "value", "input", "latest", "nope", "true", "TRUE", "TYPE_FP32", "inf", '"x"'],
  ...["0", "1", "2", "-1", "1.5", "1e2", "0x", "08", "1x", "2147483648", "18446744073709551616"],
];

const mutated = fc
  .tuple(configTokens, fc.nat(), fc.nat(), fc.constantFrom(...STRAYS), fc.nat(5))
  .map(([tokens, first, second, stray, kind]) => {
    const at = first % Math.max(tokens.length, 1);
    const other = second % Math.max(tokens.length, 1);
    return [
      tokens.toSpliced(at, 1),
      tokens.toSpliced(at, 0, stray),
      tokens.toSpliced(at, 1, stray),
      tokens.toSpliced(at, 1, ...tokens.slice(other, other + 1)),
      tokens.toSpliced(at, 0, ...tokens.slice(at, at + 1 + (second % 4))),
      tokens.slice(0, at),
    ][kind]!;
  });

/** Refusals of what Python's protobuf lets through. Each has a case of its own below. */
const STRICTER = [/unknown value '-?\d\w*' for/];

describe("damaged configs", () => {
  it("are accepted and refused as Python's protobuf does", async () => {
    const texts = fc.sample(spaced(mutated), { seed: SEED, numRuns: 2000 });
    const results = texts.map(attempt);
    const answers = await ask(
      results.map((result, i) => [
        { text: texts[i] },
        ...(result instanceof NesoError ? [] : [encode(result)]),
      ]),
    );
    const disagreements = results.flatMap((result, i) => {
      const [expected, ours = null] = answers[i]!;
      const fault = result instanceof NesoError ? result.message : "";
      const excused = STRICTER.some((pattern) => pattern.test(fault));
      return expected === ours || excused ? [] : [{ text: texts[i], expected, ours, fault }];
    });
    expect(disagreements).toEqual([]);
    const faults = results.filter((result) => result instanceof NesoError);
    for (const { message } of faults) expect(message).toMatch(/^config\.pbtxt:\d+:\d+: [^\n]+$/);
    expect(faults.length).toBeGreaterThan(texts.length / 2);
    expect(texts.length - faults.length).toBeGreaterThan(texts.length / 20);
  });
});

describe("on purpose, unlike Python's protobuf", () => {
  it("refuses enum numbers with no name, and what only Python's own literals allow", async () => {
    const texts = [
      "input { data_type: 99 }",
      "max_batch_size: +1",
      "max_batch_size: 1_000",
      "max_batch_size: 0b1",
      "sequence_batching { direct { minimum_slot_utilization: 0_8 } }",
      'name: "\\q"',
    ];
    for (const text of texts) expect(refusal(() => parse(text))).toMatch(/^config.pbtxt:1:/);
    expect((await ask([texts.map((text) => ({ text }))]))[0]).not.toContain(null);
  });

  it("accepts a byte-order mark, CR after a comment, a detached minus and escaped surrogate pairs", async () => {
    const texts = [
      '\ufeffname: "a"',
      'input { # c\rname: "a" }',
      "input { dims: - 1 }",
      'name: "\\ud83d\\ude00"',
    ];
    expect(texts.map(parse)).toMatchObject([
      { name: "a" },
      { input: [{ name: "a" }] },
      { input: [{ dims: [-1] }] },
      { name: "😀" },
    ]);
    expect(await ask([texts.map((text) => ({ text }))])).toEqual([texts.map(() => null)]);
  });
});
