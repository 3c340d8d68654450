import { countStrings } from "../core/byte-strings.js";
import { ELEMENT_SIZE } from "../core/datatype.js";
import { quote } from "../core/error.js";
import type { InferRequest } from "../core/request.js";
import { elementCount, formatShape, type Tensor } from "../core/tensor.js";
import { type InferResult, toInferResult } from "../core/values.js";
import { decodeInferResponse, encodeInferRequest } from "../wire/json/client-side.js";
import type { Call, Reply } from "./transport.js";

const HEADER_LENGTH = "Inference-Header-Content-Length";

export function toInferCall(request: InferRequest, signal: AbortSignal | undefined): Call {
  const header = encodeInferRequest(request);
  const parts = [header, ...request.inputs.map((tensor) => tensor.bytes)];
  const body = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let at = 0;
  for (const part of parts) {
    body.set(part, at);
    at += part.length;
  }
  const headers = { "Content-Type": "application/octet-stream", [HEADER_LENGTH]: String(header.length) };
  return { signal, body, headers };
}

function fillsShape({ datatype, shape, bytes }: Tensor): boolean {
  if (datatype !== "BYTES") return bytes.length === elementCount(shape) * ELEMENT_SIZE[datatype];
  const { count, complete } = countStrings(bytes);
  return complete && count === elementCount(shape);
}

export function readInferReply({ headers, body }: Reply, request: InferRequest): InferResult {
  const headerLength = headers.get(HEADER_LENGTH) ?? String(body.length);
  if (!/^\d+$/.test(headerLength) || Number(headerLength) > body.length) {
    throw new Error(`${HEADER_LENGTH} is ${quote(headerLength)}, but the body has ${body.length} bytes`);
  }
  const response = decodeInferResponse(body, Number(headerLength), request);
  const bad = response.outputs.find((tensor) => !fillsShape(tensor));
  if (bad !== undefined) {
    throw new Error(
      `the ${bad.bytes.length} bytes of output ${quote(bad.name)} are not a ${bad.datatype} tensor of shape ${formatShape(bad.shape)}`,
    );
  }
  return toInferResult(response);
}
