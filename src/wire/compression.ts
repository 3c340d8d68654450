// Both directions run on libuv's threads, so a large body never stalls the event loop.
import { promisify } from "node:util";
import zlib from "node:zlib";
import { invalidArgument, messageOf } from "../core/error.js";
import { Semaphore } from "../core/semaphore.js";

export type Compression = "gzip" | "deflate";

const COMPRESS = { gzip: promisify(zlib.gzip), deflate: promisify(zlib.deflate) };
const DECOMPRESS = { gzip: promisify(zlib.gunzip), deflate: promisify(zlib.inflate) };

/** Each body may grow to the limit before it is refused, so only a few inflate at once. */
const inflating = new Semaphore(2);

export function isCompression(name: string): name is Compression {
  return name === "gzip" || name === "deflate";
}

/** Tensors seldom shrink much more at the slower levels. */
export function compress(bytes: Uint8Array, method: Compression, level = 1): Promise<Uint8Array> {
  return COMPRESS[method](bytes, { level });
}

/** `limitName` says where the limit comes from, for the error. */
export async function decompress(
  bytes: Uint8Array,
  method: Compression,
  limit: number,
  limitName: string,
): Promise<Uint8Array> {
  try {
    return await inflating.run(() =>
      DECOMPRESS[method](bytes, { maxOutputLength: limit, chunkSize: 65_536 }),
    );
  } catch (error) {
    throw invalidArgument(
      (error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE"
        ? `the decompressed request exceeds the maximum allowed value of ${limit} bytes (${limitName})`
        : `the request is not valid ${method} data: ${messageOf(error)}`,
    );
  }
}
