import { describe, expect, it } from "vitest";
import { parseLabels } from "../../src/config/labels.js";
import { cloneConfig, configError } from "../../src/config/location.js";
import { emptyConfig, MAX_CONFIG_BYTES, parseConfigJson } from "../../src/config/read.js";
import { configTypeOf, datatypeOf } from "../../src/config/types.js";
import { configToJson, configToText } from "../../src/config/write.js";
import { DATATYPES } from "../../src/core/datatype.js";
import { parse, refusal } from "./support.js";

describe("a faulty config.pbtxt", () => {
  it.each([
    ["max_batchsize: 8", "1:1", "did you mean 'max_batch_size'?"],
    ["maxBatchSize: 8", "1:1", "did you mean 'max_batch_size'?"],
    ["inputs [ ]", "1:1", "did you mean 'input'?"],
    ["input {\n\tshape: [1] }", "2:2", "did you mean 'dims'?"],
    ["input { colour: 1 }", "1:9", "the fields here are name, data_type"],
    ["input { data_type: FP32 }", "1:20", "did you mean 'TYPE_FP32'?"],
    ["input { data_type: TYPE_BYTES }", "1:20", "did you mean 'TYPE_STRING'?"],
    ["input { data_type: TYPE_FLOAT }", "1:20", "did you mean 'TYPE_FP32'?"],
    ["input { data_type: int8 }", "1:20", "did you mean 'TYPE_INT8'?"],
    ['input { data_type: "TYPE_FP32" }', "1:20", "without quotes"],
    ["instance_group { kind: CPU }", "1:24", "did you mean 'KIND_CPU'?"],
    ["instance_group { kind: whatever }", "1:24", "one of KIND_AUTO, KIND_GPU"],
    ["max_queue_delay_microseconds: 5", "1:1", "belongs in 'dynamic_batching' or"],
    ["dynamic_batching { max_queue_size: 5 }", "1:20", "belongs in 'dynamic_batching.default_queue_policy'"],
    [
      "dynamic_batching {\ninstance_group [ ]",
      "2:1",
      "at the top level, not in 'dynamic_batching'; move it, or close the '{' at line 1, column 18",
    ],
    ["name: “a”", "1:7", "plain quotes"],
    ['name = "a"', "1:6", "write ':'"],
    ['name "a"', "1:6", "expected ':' after 'name'"],
    ["\n// note", "2:1", "comments start with '#'"],
    ["backend: onnxruntime", "1:10", "put the value in quotes"],
    ["name:\u00a0'a'", "1:6", "U+00A0"],
    ["max_batch_size: $" + "{size}", "1:17", "template"],
    ['name: "a\nbackend: "b"', "1:7", "not closed on its line"],
    ['name: "C:\\models"', "1:10", "'\\m' is not a valid escape"],
    ['name: "\\xe9"', "1:7", "UTF-8"],
    ['name: "\\ud800"', "1:8", "not a valid escape"],
    [
      'name: "a"\ninput {\n  name: "x"\n',
      "2:7",
      "this '{' is not closed; add '}' before the end of the file",
    ],
    ['input [\n  { name: "x"\n]', "2:3", "add '}' before ']' at line 3, column 1"],
    ["input [ { }\noutput [ ]", "1:7", "this '[' is not closed"],
    ["input [ { } { } ]", "1:13", "expected ',' or ']'"],
    ["input [ { }, ]", "1:12", "cannot end with a comma"],
    ["input { } }", "1:11", "closes nothing"],
    ['{\n  "name": "a"\n}', "1:1", "looks like JSON"],
    ["input { dims: [ None, 3 ] }", "1:17", "write -1 for a variable dimension"],
    ["input { dims: 1, 2 }", "1:18", "several values go in [ ]"],
    ["input { reshape: [ 1 ] }", "1:18", "takes one value, not a list"],
    ["dynamic_batching: true", "1:19", "write dynamic_batching { "],
    ["max_batch_size: 2147483648", "1:17", "out of range"],
    ["max_batch_size: 1.5", "1:17", "a whole number"],
    ['max_batch_size: "8"', "1:17", "without quotes"],
    ["response_cache { enable: yes }", "1:26", "true or false"],
    ['name: "a"\nname: "b"', "2:1", "already set at config.pbtxt:1:1"],
    ["dynamic_batching { }\nsequence_batching { }", "2:1", "cannot be used together with 'dynamic_batching'"],
    ['parameters { key: "k" value: "v" }', "1:30", "write value { string_value: ... }"],
    ['parameters { threads: "4" }', "1:14", 'write parameters { key: "..." value { string_value: ... } }'],
    ["constructor: 1", "1:1", "unknown field 'constructor'"],
    ["a\r\nb", "1:1", "unknown field 'a'"],
    ['name: "a"\r\n\rb', "3:1", "unknown field 'b'"],
  ])("%j is reported at %s", (text, position, hint) => {
    const message = refusal(() => parse(text));
    expect(message.split(": ")[0]).toBe(`config.pbtxt:${position}`);
    expect(message).toContain(hint);
  });

  it("gives a short refusal however large or deep it is", () => {
    const half = MAX_CONFIG_BYTES / 2;
    for (const text of [
      "input {".repeat(100_000),
      "x".repeat(half),
      `name: "${"\\".repeat(half)}`,
      `max_batch_size: ${"9".repeat(half)}`,
    ]) {
      expect(refusal(() => parse(text)).length).toBeLessThan(1000);
    }
    expect(
      refusal(() => parseConfigJson(`{"input":${"[".repeat(100_000)}${"]".repeat(100_000)}}`)),
    ).toContain("a list");
    expect(refusal(() => parse(new Uint8Array(MAX_CONFIG_BYTES + 1)))).toContain("at most 1048576 bytes");
    expect(refusal(() => parseConfigJson(" ".repeat(MAX_CONFIG_BYTES + 1)))).toContain("at most");
  });
});

describe("encodings", () => {
  const text = '# modèle\r\nname:\t"café €"\r';
  const utf16 = () => Buffer.from(`\ufeff${text}`, "utf16le");

  it.each([
    ["UTF-8", Buffer.from(text)],
    ["UTF-8 with a BOM", Buffer.from(`\ufeff${text}`)],
    ["UTF-16LE", utf16()],
    ["UTF-16BE", utf16().swap16()],
    ["Windows-1252", Buffer.from(text.replace("€", "\x80"), "latin1")],
    [
      "UTF-8 with a Latin-1 line",
      Buffer.concat([Buffer.from("\xef\xbb\xbf# modèle\r\n", "latin1"), Buffer.from(text.slice(10))]),
    ],
  ])("%s is read in configs and labels", (_, bytes) => {
    expect(parse(bytes).name).toBe("café €");
    expect(parseLabels(bytes)).toEqual(["# modèle", 'name:\t"café €"']);
  });

  it("explains UTF-16 with no BOM", () => {
    expect(refusal(() => parse(Buffer.from(text, "utf16le").swap16()))).toContain("save it as UTF-8");
  });

  it("keeps the place of blank labels", () => {
    expect(parseLabels(Buffer.from("\ncat\n\ndog"))).toEqual(["", "cat", "", "dog"]);
    expect(parseLabels(new Uint8Array())).toEqual([]);
  });
});

describe("a JSON config", () => {
  it("follows protobuf's mapping", () => {
    const config = parseConfigJson(`{
      "maxBatchSize": "8", "backend": null,
      "input": [{"name": "x", "dataType": "type_fp32", "dims": ["-1", 2e1], "format": 1}],
      "dynamic_batching": {"priorityQueuePolicy": {"2": {"timeoutAction": "DELAY"}}},
      "parameters": {"k": {"stringValue": "v"}}
    }`);
    expect(config).toEqual(
      parse(`max_batch_size: 8 input { name: "x" data_type: TYPE_FP32 dims: [-1, 20] format: FORMAT_NHWC }
        dynamic_batching { priority_queue_policy { key: 2 value { timeout_action: DELAY } } }
        parameters { key: "k" value { string_value: "v" } }`),
    );
  });

  it.each([
    ['{\n"name": x\n}', "config: this is not valid JSON"],
    ["[]", "config: expected an object, but found a list"],
    ['{"input":[{"dim":[1]}]}', "config.input[0]: unknown field 'dim' in 'input'; did you mean 'dims'?"],
    ['{"input":[{"data_type":"FP32"}]}', "did you mean 'TYPE_FP32'?"],
    ['{"input":[{"dims":[1.5]}]}', "config.input[0].dims[0]: expected a whole number, but found 1.5"],
    ['{"input":[null]}', "expected an object, but found null"],
    ['{"max_batch_size":2147483648}', "out of range"],
    ['{"max_batch_size":""}', "expected a whole number"],
    ['{"max_batch_size":1,"maxBatchSize":2}', "keep one"],
    ['{"dynamic_batching":{},"sequence_batching":{}}', "cannot be used together"],
    ['{"parameters":{"k":"v"}}', "config.parameters['k']: expected an object"],
    ['{"name":"\\ud800"}', "surrogate"],
    ['{"__proto__":{}}', "unknown field '__proto__'"],
  ])("%j is refused", (json, fragment) => {
    expect(refusal(() => parseConfigJson(json))).toContain(fragment);
  });
});

describe("a parsed config", () => {
  it("is empty for an empty file", () => {
    expect(parse("# nothing")).toEqual(emptyConfig());
  });

  it("holds any map key, and no inherited one", () => {
    const config = cloneConfig(parse('parameters { key: "__proto__" value { string_value: "v" } }'));
    expect(Object.entries(config.parameters)).toEqual([["__proto__", { string_value: "v" }]]);
    expect(config.parameters.toString).toBeUndefined();
    expect(configToJson(config)).toContain('"parameters":{"__proto__":{"string_value":"v"}}');
  });

  it("remembers its places, and so does its clone", () => {
    const original = parse('input [\n  { name: "x"\n    dims: 1 }\n]\nmetric_tags {\n key: "k" }');
    const config = cloneConfig(original);
    const at = (node: object, field?: string) => configError(node, field, "fault").message;
    expect(at(config.input[0]!, "dims")).toBe("config.pbtxt:3:5: fault");
    expect(at(config.input[0]!, "data_type")).toBe("config.pbtxt:2:3: fault");
    expect(at(config.metric_tags, "k")).toBe("config.pbtxt:6:2: fault");
    expect(at(config.metric_tags)).toBe("config.pbtxt:5:1: fault");
    expect(at(emptyConfig(), "name")).toBe("fault");
    config.input[0]!.dims.push(2);
    expect(original.input[0]!.dims).toEqual([1]);
  });

  it("prints the largest 64-bit integers as plain integers", () => {
    const config = parse("dynamic_batching { priority_levels: 18446744073709551615 }");
    expect(configToJson(config)).toContain('"priority_levels":18446744073709551615,');
  });

  it("is written as a person would", () => {
    const text = `name: "a"
version_policy { latest { num_versions: 2 } }
max_batch_size: 8
input [
  {
    name: "x"
    data_type: TYPE_FP32
    dims: [ -1, 3 ]
  },
  {
    name: "y"
    dims: [ 1 ]
    reshape { shape: [ ] }
  }
]
dynamic_batching { }
instance_group [
  { count: 2 }
]
parameters {
  key: "é"
  value { string_value: "{\\"a\\": 1}\\n" }
}
`;
    expect(configToText(parse(text))).toBe(text);
  });

  it("names every datatype", () => {
    for (const datatype of DATATYPES) {
      const [input] = parse(`input { data_type: ${configTypeOf(datatype)} }`).input;
      expect(datatypeOf(input!.data_type)).toBe(datatype);
    }
  });
});
