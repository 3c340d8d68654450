import { invalidArgument, quote } from "../../core/error.js";
import type { Owner } from "../../core/owner.js";
import { MAX_REQUEST_ITEMS, type Parameters, type RequestedOutput } from "../../core/request.js";
import type { Tensor } from "../../core/tensor.js";
import { isPlaceParameter, noPlaces, type Place, type SharedPlaces } from "../shared-places.js";
import { addParameter, readParameters, tooManyItems } from "./read-parameters.js";
import { missingMember, placeOf, TensorListReader } from "./read-tensors.js";
import { Scanner } from "./scanner.js";

export interface HttpRequestedOutput extends RequestedOutput {
  readonly binary: boolean;
  /** Present if it is to go to shared memory. */
  readonly place?: Place | undefined;
}

export interface HttpInferRequest {
  id: string;
  parameters: Parameters | undefined;
  inputs: Tensor[];
  outputs: HttpRequestedOutput[];
  /** How to send the outputs that `outputs` does not list. */
  binaryByDefault: boolean;
  shared: SharedPlaces | undefined;
}

function readOutput(scanner: Scanner): HttpRequestedOutput {
  let name: string | undefined;
  let classification: number | undefined;
  let binary: boolean | undefined;
  let placing: Parameters | undefined;
  for (let key = scanner.firstKey("outputs"); key !== undefined; key = scanner.nextKey()) {
    if (key === "name") {
      scanner.refuseRepeat(key, name);
      name = scanner.readName(key);
      scanner.tensorName = name;
    } else if (key === "parameters") {
      for (let option = scanner.firstKey(key); option !== undefined; option = scanner.nextKey()) {
        if (option === "binary_data") {
          scanner.refuseRepeat(option, binary);
          binary = scanner.readBoolean(option);
        } else if (option === "classification") {
          scanner.refuseRepeat(option, classification);
          classification = scanner.readCount(option);
        } else if (isPlaceParameter(option)) placing = addParameter(scanner, option, placing);
        else scanner.skipValue();
      }
    } else scanner.skipValue();
  }
  if (name === undefined) throw missingMember(scanner, "name");
  const place = placing && placeOf(scanner, placing);
  if (place && binary)
    throw scanner.fault("an output can't set both 'shared_memory_region' and 'binary_data'");
  return { name, classification: classification ?? 0, binary: binary ?? false, place };
}

function readOutputs(scanner: Scanner): HttpRequestedOutput[] {
  const outputs: HttpRequestedOutput[] = [];
  for (let more = scanner.firstItem("outputs"); more; more = scanner.nextItem()) {
    if (outputs.length === MAX_REQUEST_ITEMS) throw tooManyItems(scanner, "outputs");
    scanner.role = "output";
    scanner.position = outputs.length;
    scanner.tensorName = undefined;
    outputs.push(readOutput(scanner));
    scanner.role = "";
  }
  return outputs;
}

function sharedPlaces(
  inputs: Map<number, Place> | undefined,
  outputs: readonly HttpRequestedOutput[],
): SharedPlaces | undefined {
  let shared = inputs && { ...noPlaces(), inputs };
  for (const { name, place } of outputs) {
    if (place === undefined) continue;
    shared ??= noPlaces();
    shared.outputs.set(name, place);
  }
  return shared;
}

/** Removes `binary_data_output`, which is meant for the protocol and not for the model. */
function takeBinaryByDefault(scanner: Scanner, parameters: Parameters): boolean {
  const value = parameters.get("binary_data_output") ?? false;
  parameters.delete("binary_data_output");
  if (typeof value === "boolean") return value;
  throw scanner.fault(
    `parameter 'binary_data_output' has invalid type: expected true or false, got ${quote(String(value))}`,
  );
}

/**
 * `body` is `headerLength` bytes of JSON and then binary data. Binary inputs are views of it that carry `owner`
 * without retaining it. Inputs given as JSON get fresh memory, at most `maxTensorBytes` in all.
 */
export function decodeInferRequest(
  body: Uint8Array,
  headerLength: number,
  owner: Owner | undefined,
  context: { modelName: string; maxTensorBytes: number },
): HttpInferRequest {
  if (headerLength > body.length) {
    throw invalidArgument(
      `model ${quote(context.modelName)}: Inference-Header-Content-Length is ${headerLength}, but the body has ${body.length} bytes`,
    );
  }
  const scanner = new Scanner(body, headerLength, context.modelName, "request");
  let id: string | undefined;
  let parameters: Parameters | undefined;
  let inputs: Tensor[] | undefined;
  let outputs: HttpRequestedOutput[] | undefined;
  const inputReader = new TensorListReader(scanner, headerLength, owner, context.maxTensorBytes);
  for (let key = scanner.firstKey("request"); key !== undefined; key = scanner.nextKey()) {
    switch (key) {
      case "inputs":
        scanner.refuseRepeat(key, inputs);
        inputs = inputReader.read("inputs");
        break;
      case "outputs":
        scanner.refuseRepeat(key, outputs);
        outputs = readOutputs(scanner);
        break;
      case "id":
        scanner.refuseRepeat(key, id);
        id = scanner.readString(key);
        break;
      case "parameters":
        scanner.refuseRepeat(key, parameters);
        parameters = readParameters(scanner);
        break;
      default:
        scanner.skipValue();
    }
  }
  scanner.expectEnd();
  if (inputs === undefined) throw missingMember(scanner, "inputs");
  const binaryByDefault = parameters !== undefined && takeBinaryByDefault(scanner, parameters);
  if (parameters?.size === 0) parameters = undefined;
  outputs ??= [];
  const shared = sharedPlaces(inputReader.places, outputs);
  return { id: id ?? "", parameters, inputs, outputs, binaryByDefault, shared };
}
