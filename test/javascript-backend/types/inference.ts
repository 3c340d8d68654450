// Compiled, never run. Each directive fails the build if the line after it is not an error.
import { defineModel, type InputTensor, type ModelRequest, NesoError } from "neso/model";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `typeOf(value).is<T>(true)` compiles only if T is exactly the value's type. */
declare function typeOf<Actual>(value: Actual): { is<Expected>(same: Same<Actual, Expected>): void };

defineModel({
  inputs: {
    pixels: { datatype: "FP32", dims: [3, -1] },
    ids: { datatype: "INT64", dims: [-1], optional: true },
    half: { datatype: "FP16", dims: [1], optional: false },
    text: { datatype: "BYTES", dims: [1] },
  },
  outputs: { scores: { datatype: "FP32", dims: [-1] }, label: { datatype: "BYTES", dims: [1] } },
  setup: async ({ parameters }) => ({ threshold: Number(parameters.threshold) }),
  teardown: (state) => typeOf(state).is<{ threshold: number }>(true),
  isReady: (state) => state.threshold > 0,
  async execute({ inputs, state, signal, infer, inferStream }) {
    typeOf(inputs.pixels.data).is<Float32Array>(true);
    typeOf(inputs.ids?.data).is<BigInt64Array | undefined>(true);
    typeOf(inputs.half.data).is<Float32Array>(true);
    typeOf(inputs.text.strings).is<string[]>(true);
    typeOf(state).is<{ threshold: number }>(true);
    typeOf(signal).is<AbortSignal>(true);
    // @ts-expect-error: no such input
    inputs.pixel;
    // @ts-expect-error: it may be absent
    inputs.ids.data;
    // @ts-expect-error: only BYTES has strings
    inputs.pixels.strings;
    const { scores } = (await infer("other", { pixels: inputs.pixels, text: inputs.text })).outputs;
    if (scores?.datatype === "FP32") return { scores, label: inputs.text };
    for await (const { id } of inferStream("other", {}, { version: 2 })) return { scores: 1, label: id };
    return { scores: [0.5], label: ["cat"] };
  },
});

const inputs = { x: { datatype: "INT32", dims: [1] } } as const;
const outputs = { y: { datatype: "FP32", dims: [1] } } as const;

// @ts-expect-error: an output is missing
defineModel({ inputs, outputs, execute: () => ({}) });
// @ts-expect-error: the wrong array
defineModel({ inputs, outputs, execute: ({ inputs }) => ({ y: inputs.x.data }) });
// @ts-expect-error: the wrong tensor
defineModel({ inputs, outputs, execute: async ({ inputs }) => ({ y: inputs.x }) });
// @ts-expect-error: text in place of a number
defineModel({ inputs, outputs, execute: () => ({ y: "1" }) });
// @ts-expect-error: no function
defineModel({ inputs, outputs });
// @ts-expect-error: two functions
defineModel({ inputs, outputs, execute: () => ({ y: 1 }), executeBatch: () => [] });
// @ts-expect-error: no such datatype
defineModel({ inputs: { x: { datatype: "FLOAT", dims: [1] } }, outputs, execute: () => ({ y: 1 }) });
// @ts-expect-error: no such option
defineModel({ inputs, outputs, maxBatchsize: 4, execute: () => ({ y: 1 }) });

defineModel({
  inputs,
  outputs,
  executeBatch({ requests, state }) {
    typeOf(state).is<undefined>(true);
    return requests
      .map(({ inputs }) => inputs.x.data[0] ?? 0)
      .map((y) => (y ? { y } : new NesoError("unknown", "")));
  },
});
// @ts-expect-error: an output is missing
defineModel({ inputs, outputs, executeBatch: ({ requests }) => requests.map(() => ({})) });

async function* numbers(request: ModelRequest<typeof inputs>) {
  for (const y of request.inputs.x.data) yield { y };
}
async function* words() {
  yield { y: "one" };
}
defineModel({ inputs, outputs, stream: numbers });
// @ts-expect-error: text in place of a number
defineModel({ inputs, outputs, stream: words });

// With its tensors in config.pbtxt, a model narrows them itself.
defineModel({
  execute({ inputs: { x } }) {
    typeOf(x).is<InputTensor | undefined>(true);
    return { y: x?.datatype === "BYTES" ? x.strings : [] };
  },
});
