/** From this size up, memory has an ArrayBuffer of its own, which can be transferred to another thread. */
const OWN_BUFFER_BYTES = 16 * 1024;
const SLAB_BYTES = 32 * 1024;

let slab = new ArrayBuffer(SLAB_BYTES);
let used = 0;

/** Fresh memory, aligned for any element. Small pieces share a slab, as an ArrayBuffer is slow to make. */
export function allocate(size: number): Uint8Array {
  if (size >= OWN_BUFFER_BYTES) return new Uint8Array(size);
  // A slab that was transferred along with one of its pieces has no length, and is replaced here too.
  if (used + size >= slab.byteLength) {
    slab = new ArrayBuffer(SLAB_BYTES);
    used = 0;
  }
  const bytes = new Uint8Array(slab, used, size);
  used += (size + 7) & ~7;
  return bytes;
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}
