// There are never any CUDA regions, but clients list and unregister them regardless.
import { NesoError, quote } from "../../core/error.js";

/** Of all regions, if the name is empty. */
export function cudaStatus(name: string): never[] {
  if (name === "") return [];
  throw new NesoError("not_found", `Unable to find cuda shared memory region: ${quote(name)}`);
}

export function registerCuda(name: string): never {
  throw new NesoError(
    "unsupported",
    `failed to register CUDA shared memory region ${quote(name)}: CUDA shared memory is not supported; ` +
      "use system shared memory, or send tensors in the request",
  );
}
