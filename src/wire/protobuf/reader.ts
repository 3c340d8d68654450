// Reads the protobuf wire format in place. Tensor messages use this instead of a generated decoder,
// which would build an object for every 64-bit integer and an array for every tensor.
import { invalidArgument, type NesoError } from "../../core/error.js";

export const VARINT = 0;
export const FIXED64 = 1;
export const DELIMITED = 2;
export const FIXED32 = 5;

export function tag(field: number, wireType: number): number {
  return (field << 3) | wireType;
}

export function malformed(what: string): NesoError {
  return invalidArgument(`malformed protobuf message: ${what}`);
}

export class ProtoReader {
  readonly buffer: Buffer;
  at: number;
  readonly end: number;

  constructor(bytes: Uint8Array, at = 0, end = bytes.length) {
    this.buffer = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.at = at;
    this.end = end;
  }

  get more(): boolean {
    return this.at < this.end;
  }

  /** An unsigned varint, exact up to 2^53. A negative int64 reads as 2^63 or more. */
  uint(): number {
    let value = 0;
    for (let scale = 1; scale <= 2 ** 63; scale *= 128) {
      if (this.at >= this.end) throw malformed("it ends inside a number");
      const byte = this.buffer[this.at++]!;
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    throw malformed("a number is longer than 10 bytes");
  }

  uint64(): bigint {
    const start = this.at;
    const rough = this.uint();
    if (rough <= Number.MAX_SAFE_INTEGER) return BigInt(rough);
    let value = 0n;
    for (let i = this.at - 1; i >= start; i--) value = (value << 7n) | BigInt(this.buffer[i]! & 0x7f);
    return BigInt.asUintN(64, value);
  }

  int64(): bigint {
    return BigInt.asIntN(64, this.uint64());
  }

  /** Steps over `length` bytes, and gives the offset of the first. */
  take(length: number): number {
    if (length > this.end - this.at) throw malformed("a field is longer than what holds it");
    this.at += length;
    return this.at - length;
  }

  double(): number {
    return this.buffer.readDoubleLE(this.take(8));
  }

  string(): string {
    const start = this.take(this.uint());
    return this.buffer.toString("utf8", start, this.at);
  }

  /** A view, not a copy. */
  bytes(): Uint8Array {
    const start = this.take(this.uint());
    return new Uint8Array(this.buffer.buffer, this.buffer.byteOffset + start, this.at - start);
  }

  /** A reader for a nested message or a packed list. */
  nested(): ProtoReader {
    const start = this.take(this.uint());
    return new ProtoReader(this.buffer, start, this.at);
  }

  skip(fieldTag: number): void {
    if (fieldTag < 8 || fieldTag > 0xffffffff) throw malformed("a field number is out of range");
    const wireType = fieldTag & 7;
    if (wireType === VARINT) this.uint();
    else if (wireType === FIXED64) this.take(8);
    else if (wireType === DELIMITED) this.take(this.uint());
    else if (wireType === FIXED32) this.take(4);
    else throw malformed(`unknown wire type ${wireType}`);
  }
}
