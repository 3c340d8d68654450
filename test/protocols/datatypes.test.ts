import { describe, expect, test } from "vitest";
import { BINARY_OUTPUT, call, infer, inferPath } from "../support/http.js";
import { SAMPLES } from "../support/samples.js";
import { useGrpc, useServer } from "../support/shared-server.js";
import { useStockClients, WAYS } from "../support/stock-clients.js";
import { packed } from "../support/tensors.js";

const server = useServer();
const channel = useGrpc(server);
const triton = useStockClients(server);

function inferJson(datatype, data, binaryOutput) {
  const input = `{"name":"IN","datatype":"${datatype}","shape":[2,2],"data":${data}}`;
  const body = `{"inputs":[${input}],"parameters":{"binary_data_output":${binaryOutput}}}`;
  return call(server.http, inferPath(`echo_${datatype}`), { body });
}

describe.each(SAMPLES)("$datatype", ({ datatype, model, array, json, field, input }) => {
  // Triton's client refuses to put BF16 in JSON.
  test.each(WAYS.filter((way) => way !== "json" || datatype !== "BF16"))(
    "comes back unchanged through tritonclient: %s",
    async (way) => {
      const result = await triton.infer(way, model, [input], { outputs: [{ name: "OUT" }] });
      expect(result).toMatchObject({ outputs: { OUT: { datatype, shape: [2, 2], bytes: input.bytes } } });
    },
  );

  test("is read exactly from JSON", async () => {
    expect((await inferJson(datatype, `[${json}]`, true)).binary).toEqual(input.bytes);
  });

  test("is written as JSON that reads back to the same bytes", async () => {
    const [, data] = (await infer(server, model, [input])).text.match(/"data":(\[.*?\])/);
    expect((await inferJson(datatype, data, true)).binary).toEqual(input.bytes);
  });

  test("may have no elements", async () => {
    const empty = { ...input, shape: [2, 0], bytes: Buffer.alloc(0) };
    const described = [{ name: "OUT", datatype, shape: [2, 0] }];
    expect((await infer(server, model, [empty])).json.outputs).toEqual([{ ...described[0], data: [] }]);
    expect((await infer(server, model, [empty], BINARY_OUTPUT)).json.outputs).toMatchObject(described);
    expect((await channel.infer(model, [empty])).reply.outputs).toEqual(described);
  });

  // FP16 and BF16 have no typed contents.
  if (field === undefined) return;
  test("is read from gRPC's typed contents", async () => {
    const elements =
      datatype === "BYTES" ? JSON.parse(`[${json}]`).map((text) => Buffer.from(text)) : [...array];
    const values = elements.map((value) => (typeof value === "bigint" ? String(value) : value));
    const { reply } = await channel.infer(model, [
      { ...input, bytes: undefined, contents: { [field]: values } },
    ]);
    expect(reply.raw_output_contents).toEqual([input.bytes]);
  });
});

test("nested JSON comes back flat, with NaN and 64-bit integers spelt out", async () => {
  expect((await inferJson("FP32", "[[NaN,0.1],[2.5,-Infinity]]", false)).text).toContain(
    "[NaN,0.1,2.5,-Infinity]",
  );
  expect((await inferJson("INT64", "[[9007199254740993,0],[1,2]]", false)).text).toContain(
    "[9007199254740993,0,1,2]",
  );
});

test.each(["binary", "grpc"])("BYTES that are not text survive: %s", async (way) => {
  const bytes = packed([0xff, 0xfe, 0], [0], Buffer.alloc(70_000, 0x80));
  const result = await triton.infer(way, "echo_BYTES", [
    { name: "IN", datatype: "BYTES", shape: [1, 3], bytes },
  ]);
  expect(result.outputs.OUT.bytes.equals(bytes)).toBe(true);
});
