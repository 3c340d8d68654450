import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { encodeGenerateResponse } from "../../src/wire/json/generate-response.js";
import { call } from "../support/http.js";
import { eventually } from "../support/shared-server.js";
import { generate, NOT_UTF8, production, upTo, usePython, WAIT } from "../support/streaming.js";

const LIMIT = 4 << 20;
const server = usePython(
  ["add_sub", "echo", "witness", "quirky", "streamer", "producer"],
  [`--http-max-input-size=${LIMIT}`],
);

const ADDENDS = { A: [1, 2, 3], B: [0.1, 0, -3] };
const ECHO = '{"model_name":"echo","model_version":"1"';

const witness = async (QUESTION, body) =>
  JSON.parse((await generate(server, "witness", { QUESTION, ...body })).json.ANSWER);

describe("values", () => {
  test("the reply is one flat object", async () => {
    const reply = await generate(server, "add_sub/versions/1", { id: "first", ...ADDENDS });
    expect([reply.status, reply.headers["content-type"]]).toEqual([200, "application/json"]);
    expect(reply.json).toEqual({
      id: "first",
      model_name: "add_sub",
      model_version: "1",
      SUM: [1.1, 2, 0],
      DIFFERENCE: [0.9, 2, 6],
    });
  });

  test.for([
    ["BOOL", "true"],
    ["INT8", "[-128,127]"],
    ["INT32", "[]"],
    ["INT64", "[-9223372036854775808,9007199254740993]"],
    ["UINT64", "18446744073709551615"],
    ["FP16", "[0.1,-0.0]"],
    ["FP32", "[NaN,Infinity,-Infinity,0.1]"],
    ["FP64", "0.30000000000000004"],
    ["BYTES", '["","é😀","a\\"\\n"]'],
  ])("%s %s comes back as it went", async ([datatype, json]) => {
    const { text } = await generate(server, "echo", `{ "IN_${datatype}" : ${json} }`);
    expect(text).toBe(`${ECHO},"OUT_${datatype}":${json}}`);
  });

  test("an array of one comes back as a scalar", async () => {
    const { json } = await generate(server, "echo", { IN_INT32: [7], IN_BYTES: [["a"]] });
    expect(json).toMatchObject({ OUT_INT32: 7, OUT_BYTES: "a" });
  });

  test("the last variable dim takes what the fixed ones leave", async () => {
    const seen = await witness("inputs", { NUMBERS: upTo(6), parameters: { WORDS: "one" } });
    expect([seen.NUMBERS.shape, seen.WORDS.shape]).toEqual([[3, 2], [1]]);
  });

  test("other keys are parameters, and none of them speaks to the server", async () => {
    const body = {
      id: "r",
      sequence_id: 7,
      timeout: "soon",
      stream: false,
      parameters: { stream: true, p: 0.5 },
    };
    expect(await witness("request", body)).toMatchObject({
      id: "r",
      correlation_id: 0,
      parameters: { id: "'r'", sequence_id: "7", timeout: "'soon'", stream: "True", p: "0.5" },
    });
  });

  test("response parameters join the reply", async () => {
    const { json } = await generate(server, "quirky", { WAY: "with_parameters" });
    expect(json).toEqual({
      model_name: "quirky",
      model_version: "1",
      reason: "stop",
      tokens: 3,
      cached: true,
    });
  });

  test("where names clash, the reply has the output's value alone", () => {
    const outputs = [{ name: "id", datatype: "UINT8", shape: [1], bytes: Uint8Array.of(9) }];
    const response = {
      modelName: "m",
      modelVersion: 1,
      id: "r",
      parameters: new Map([["id", "p"]]),
      outputs,
    };
    expect(Buffer.from(encodeGenerateResponse(response)).toString()).toBe(
      '{"id":9,"model_name":"m","model_version":"1"}',
    );
  });

  test("a large body and a large reply are exact", async () => {
    const numbers = upTo(100_000).map((n) => 2n ** 62n + BigInt(n));
    const text = "é\u2028".repeat(100_000);
    const reply = await generate(
      server,
      "echo",
      `{"IN_INT64":[${numbers}],"IN_INT8":5,"IN_BYTES":"${text}","p":1}`,
    );
    const escaped = text.replaceAll("\u2028", "\\u2028");
    expect(reply.text === `${ECHO},"OUT_INT8":5,"OUT_INT64":[${numbers}],"OUT_BYTES":"${escaped}"}`).toBe(
      true,
    );
  });
});

describe.for(["generate", "generate_stream"])("%s refuses", (route) => {
  const refusal = async (model, body, options = {}) => {
    const { status, headers, json } = await generate(server, model, body, { route, ...options });
    expect(headers["content-type"]).toBe("application/json");
    return [status, json.error];
  };
  const manyKeys = Object.fromEntries(upTo(4097).map((n) => [`p${n}`, n]));

  test.for([
    ["no body", "echo", "", /model 'echo': failed to parse .* expected '\{'/],
    [
      "a missing value",
      "add_sub",
      '{"A":}',
      /model 'add_sub', input 'A': failed to parse .* expected a value/,
    ],
    ["text after the end", "echo", "{} {}", /model 'echo': failed to parse .* expected the end/],
    ["a missing input", "add_sub", { A: [1, 2, 3] }, /model 'add_sub'.* missing required input\(s\) \['B'\]/],
    [
      "an uneven count",
      "add_sub",
      { A: [1, 2] },
      /'add_sub', input 'A': .* \[-1,3\]: expected a multiple of 3 .* got 2/,
    ],
    ["a wrong count", "quirky", { WAY: ["a", "b"] }, /'quirky', input 'WAY': .* \[1\]: expected 1 .* got 2/],
    [
      "too many rows",
      "add_sub",
      { A: upTo(15), B: upTo(15) },
      /must be <= 4 for 'add_sub', but input 'A' has 5/,
    ],
    [
      "nested arrays",
      "echo",
      {
        IN_INT8: [
          [1, 2],
          [3, 4],
        ],
      },
      /'echo', input 'IN_INT8': expected one value or a flat array/,
    ],
    [
      "a number out of range",
      "echo",
      { IN_UINT8: [1, 256] },
      /'echo', input 'IN_UINT8': .* element 1 .* from 0 to 255/,
    ],
    ["a fraction", "echo", { IN_INT32: 1.5 }, /'echo', input 'IN_INT32': .* expected an integer/],
    ["a number for a flag", "echo", { IN_BOOL: 1 }, /'echo', input 'IN_BOOL': .* expected true or false/],
    ["an object for text", "echo", { IN_BYTES: {} }, /'echo', input 'IN_BYTES': .* non-string as string/],
    ["null for a number", "echo", { IN_FP32: null }, /'echo', input 'IN_FP32': .* expected a number/],
    [
      "an input twice",
      "echo",
      { IN_BOOL: true, parameters: { IN_BOOL: true } },
      /'echo': input 'IN_BOOL' already exists/,
    ],
    ["a key twice", "echo", '{"p":1,"p":2}', /model 'echo': 'p' is given twice/],
    [
      "an array parameter",
      "echo",
      { stop: ["a"] },
      /'echo': parameter 'stop' has invalid type: expected a boolean/,
    ],
    [
      "parameters in parameters",
      "echo",
      { parameters: { parameters: {} } },
      /parameter 'parameters' has invalid type/,
    ],
    [
      "parameters that are no object",
      "echo",
      { parameters: [] },
      /'echo': Unable to parse 'parameters': .* as object/,
    ],
    ["an id that is no string", "echo", { id: 1 }, /'echo': Unable to parse 'id': .* as string/],
    ["too many keys", "echo", manyKeys, /model 'echo': expected at most 4096 keys/],
    [
      "deep nesting",
      "echo",
      `{"IN_INT8":${"[".repeat(200)}1${"]".repeat(200)}}`,
      /'IN_INT8': JSON nesting depth/,
    ],
    [
      "a fault in a large body",
      "echo",
      { IN_UINT8: [...Array(200_000).fill(1), -1] },
      /'IN_UINT8': .* element 200000/,
    ],
    [
      "tensors over the limit",
      "echo",
      { IN_FP64: Array(LIMIT / 8).fill(0), IN_INT8: 1 },
      /'IN_INT8': .* exceeds the maximum/,
    ],
    ["a body over the limit", "echo", { IN_BYTES: "x".repeat(LIMIT) }, /Use --http-max-input-size/],
  ])("%s", async ([, model, body, message]) => {
    expect(await refusal(model, body)).toEqual([400, expect.stringMatching(message)]);
  });

  test("an unknown model or version", async () => {
    expect(await refusal("absent", {})).toEqual([404, expect.stringContaining("'absent' is not found")]);
    expect(await refusal("echo/versions/2", {})).toEqual([
      404,
      expect.stringContaining("version 2 is not found"),
    ]);
  });

  test("a compressed body, and a GET", async () => {
    const path = `/v2/models/echo/${route}`;
    const reply = await call(server.http, path, {
      body: gzipSync("{}"),
      headers: { "content-encoding": "gzip" },
    });
    expect([reply.status, reply.json.error]).toEqual([400, expect.stringMatching(/'echo'.* uncompressed/)]);
    expect((await call(server.http, path)).status).toBe(405);
  });
});

describe("generate needs exactly one response", () => {
  test.for(["7.", "7 .", "thread 7 ."])("the script '%s' gives one", async (SCRIPT) => {
    const { status, json } = await generate(server, "streamer", { SCRIPT });
    expect([status, json.N]).toEqual([200, 7]);
  });

  test.for([
    [".", 400, "exactly 1 response, but model 'streamer' gave none"],
    ["1 2.", 400, "exactly 1 response, but model 'streamer' gave several"],
    ["outage.", 503, "a step failed"],
    ["error 1.", 400, "a step failed"],
    ["1 raise", 500, "ValueError: the script raised"],
  ])("the script '%s' gives %i", async ([SCRIPT, status, message]) => {
    const reply = await generate(server, "streamer", { SCRIPT });
    expect([reply.status, reply.json.error]).toEqual([status, expect.stringContaining(message)]);
  });

  test("a second response ends the request at once, and stops the model", async () => {
    const job = production([1, 1, WAIT]);
    expect((await generate(server, "producer", job.body)).status).toBe(400);
    await eventually(job.wasCancelled).toBe(true);
  });

  test("a large response outlives its message from the model", async () => {
    const { json } = await generate(server, "producer", production([1 << 20]).body);
    expect(json.TEXT === "x".repeat(1 << 20)).toBe(true);
  });

  test("text that is not UTF-8 is an error that names the output", async () => {
    const { status, json } = await generate(server, "producer", production([NOT_UTF8]).body);
    expect([status, json.error]).toEqual([
      400,
      expect.stringMatching(/'producer', output 'TEXT': .* not valid UTF-8/),
    ]);
  });

  test("hanging up while a response is held cancels the request", async () => {
    const job = production([1, WAIT]);
    const hangUp = new AbortController();
    const reply = generate(server, "producer", job.body, { signal: hangUp.signal });
    await eventually(job.sent).toBe(1);
    hangUp.abort();
    await expect(reply).rejects.toThrow("aborted");
    await eventually(job.wasCancelled).toBe(true);
  });
});
