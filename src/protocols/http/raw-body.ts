// A body with no JSON header is the bytes of the model's only input, for a batch of one.
import { datatypeOf, type ModelConfig } from "../../config/types.js";
import { packStrings } from "../../core/byte-strings.js";
import { ELEMENT_SIZE } from "../../core/datatype.js";
import { invalidArgument } from "../../core/error.js";
import type { OwnedBytes } from "../../core/owner.js";
import { createTensor, elementCount, formatShape, type Tensor } from "../../core/tensor.js";

export function rawInput({ bytes, owner }: OwnedBytes, config: ModelConfig): Tensor {
  const [input] = config.input;
  if (input === undefined || config.input.length > 1) {
    throw invalidArgument(
      "Raw request must only have 1 input (found 1) to be deduced " +
        `but got ${config.input.length} inputs in '${config.name}' model configuration`,
    );
  }
  const { name, dims } = input;
  const datatype = datatypeOf(input.data_type);
  const batch = config.max_batch_size > 0 ? [1] : [];
  const has = `model '${config.name}' has ${formatShape(dims)}`;
  if (datatype === "BYTES") {
    if (dims.length === 1 && dims[0] === 1)
      return createTensor(name, datatype, [...batch, 1], packStrings([bytes]));
    throw invalidArgument(
      `For BYTE datatype raw input '${name}', the model must have input shape [1]; ${has}`,
    );
  }

  const fixed = dims.filter((dim) => dim !== -1);
  const undeduced = `The shape of the raw input '${name}' can not be deduced`;
  if (dims.length - fixed.length > 1) {
    throw invalidArgument(`${undeduced} because there are more than one variable-sized dimension; ${has}`);
  }
  const step = elementCount(fixed) * ELEMENT_SIZE[datatype];
  if (fixed.length < dims.length && bytes.length % step !== 0) {
    throw invalidArgument(
      `${undeduced} because its ${bytes.length} bytes are not a multiple of ${step}; ${has}`,
    );
  }
  const shape = dims.map((dim) => (dim === -1 ? bytes.length / step : dim));
  return createTensor(name, datatype, [...batch, ...shape], bytes, owner);
}
