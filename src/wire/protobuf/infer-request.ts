// Decodes a ModelInferRequest. Raw tensors stay where they are, as views of the message.
import { DATATYPES, parseDatatype } from "../../core/datatype.js";
import { invalidArgument, NesoError, quote, toNesoError } from "../../core/error.js";
import type { OwnedBytes } from "../../core/owner.js";
import {
  type InferRequest,
  MAX_REQUEST_ITEMS,
  type Parameters,
  type ParameterValue,
  parseVersion,
  type RequestedOutput,
} from "../../core/request.js";
import { createTensor, MAX_RANK, type Tensor } from "../../core/tensor.js";
import { noPlaces, type Place, readPlace, type SharedPlaces } from "../shared-places.js";
import { DELIMITED, FIXED64, ProtoReader, tag, VARINT } from "./reader.js";
import { readTypedContents } from "./typed-contents.js";

const FIELD_1 = tag(1, DELIMITED);
const FIELD_2 = tag(2, DELIMITED);
const FIELD_3 = tag(3, DELIMITED);
const FIELD_4 = tag(4, DELIMITED);
const FIELD_5 = tag(5, DELIMITED);
const FIELD_6 = tag(6, DELIMITED);
const FIELD_7 = tag(7, DELIMITED);

const NO_BYTES = new Uint8Array(0);

export interface GrpcInferRequest extends InferRequest {
  readonly shared: SharedPlaces | undefined;
}

/** What reading a request's tensors needs and finds, beside the tensors. */
interface Reading {
  readonly raws: OwnedBytes[];
  /** How many inputs so far are in the message. Those in shared memory have no raw contents. */
  carried: number;
  shared: SharedPlaces | undefined;
}

/** Carries the request's id, which a stream needs in order to say which request failed. */
export class UndecodableRequest extends NesoError {
  readonly requestId: string;

  constructor(error: NesoError, requestId: string) {
    super(error.code, error.message);
    this.requestId = requestId;
  }
}

function add<Item>(items: Item[], item: Item, what: string): void {
  if (items.push(item) > MAX_REQUEST_ITEMS) {
    throw invalidArgument(`a request may list at most ${MAX_REQUEST_ITEMS} ${what}`);
  }
}

function readParameterValue(reader: ProtoReader): ParameterValue | undefined {
  let value: ParameterValue | undefined;
  while (reader.more) {
    const field = reader.uint();
    if (field === tag(1, VARINT)) value = reader.uint() !== 0;
    else if (field === tag(2, VARINT)) value = reader.int64();
    else if (field === FIELD_3) value = reader.string();
    else if (field === tag(4, FIXED64)) value = reader.double();
    else if (field === tag(5, VARINT)) value = reader.uint64();
    else reader.skip(field);
  }
  return value;
}

function readParameter(entry: ProtoReader, parameters: Parameters = new Map()): Parameters {
  let name = "";
  let value: ParameterValue | undefined;
  while (entry.more) {
    const field = entry.uint();
    if (field === FIELD_1) name = entry.string();
    else if (field === FIELD_2) value = readParameterValue(entry.nested());
    else entry.skip(field);
  }
  if (value === undefined)
    throw invalidArgument(`parameter ${quote(name)} has invalid type: it has no value`);
  if (parameters.set(name, value).size > MAX_REQUEST_ITEMS) {
    throw invalidArgument(`a request may list at most ${MAX_REQUEST_ITEMS} parameters`);
  }
  return parameters;
}

function placeOf(parameters: Parameters, role: string, name: string): Place | undefined {
  return readPlace(parameters, (message) => invalidArgument(`${role} ${quote(name)}: ${message}`));
}

function describeInput(name: string, model: string): string {
  return `input ${quote(name)} for model ${quote(model)}`;
}

function readInput(reader: ProtoReader, reading: Reading, model: string, limit: number): Tensor {
  let name = "";
  let typeName = "";
  const shape: number[] = [];
  let parameters: Parameters | undefined;
  const contents: ProtoReader[] = [];
  while (reader.more) {
    const field = reader.uint();
    if (field === FIELD_1) name = reader.string();
    else if (field === FIELD_2) typeName = reader.string();
    else if (field === tag(3, VARINT)) shape.push(reader.uint());
    else if (field === FIELD_4) parameters = readParameter(reader.nested(), parameters);
    else if (field === FIELD_5) add(contents, reader.nested(), "contents for one input");
    else if (field !== FIELD_3) reader.skip(field);
    else for (const dims = reader.nested(); dims.more && shape.length <= MAX_RANK; ) shape.push(dims.uint());
    if (shape.length > MAX_RANK) {
      throw invalidArgument(`${describeInput(name, model)} has more than ${MAX_RANK} dimensions`);
    }
  }

  const datatype = parseDatatype(typeName);
  if (datatype === undefined) {
    throw invalidArgument(
      `${describeInput(name, model)} has the datatype ${quote(typeName)}; expected one of ${DATATYPES.join(", ")}`,
    );
  }
  for (let axis = 0; axis < shape.length; axis++) {
    if (shape[axis]! <= Number.MAX_SAFE_INTEGER) continue;
    const fault =
      shape[axis]! >= 2 ** 63 ? "is negative" : "causes total element count to exceed maximum size of 2^53";
    throw invalidArgument(`dimension ${axis} of ${describeInput(name, model)} ${fault}`);
  }
  const place = parameters && placeOf(parameters, "input", name);
  if (place) {
    if (contents.some((piece) => piece.more)) {
      throw invalidArgument(`${describeInput(name, model)} has both contents and 'shared_memory_region'`);
    }
    reading.shared ??= noPlaces();
    reading.shared.inputs.set(reading.carried + reading.shared.inputs.size, place);
    return createTensor(name, datatype, shape, NO_BYTES);
  }
  const raw = reading.raws[reading.carried++];
  if (raw === undefined) {
    const bytes = readTypedContents(contents, datatype, describeInput(name, model), limit);
    return createTensor(name, datatype, shape, bytes);
  }
  if (contents.some((piece) => piece.more)) {
    throw invalidArgument(
      `contents field must not be specified when using raw_input_contents for ${describeInput(name, model)}`,
    );
  }
  return createTensor(name, datatype, shape, raw.bytes, raw.owner);
}

function readOutput(reader: ProtoReader, reading: Reading, model: string): RequestedOutput {
  let name = "";
  let parameters: Parameters | undefined;
  while (reader.more) {
    const field = reader.uint();
    if (field === FIELD_1) name = reader.string();
    else if (field === FIELD_2) parameters = readParameter(reader.nested(), parameters);
    else reader.skip(field);
  }
  const place = parameters && placeOf(parameters, "output", name);
  if (place) {
    reading.shared ??= noPlaces();
    reading.shared.outputs.set(name, place);
  }
  const classes = parameters?.get("classification") ?? 0n;
  if (typeof classes !== "bigint" || classes < 0n) {
    throw invalidArgument(
      `'classification' of output ${quote(name)} for model ${quote(model)} must be an unsigned integer, ` +
        `not ${quote(String(classes))}`,
    );
  }
  return { name, classification: Number(classes) };
}

/** The tensors borrow `message`. Typed contents may grow to `limit` bytes in all. */
export function decodeModelInferRequest(message: OwnedBytes, limit: number): GrpcInferRequest {
  let modelName = "";
  let version = "";
  let id = "";
  let parameters: Parameters | undefined;
  const inputFields: ProtoReader[] = [];
  const outputs: RequestedOutput[] = [];
  const raws: OwnedBytes[] = [];
  const reading: Reading = { raws, carried: 0, shared: undefined };
  try {
    for (const reader = new ProtoReader(message.bytes); reader.more; ) {
      const field = reader.uint();
      if (field === FIELD_1) modelName = reader.string();
      else if (field === FIELD_2) version = reader.string();
      else if (field === FIELD_3) id = reader.string();
      else if (field === FIELD_4) parameters = readParameter(reader.nested(), parameters);
      else if (field === FIELD_5) add(inputFields, reader.nested(), "inputs");
      else if (field === FIELD_6) add(outputs, readOutput(reader.nested(), reading, modelName), "outputs");
      else if (field === FIELD_7) add(raws, { bytes: reader.bytes(), owner: message.owner }, "raw contents");
      else reader.skip(field);
    }
    const inputs: Tensor[] = [];
    let room = limit;
    for (let i = 0; i < inputFields.length; i++) {
      inputs.push(readInput(inputFields[i]!, reading, modelName, room));
      room -= inputs[i]!.bytes.length;
    }
    const { carried, shared } = reading;
    if (raws.length > 0 && raws.length !== carried) {
      throw invalidArgument(
        `the request for model ${quote(modelName)} has ${carried} inputs but ${raws.length} ` +
          "raw_input_contents; it needs one for each input outside shared memory, or none",
      );
    }
    const messageBytes = raws.length > 0 ? message.bytes.length : 0;
    const modelVersion = parseVersion(version);
    return { modelName, modelVersion, id, parameters, inputs, outputs, messageBytes, shared };
  } catch (thrown) {
    throw new UndecodableRequest(toNesoError(thrown), id);
  }
}
