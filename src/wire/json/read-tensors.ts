// The list of tensors in a request or a response, and the binary data that follows the JSON.

import { DATATYPES, type Datatype, ELEMENT_SIZE, parseDatatype } from "../../core/datatype.js";
import { type NesoError, quote } from "../../core/error.js";
import type { Owner } from "../../core/owner.js";
import { MAX_REQUEST_ITEMS, type Parameters } from "../../core/request.js";
import { createTensor, elementCount, formatShape, MAX_RANK, type Tensor } from "../../core/tensor.js";
import { isPlaceParameter, type Place, readPlace } from "../shared-places.js";
import { readTensorData, skipTensorData } from "./read-data.js";
import { addParameter, tooManyItems } from "./read-parameters.js";
import type { Scanner } from "./scanner.js";

const NO_BYTES = new Uint8Array(0);

export function missingMember(scanner: Scanner, key: string): NesoError {
  return scanner.fault(
    `Unable to parse ${quote(key)}: it is missing from the object that ends at byte ${scanner.at - 1}`,
  );
}

function readDatatype(scanner: Scanner): Datatype {
  const name = scanner.readName("datatype");
  const datatype = parseDatatype(name);
  if (datatype !== undefined) return datatype;
  throw scanner.fault(`invalid datatype: expected one of ${DATATYPES.join(", ")}, got ${quote(name)}`);
}

function readShape(scanner: Scanner): number[] {
  const shape: number[] = [];
  for (let more = scanner.firstItem("shape"); more; more = scanner.nextItem()) {
    if (shape.length === MAX_RANK) {
      throw scanner.fault(
        `expected a shape of at most ${MAX_RANK} dimensions, got more at byte ${scanner.at}`,
      );
    }
    shape.push(scanner.readCount("shape"));
  }
  return shape;
}

function checkOverflow(scanner: Scanner, name: string, datatype: Datatype, shape: readonly number[]): void {
  const count = elementCount(shape);
  if (count > Number.MAX_SAFE_INTEGER) {
    throw scanner.fault(
      `shape ${formatShape(shape)} causes total element count to exceed maximum size of ${Number.MAX_SAFE_INTEGER}`,
    );
  }
  if (count * ELEMENT_SIZE[datatype] > Number.MAX_SAFE_INTEGER) {
    throw scanner.fault(
      `byte size overflow for ${scanner.role} ${quote(name)} of type ${datatype} and shape ${formatShape(shape)}`,
    );
  }
}

export function placeOf(scanner: Scanner, parameters: Parameters): Place {
  return readPlace(parameters, (message) => scanner.fault(message))!;
}

export class TensorListReader {
  /** Those of the tensors that are in shared memory, by position. */
  places: Map<number, Place> | undefined = undefined;
  readonly #scanner: Scanner;
  readonly #owner: Owner | undefined;
  #binaryAt: number;
  #allowance: number;

  /** Binary data starts at `binaryStart` of the scanner's bytes. JSON data may fill `maxTensorBytes` in all. */
  constructor(scanner: Scanner, binaryStart: number, owner: Owner | undefined, maxTensorBytes: number) {
    this.#scanner = scanner;
    this.#owner = owner;
    this.#binaryAt = binaryStart;
    this.#allowance = maxTensorBytes;
  }

  read(key: "inputs" | "outputs"): Tensor[] {
    const scanner = this.#scanner;
    const role = key === "inputs" ? "input" : "output";
    const tensors: Tensor[] = [];
    for (let more = scanner.firstItem(key); more; more = scanner.nextItem()) {
      if (tensors.length === MAX_REQUEST_ITEMS) throw tooManyItems(scanner, key);
      scanner.role = role;
      scanner.position = tensors.length;
      scanner.tensorName = undefined;
      tensors.push(this.#readTensor(key));
      scanner.role = "";
    }
    const leftover = scanner.bytes.length - this.#binaryAt;
    if (leftover > 0) {
      throw scanner.fault(
        `unexpected additional ${role} data: the ${key} account for ${this.#binaryAt} bytes of the body, and ${leftover} more follow`,
      );
    }
    return tensors;
  }

  #readTensor(listKey: string): Tensor {
    const scanner = this.#scanner;
    let name: string | undefined;
    let datatype: Datatype | undefined;
    let shape: number[] | undefined;
    let binarySize: number | undefined;
    let placing: Parameters | undefined;
    let dataStart: number | undefined;
    let bytes: Uint8Array | undefined;
    for (let key = scanner.firstKey(listKey); key !== undefined; key = scanner.nextKey()) {
      switch (key) {
        case "name":
          scanner.refuseRepeat(key, name);
          name = scanner.readName(key);
          scanner.tensorName = name;
          break;
        case "shape":
          scanner.refuseRepeat(key, shape);
          shape = readShape(scanner);
          break;
        case "datatype":
          scanner.refuseRepeat(key, datatype);
          datatype = readDatatype(scanner);
          break;
        case "data":
          scanner.refuseRepeat(key, dataStart);
          dataStart = scanner.at;
          if (name === undefined || datatype === undefined || shape === undefined) skipTensorData(scanner);
          else bytes = this.#readData(name, datatype, shape);
          break;
        case "parameters":
          for (let option = scanner.firstKey(key); option !== undefined; option = scanner.nextKey()) {
            if (option === "binary_data_size") {
              scanner.refuseRepeat(option, binarySize);
              binarySize = scanner.readCount(option);
            } else if (isPlaceParameter(option)) placing = addParameter(scanner, option, placing);
            else scanner.skipValue();
          }
          break;
        default:
          scanner.skipValue();
      }
    }
    if (name === undefined) throw missingMember(scanner, "name");
    if (datatype === undefined) throw missingMember(scanner, "datatype");
    if (shape === undefined) throw missingMember(scanner, "shape");
    if (placing) {
      this.places ??= new Map();
      this.places.set(scanner.position, placeOf(scanner, placing));
      if (dataStart === undefined && binarySize === undefined)
        return createTensor(name, datatype, shape, NO_BYTES);
      throw scanner.fault(
        "expected neither 'data' nor 'parameters.binary_data_size' with 'shared_memory_region'",
      );
    }
    if ((dataStart === undefined) === (binarySize === undefined)) {
      const got = dataStart === undefined ? "neither" : "both";
      throw scanner.fault(`expected exactly one of 'data' and 'parameters.binary_data_size', got ${got}`);
    }
    if (dataStart === undefined) {
      checkOverflow(scanner, name, datatype, shape);
      return createTensor(name, datatype, shape, this.#takeBinary(name, binarySize!), this.#owner);
    }
    if (bytes === undefined) {
      const resume = scanner.at;
      scanner.at = dataStart;
      bytes = this.#readData(name, datatype, shape);
      scanner.at = resume;
    }
    return createTensor(name, datatype, shape, bytes);
  }

  #readData(name: string, datatype: Datatype, shape: readonly number[]): Uint8Array {
    checkOverflow(this.#scanner, name, datatype, shape);
    const bytes = readTensorData(this.#scanner, datatype, shape, this.#allowance);
    this.#allowance -= bytes.length;
    return bytes;
  }

  #takeBinary(name: string, size: number): Uint8Array {
    const scanner = this.#scanner;
    const body = scanner.bytes;
    const start = this.#binaryAt;
    if (size > body.length - start) {
      throw scanner.fault(
        `unexpected size for ${scanner.role} ${quote(name)}: expected ${size} bytes of binary data, got ${body.length - start}`,
      );
    }
    this.#binaryAt += size;
    // Not `subarray`: on a Buffer that makes another Buffer, which is slower and whose `slice` does not copy.
    return new Uint8Array(body.buffer, body.byteOffset + start, size);
  }
}
