// Parameters as the text of a JSON object, which keeps 64-bit integers exact. Empty text means none.
import type { Parameters } from "../../core/request.js";
import { readParameters } from "./read-parameters.js";
import { Scanner } from "./scanner.js";
import { JsonWriter } from "./writer.js";

const encoder = new TextEncoder();
const decoder = new TextDecoder();

export function parametersToText(parameters: Parameters | undefined): string {
  if (parameters === undefined || parameters.size === 0) return "";
  const writer = new JsonWriter();
  writer.parameters(parameters);
  return decoder.decode(writer.finish());
}

/** `modelName` is for errors. */
export function parametersFromText(text: string, modelName = ""): Parameters | undefined {
  if (text === "") return undefined;
  const bytes = encoder.encode(text);
  return readParameters(new Scanner(bytes, bytes.length, modelName, "response"));
}
