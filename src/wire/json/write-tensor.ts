import type { Tensor } from "../../core/tensor.js";
import { writeTensorData } from "./write-data.js";
import type { JsonWriter } from "./writer.js";

/** How a tensor's data travels: in the JSON, after it, or in shared memory. */
export type Carriage = "json" | "binary" | "shared";

/** Writes one entry of `inputs` or `outputs`. */
export function writeTensor(writer: JsonWriter, tensor: Tensor, carriage: Carriage, modelName: string): void {
  writer.raw('{"name":');
  writer.string(tensor.name);
  writer.raw(',"datatype":"');
  writer.raw(tensor.datatype);
  writer.raw('","shape":[');
  for (let i = 0; i < tensor.shape.length; i++) {
    if (i > 0) writer.raw(",");
    writer.integer(tensor.shape[i]!);
  }
  if (carriage === "binary") {
    writer.raw('],"parameters":{"binary_data_size":');
    writer.integer(tensor.bytes.length);
    writer.raw("}}");
  } else if (carriage === "shared") {
    writer.raw("]}");
  } else {
    writer.raw('],"data":[');
    writeTensorData(writer, tensor, modelName);
    writer.raw("]}");
  }
}
