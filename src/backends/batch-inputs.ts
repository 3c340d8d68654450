// The tensors that `batch_input` asks for, which tell a model where each request of a batch begins.
import type { BatchInput } from "../config/types.js";
import { invalidArgument } from "../core/error.js";
import { createTensor, elementCount, type Tensor } from "../core/tensor.js";

type Shape = readonly number[];

const LARGEST_EXACT = { INT32: 2 ** 31 - 1, FP32: 2 ** 24 } as const;

/** An empty tensor costs its sender nothing, however many rows it claims. */
const MOST_ITEM_DIMS = 1 << 20;

function runningTotals(shapes: readonly Shape[]): number[] {
  let total = 0;
  return shapes.map((shape) => (total += elementCount(shape)));
}

/** The dims after the first, once for each row. */
function itemDims(shapes: readonly Shape[], source: string): number[] {
  const dims: number[] = [];
  for (const shape of shapes) {
    const count = shape[0]! * (shape.length - 1);
    if (dims.length + count > MOST_ITEM_DIMS) {
      throw invalidArgument(`input '${source}' has too many rows for a batch_input to list their shapes`);
    }
    for (let i = 0; i < count; i++) dims.push(shape[1 + (i % (shape.length - 1))]!);
  }
  return dims;
}

/** Elements that `values` leaves out are zero. The shape is flat unless it is given. */
function contentsOf(
  { kind, source_input }: BatchInput,
  shapes: readonly Shape[],
): { values: number[]; shape?: Shape } {
  switch (kind) {
    case "BATCH_ELEMENT_COUNT":
      return { values: shapes.map(elementCount) };
    case "BATCH_ACCUMULATED_ELEMENT_COUNT":
      return { values: runningTotals(shapes) };
    case "BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO":
      return { values: [0, ...runningTotals(shapes)] };
    case "BATCH_MAX_ELEMENT_COUNT_AS_SHAPE":
      return { values: [], shape: [shapes.reduce((most, shape) => Math.max(most, elementCount(shape)), 0)] };
    case "BATCH_ITEM_SHAPE": {
      const rows = shapes.reduce((sum, shape) => sum + shape[0]!, 0);
      return { values: itemDims(shapes, source_input[0]!), shape: [rows, shapes[0]!.length - 1] };
    }
    case "BATCH_ITEM_SHAPE_FLATTEN":
      return { values: itemDims(shapes, source_input[0]!) };
  }
}

/** One tensor for each target name. `shapes` are those of the source input in each request. */
export function makeBatchInput(node: BatchInput, shapes: readonly Shape[]): Tensor[] {
  const datatype = node.data_type === "TYPE_FP32" ? "FP32" : "INT32";
  const { values, shape = [values.length] } = contentsOf(node, shapes);
  // A rounded offset would hand one request the elements of its neighbour.
  const inexact = values.find((value) => value > LARGEST_EXACT[datatype]);
  if (inexact !== undefined) {
    throw invalidArgument(
      `input '${node.source_input[0]}' is too large: the batch_input '${node.target_name[0]}' is ${datatype}, ` +
        `which cannot hold every size up to ${inexact}`,
    );
  }
  const elements = new (datatype === "FP32" ? Float32Array : Int32Array)(elementCount(shape));
  elements.set(values);
  const bytes = new Uint8Array(elements.buffer);
  return node.target_name.map((name) => createTensor(name, datatype, shape, bytes));
}
