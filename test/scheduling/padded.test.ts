import { expect, test } from "vitest";
import { ensureMiniLm } from "../../scripts/minilm.js";
import { createTensor } from "../../src/core/tensor.js";
import { modelInterface } from "../../src/engine/interface.js";
import { checkRequest } from "../../src/engine/validate.js";
import { linkTo, serveTree } from "../repository/support.js";
import { parseConfig } from "./world.js";

test("requests may be padded together only if nothing but their padded length differs", () => {
  const port = (name, more = "") => `input { name: "${name}" data_type: TYPE_UINT8 dims: -1 ${more} }`;
  const config = parseConfig(
    "m",
    `max_batch_size: 4 ${port("a")} ${port("b")} ${port("c", "optional: true")}`,
  );
  const keyOf = (lengths) => {
    const inputs = lengths.map((length, n) =>
      createTensor("abc"[n], "UINT8", [1, length], new Uint8Array(length)),
    );
    return checkRequest({ inputs, outputs: [] }, modelInterface(config, ["a", "b"])).padKey;
  };
  expect(keyOf([2, 2, 5])).toBe(keyOf([9, 9, 5]));
  expect(new Set([keyOf([2, 2, 5]), keyOf([2, 2, 6]), keyOf([2, 2]), undefined]).size).toBe(4);
  expect([keyOf([2, 3]), keyOf([0, 0])]).toEqual([undefined, undefined]);
});

test("MiniLM gives sentences of mixed lengths the same answers together as alone", async () => {
  const server = await serveTree({
    "m/1/model.onnx": linkTo(ensureMiniLm().model),
    "m/config.pbtxt": `max_batch_size: 32 instance_group { count: 1 }
      parameters { key: "pad_inputs" value { string_value: "input_ids=0,attention_mask=0,token_type_ids=0" } }`,
  });
  const embed = async (length) => {
    const tensor = (value) => ({ data: BigInt64Array.from({ length }, value), shape: [1, length] });
    const inputs = {
      input_ids: tensor((_, at) => BigInt(2000 + 37 * at + length)),
      attention_mask: tensor(() => 1n),
      token_type_ids: tensor(() => 0n),
    };
    return (await server.infer("m", inputs)).outputs.last_hidden_state;
  };
  const lengths = [2, 3, 4, 5, 6, 7, 8, 9, 30, 31, 32, 120];
  const alone = [];
  for (const length of [...lengths, ...lengths, ...lengths]) alone[length] = await embed(length);
  for (const [index, { shape, data }] of (await Promise.all(lengths.map(embed))).entries()) {
    const expected = alone[lengths[index]];
    expect(shape).toEqual(expected.shape);
    expect(
      data.reduce((most, value, at) => Math.max(most, Math.abs(value - expected.data[at])), 0),
    ).toBeLessThan(1e-4);
  }
  expect(server.logged.warn).toEqual([]);
});
