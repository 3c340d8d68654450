// The frames of protocol.ts, for both of its ends.
import { parseDatatype } from "../core/datatype.js";
import { NesoError } from "../core/error.js";
import type { OwnedBytes } from "../core/owner.js";
import { createTensor, type Tensor } from "../core/tensor.js";
import { allocate } from "../platform/buffer-pool.js";
import { noteDiscarded } from "../platform/garbage.js";
import { FRAME_ALIGNMENT, FRAME_PREFIX, MAX_FRAME_BYTES, type WireTensor } from "./protocol.js";

/** Any four characters of stray text read as a length above this. */
const MAX_HEADER_BYTES = 2 ** 29 - 32;
const HEADER_OPENING = "[".charCodeAt(0);

function padded(length: number): number {
  return Math.ceil(length / FRAME_ALIGNMENT) * FRAME_ALIGNMENT;
}

/** The tensors of a frame that is being built. They are borrowed until it has been encoded. */
export class Payload {
  readonly #tensors: Tensor[] = [];
  #length = 0;

  add(tensors: readonly Tensor[]): WireTensor[] {
    return tensors.map((tensor): WireTensor => {
      const offset = this.#length;
      this.#tensors.push(tensor);
      this.#length += padded(tensor.bytes.length);
      return [tensor.name, tensor.datatype, tensor.shape, offset, tensor.bytes.length];
    });
  }

  /** The whole frame, for the caller to release. */
  encode(message: readonly unknown[]): OwnedBytes {
    const header = JSON.stringify(message);
    const headerBytes = Buffer.byteLength(header);
    let at = FRAME_PREFIX + padded(headerBytes);
    if (at + this.#length > MAX_FRAME_BYTES) {
      const size = `${this.#length} bytes of tensors`;
      throw new NesoError(
        "invalid_argument",
        `${size} cannot go to or from a worker at once: the limit is 2 GiB`,
      );
    }
    const frame = allocate(at + this.#length);
    const bytes = frame.bytes as Buffer;
    bytes.writeUInt32LE(at - FRAME_PREFIX, 0);
    bytes.writeUInt32LE(this.#length, 4);
    bytes.write(header, FRAME_PREFIX);
    for (let i = FRAME_PREFIX + headerBytes; i < at; i++) bytes[i] = 0x20;
    for (const tensor of this.#tensors) {
      bytes.set(tensor.bytes, at);
      for (at += tensor.bytes.length; at % FRAME_ALIGNMENT !== 0; at++) bytes[at] = 0;
    }
    return frame;
  }
}

export const NO_PAYLOAD: Pick<Payload, "encode"> = new Payload();

/** Views of a payload, which they borrow. Throws if one lies outside it. */
export function readTensors(listed: readonly WireTensor[], { bytes, owner }: OwnedBytes): Tensor[] {
  return listed.map(([name, typeName, shape, offset, length]) => {
    const datatype = parseDatatype(typeName);
    const inside = offset >= 0 && length >= 0 && offset + length <= bytes.length;
    if (datatype === undefined || !inside || !shape.every((dim) => Number.isSafeInteger(dim) && dim >= 0)) {
      throw new Error(`the tensor '${name}' is malformed`);
    }
    return createTensor(
      name,
      datatype,
      shape,
      new Uint8Array(bytes.buffer, bytes.byteOffset + offset, length),
      owner,
    );
  });
}

/** Cuts a stream into messages. `receive` borrows the payload. What it throws comes out of `push`. */
export class FrameDecoder<Message> {
  readonly #receive: (message: Message, payload: OwnedBytes) => void;
  readonly #prefix = Buffer.alloc(FRAME_PREFIX);
  #prefixBytes = 0;
  #body: OwnedBytes | undefined = undefined;
  #bodyBytes = 0;

  constructor(receive: (message: Message, payload: OwnedBytes) => void) {
    this.#receive = receive;
  }

  push(chunk: Uint8Array): void {
    for (let at = 0; at < chunk.length; ) {
      while (this.#prefixBytes < FRAME_PREFIX) {
        if (at === chunk.length) return;
        this.#prefix[this.#prefixBytes++] = chunk[at++]!;
      }
      const headerLength = this.#prefix.readUInt32LE(0);
      const length = headerLength + this.#prefix.readUInt32LE(4);
      if (length > MAX_FRAME_BYTES) throw new Error(`a frame of ${length} bytes is over the limit of 2 GiB`);
      // Stray bytes must be refused now: waiting for as many more as they promise could be for ever.
      const opensWrongly = this.#bodyBytes === 0 && at < chunk.length && chunk[at] !== HEADER_OPENING;
      if (
        headerLength === 0 ||
        headerLength % FRAME_ALIGNMENT !== 0 ||
        headerLength > MAX_HEADER_BYTES ||
        opensWrongly
      ) {
        throw new Error("it sent bytes that are not a frame");
      }
      const piece = chunk.subarray(at, at + length - this.#bodyBytes);
      at += piece.length;

      let body: OwnedBytes = { bytes: piece, owner: undefined };
      if (this.#body !== undefined || piece.length < length || piece.byteOffset % FRAME_ALIGNMENT !== 0) {
        body = this.#body ??= allocate(length);
        body.bytes.set(piece, this.#bodyBytes);
        noteDiscarded(piece.length);
        this.#bodyBytes += piece.length;
        if (this.#bodyBytes < length) return;
      }
      this.#body = undefined;
      this.#prefixBytes = this.#bodyBytes = 0;
      this.#deliver(body, headerLength);
    }
  }

  #deliver({ bytes, owner }: OwnedBytes, headerLength: number): void {
    try {
      const header = Buffer.from(bytes.buffer, bytes.byteOffset, headerLength).toString();
      this.#receive(JSON.parse(header), { bytes: bytes.subarray(headerLength), owner });
    } finally {
      owner?.release();
    }
  }
}
