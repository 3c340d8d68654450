import type { IncomingHttpHeaders } from "node:http2";
import type { ByteBudget } from "../../core/byte-budget.js";
import { NesoError, quote } from "../../core/error.js";
import type { OwnedBytes } from "../../core/owner.js";
import { receiveBudgetError } from "../../wire/body-collector.js";
import { type Compression, compress, decompress, isCompression } from "../../wire/compression.js";
import { FRAME_HEADER, frame, messageLimit } from "../../wire/grpc-framing.js";
import { concatenate, unowned } from "../../wire/parts.js";

/** zlib's level for each of Triton's. */
export const COMPRESSION_LEVELS = { none: 0, low: 1, medium: 6, high: 9 } as const;

/** Keeps a call's messages in order while some of them are away on zlib's threads. */
export class CompressionStage {
  /** The size of what is waiting here. */
  bytes = 0;
  #tail: Promise<void> = Promise.resolve();
  readonly #failed: (thrown: unknown) => void;

  constructor(failed: (thrown: unknown) => void) {
    this.#failed = failed;
  }

  after(step: () => void | Promise<void>, bytes = 0): void {
    this.bytes += bytes;
    this.#tail = this.#tail
      .then(step)
      .catch(this.#failed)
      .finally(() => {
        this.bytes -= bytes;
      });
  }
}

/** The first method that the client accepts and we have. */
export function negotiate(headers: IncomingHttpHeaders): Compression | undefined {
  const accepted = String(headers["grpc-accept-encoding"] ?? "").split(",");
  return accepted.map((name) => name.trim()).find(isCompression);
}

export async function compressFrame(
  parts: readonly OwnedBytes[],
  method: Compression,
  level: number,
): Promise<OwnedBytes> {
  return unowned(frame(await compress(concatenate(parts).subarray(FRAME_HEADER), method, level), true));
}

/** Releases `message`. */
export async function decompressFrame(
  message: OwnedBytes,
  encoding: string,
  { receiveBudget }: { readonly receiveBudget: ByteBudget },
): Promise<OwnedBytes> {
  const { bytes, owner } = message;
  const charged = receiveBudget.take(bytes.length);
  try {
    if (!charged) throw receiveBudgetError(receiveBudget);
    if (!isCompression(encoding)) {
      throw new NesoError(
        "unsupported",
        `a message is compressed with ${quote(encoding)}: use gzip or deflate`,
      );
    }
    return unowned(await decompress(bytes, encoding, messageLimit(receiveBudget), "--max-queue-bytes"));
  } finally {
    if (charged) receiveBudget.give(bytes.length);
    owner?.release();
  }
}
