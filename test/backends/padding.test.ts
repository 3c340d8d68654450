import fc from "fast-check";
import { expect, test } from "vitest";
import { JoinedInstance } from "../../src/backends/joined-instance.js";
import { Owner } from "../../src/core/owner.js";
import { createTensor, elementCount } from "../../src/core/tensor.js";
import { toTensor, toTensorValue } from "../../src/core/values.js";
import { io, parse, tensor } from "../config/support.js";
import { plain, recordingLog } from "../repository/support.js";
import { times } from "../support/tensors.js";
import { executeTogether, padInputs } from "./mixed-batch.js";

/** A model that hands back `x` as `y`, unless given another function, and notes what it was given. */
function rig({ type = "FP32", dims = [-1], outDims = dims, outNames = undefined, compute = (x) => x } = {}) {
  const config = parse(
    `name: "m" max_batch_size: 64 input { name: "x" data_type: TYPE_${type} dims: [${dims}] }` +
      `output { name: "y" data_type: TYPE_${type} dims: [${outDims}] }${padInputs("x=7")}`,
  );
  const described = (name, shape, names = shape.map((dim) => (dim === -1 ? "length" : ""))) => [
    tensor(name, [-1, ...shape], { dimNames: ["batch", ...names] }),
  ];
  const signature = { inputs: described("x", dims), outputs: described("y", outDims, outNames) };
  const state = { seen: [], unreleased: 0, log: recordingLog() };
  const runner = {
    run({ tensors: [x] }, _names, done) {
      state.seen.push(x.bytes.length < 1000 ? plain(toTensorValue(x)) : { shape: x.shape });
      const { datatype, shape, bytes } = compute(x);
      const copy = new Uint8Array(bytes);
      state.unreleased++;
      const owner = new Owner(() => {
        copy.fill(0xdb);
        state.unreleased--;
      });
      done(undefined, [createTensor("y", datatype, shape, copy, owner)]);
    },
  };
  const instance = new JoinedInstance(runner, config, state.log, signature);
  const run = (inputs) =>
    executeTogether(
      instance,
      inputs.map((x) => ({ x })),
      ["y"],
    );
  return Object.assign(state, { run });
}

const row = (...data) => ({ datatype: "FP32", shape: [1, data.length], data });
const echoed = (inputs) => inputs.map(({ shape, data }) => ({ y: { shape, data } }));

test("the model sees each line padded at its end", async () => {
  const model = rig({ dims: [2, -1] });
  await model.run([
    { datatype: "FP32", shape: [1, 2, 1], data: [1, 2] },
    { datatype: "FP32", shape: [1, 2, 3], data: [1, 2, 3, 4, 5, 6] },
  ]);
  expect(model.seen).toEqual([{ shape: [2, 2, 3], data: [1, 7, 7, 2, 7, 7, 1, 2, 3, 4, 5, 6] }]);
});

test("any rows, lengths and axis come back as they went, from one run, and all is released", async () => {
  const fixed = fc.array(fc.integer({ min: 1, max: 3 }), { maxLength: 2 });
  const sizes = fc.array(fc.tuple(fc.integer({ min: 1, max: 3 }), fc.integer({ min: 1, max: 40 })), {
    minLength: 1,
    maxLength: 5,
  });
  const types = fc.constantFrom("INT16", "FP64", "STRING");
  await fc.assert(
    fc.asyncProperty(types, fixed, fixed, sizes, async (type, before, after, requests) => {
      const model = rig({ type, dims: [...before, -1, ...after] });
      const inputs = requests.map(([rows, length], seed) => {
        const shape = [rows, ...before, length, ...after];
        const data = times(elementCount(shape), (i) => (type === "STRING" ? `${seed + i}` : seed + i));
        return { datatype: type === "STRING" ? "BYTES" : type, shape, data };
      });
      expect(await model.run(inputs)).toEqual(echoed(inputs));
      expect([model.seen.length, model.unreleased]).toEqual([1, 0]);
    }),
    { numRuns: 50 },
  );
});

test("a dim with no name is never cut, and the lengths run separately with one warning", async () => {
  const model = rig({ outNames: [""] });
  const inputs = [row(1), row(2, 3), row(4)];
  for (const _ of [1, 2]) expect(await model.run(inputs)).toEqual(echoed(inputs));
  expect(model.seen.map(({ shape }) => shape.join())).toEqual(["2,1", "1,2", "2,1", "1,2"]);
  expect(model.log.lines.warn).toEqual([expect.stringContaining("dimension 1 of output 'y'")]);
});

test("a fixed dim that equals the padded length is not cut", async () => {
  const compute = () => toTensor("y", { datatype: "FP32", shape: [2, 2], data: [1, 2, 3, 4] });
  const model = rig({ outDims: [2], compute });
  expect(await model.run([row(0), row(0, 0)])).toEqual(echoed([row(1, 2), row(3, 4)]));
});

test("an empty request is not padded", async () => {
  const model = rig();
  expect(await model.run([row(), row(1)])).toEqual(echoed([row(), row(1)]));
  expect(model.seen.map(({ shape }) => shape[1])).toEqual([0, 1]);
});

test("a batch that padding would take past 16 MiB runs by length", async () => {
  const model = rig();
  const long = { shape: [1, 70_000], data: new Float32Array(70_000) };
  await model.run([...times(63, () => row(1)), long]);
  expect(model.seen.map(({ shape }) => shape.join())).toEqual(["63,1", "1,70000"]);
});

test("an unlisted input with the padded dim's name is pointed out", () => {
  const tensors = ["x", "mask"].map((name) => io("input", name, "dims: -1")).join("");
  const config = parse(`max_batch_size: 4 ${tensors} ${io("output", "y", "dims: -1")} ${padInputs("x=0")}`);
  const described = (name) => tensor(name, [-1, -1], { dimNames: ["batch", "length"] });
  const log = recordingLog();
  new JoinedInstance({}, config, log, { inputs: ["x", "mask"].map(described), outputs: [described("y")] });
  expect(log.lines.warn).toEqual([expect.stringContaining("'length' in input 'mask' too")]);
});
