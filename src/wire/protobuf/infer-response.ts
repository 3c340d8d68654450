// Encodes inference responses as framed gRPC messages. Large tensors are left where they are.
import { invalidArgument, quote } from "../../core/error.js";
import type { OwnedBytes } from "../../core/owner.js";
import type { InferResponse, ParameterValue } from "../../core/request.js";
import type { Tensor } from "../../core/tensor.js";
import { FRAME_HEADER, LARGEST_MESSAGE, writeFrameHeader } from "../grpc-framing.js";
import { SMALLEST_UNCOPIED, unowned } from "../parts.js";
import { DELIMITED, FIXED64, tag, VARINT } from "./reader.js";

function varintSize(value: number): number {
  let size = 1;
  for (let rest = value; rest >= 128; rest = Math.floor(rest / 128)) size++;
  return size;
}

/** All of these messages' field numbers fit a one-byte tag. */
function fieldSize(length: number): number {
  return 1 + varintSize(length) + length;
}

function isAscii(text: string): boolean {
  for (let i = 0; i < text.length; i++) if (text.charCodeAt(i) > 127) return false;
  return true;
}

function textLength(text: string): number {
  return isAscii(text) ? text.length : Buffer.byteLength(text);
}

function textSize(text: string): number {
  return text === "" ? 0 : fieldSize(textLength(text));
}

class Writer {
  readonly buffer: Buffer;
  at: number;

  constructor(size: number, at: number) {
    this.buffer = Buffer.allocUnsafe(size);
    this.at = at;
  }

  varint(value: number): void {
    let rest = value;
    for (; rest >= 128; rest = Math.floor(rest / 128)) this.buffer[this.at++] = (rest % 128) | 128;
    this.buffer[this.at++] = rest;
  }

  /** Starts a length-delimited field. */
  open(field: number, length: number): void {
    this.buffer[this.at++] = tag(field, DELIMITED);
    this.varint(length);
  }

  bytes(field: number, bytes: Uint8Array): void {
    this.open(field, bytes.length);
    this.buffer.set(bytes, this.at);
    this.at += bytes.length;
  }

  text(field: number, text: string): void {
    if (text === "") return;
    const length = textLength(text);
    this.open(field, length);
    // For short names, a loop is quicker than a call into Node.
    if (length === text.length) for (let i = 0; i < length; i++) this.buffer[this.at++] = text.charCodeAt(i);
    else this.at += this.buffer.write(text, this.at);
  }
}

function encodeParameterValue(value: ParameterValue): Uint8Array {
  const writer = new Writer(16 + (typeof value === "string" ? textLength(value) : 0), 0);
  if (typeof value === "string") {
    writer.bytes(3, Buffer.from(value));
  } else if (typeof value === "number") {
    writer.varint(tag(4, FIXED64));
    writer.at = writer.buffer.writeDoubleLE(value, writer.at);
  } else {
    writer.varint(tag(typeof value === "boolean" ? 1 : value < 2n ** 63n ? 2 : 5, VARINT));
    let rest = BigInt.asUintN(64, BigInt(value));
    for (; rest >= 128n; rest >>= 7n) writer.buffer[writer.at++] = Number(rest & 127n) | 128;
    writer.varint(Number(rest));
  }
  return writer.buffer.subarray(0, writer.at);
}

function encodeParameter([name, value]: [string, ParameterValue]): Uint8Array {
  const encoded = encodeParameterValue(value);
  const writer = new Writer(textSize(name) + fieldSize(encoded.length), 0);
  writer.text(1, name);
  writer.bytes(2, encoded);
  return writer.buffer;
}

function shapeSize(shape: readonly number[]): number {
  let size = 0;
  for (let i = 0; i < shape.length; i++) size += varintSize(shape[i]!);
  return size;
}

function outputSize({ name, datatype, shape }: Tensor): number {
  return textSize(name) + textSize(datatype) + fieldSize(shapeSize(shape));
}

const NO_PARAMETERS: readonly Uint8Array[] = [];

/**
 * A ModelInferResponse, or with `streamError` given (empty for none) a ModelStreamInferResponse around it.
 * The parts borrow the response's tensors.
 */
export function encodeModelInferResponse(response: InferResponse, streamError?: string): OwnedBytes[] {
  const { modelName, id, outputs } = response;
  const version = response.modelVersion < 0 ? "" : String(response.modelVersion);
  const parameters = response.parameters ? Array.from(response.parameters, encodeParameter) : NO_PARAMETERS;

  let size = textSize(modelName) + textSize(version) + textSize(id);
  let uncopied = 0;
  for (const parameter of parameters) size += fieldSize(parameter.length);
  for (const output of outputs) {
    size += fieldSize(outputSize(output)) + fieldSize(output.bytes.length);
    if (output.bytes.length >= SMALLEST_UNCOPIED) uncopied += output.bytes.length;
  }
  const total = streamError === undefined ? size : textSize(streamError) + fieldSize(size);
  if (total > LARGEST_MESSAGE) {
    throw invalidArgument(
      `the response of model ${quote(modelName)} takes ${total} bytes, and a gRPC message holds at most ${LARGEST_MESSAGE}`,
    );
  }

  const writer = new Writer(FRAME_HEADER + total - uncopied, FRAME_HEADER);
  writeFrameHeader(writer.buffer, total);
  if (streamError !== undefined) {
    writer.text(1, streamError);
    writer.open(2, size);
  }
  writer.text(1, modelName);
  writer.text(2, version);
  writer.text(3, id);
  for (const parameter of parameters) writer.bytes(4, parameter);
  for (const output of outputs) {
    writer.open(5, outputSize(output));
    writer.text(1, output.name);
    writer.text(2, output.datatype);
    writer.open(3, shapeSize(output.shape));
    for (const dim of output.shape) writer.varint(dim);
  }

  const parts: OwnedBytes[] = [];
  let partStart = 0;
  for (const output of outputs) {
    if (output.bytes.length < SMALLEST_UNCOPIED) {
      writer.bytes(6, output.bytes);
    } else {
      writer.open(6, output.bytes.length);
      parts.push(unowned(writer.buffer.subarray(partStart, writer.at)), output);
      partStart = writer.at;
    }
  }
  if (partStart < writer.at)
    parts.push(unowned(partStart ? writer.buffer.subarray(partStart) : writer.buffer));
  return parts;
}
