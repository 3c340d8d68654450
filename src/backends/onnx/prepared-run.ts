// A run whose values are made once and reused, for the models that are quick enough to run on the event
// loop. There, making and releasing values would cost more than the model does.
import { performance } from "node:perf_hooks";
import { createTensor, type Tensor } from "../../core/tensor.js";
import { type Address, addressOf } from "../../platform/native.js";
import { ortApi } from "./c-api.js";
import type { SessionHandles } from "./session.js";
import { createValue, nativeTensor } from "./values.js";

/** One side of a run: a buffer and a value for each tensor, and the C arrays that name them. */
class Slots {
  readonly tensors: readonly Tensor[];
  readonly names: Address;
  readonly values: Address;
  readonly #handles: readonly Address[];
  /** Referenced here for as long as native code has their addresses. */
  readonly #memory: Uint8Array[] = [];

  constructor(like: readonly Tensor[], scalars: ReadonlySet<string>) {
    this.tensors = like.map(({ name, datatype, shape, bytes }) =>
      createTensor(name, datatype, shape, Buffer.allocUnsafeSlow(bytes.length)),
    );
    this.#handles = this.tensors.map((tensor) => createValue(nativeTensor(tensor, scalars)));
    this.names = this.#pointers(like.map(({ name }) => this.#keep(new TextEncoder().encode(`${name}\0`))));
    this.values = this.#pointers(this.#handles);
  }

  #keep(bytes: Uint8Array): Address {
    this.#memory.push(bytes);
    return addressOf(bytes);
  }

  #pointers(addresses: readonly Address[]): Address {
    return this.#keep(new Uint8Array(BigUint64Array.from(addresses, BigInt).buffer));
  }

  release(): void {
    for (const handle of this.#handles) ortApi().ReleaseValue(handle);
  }
}

export class PreparedRun {
  /** How long the last run took in ONNX Runtime. */
  elapsedMs = 0;
  readonly #handles: SessionHandles;
  readonly #inputs: Slots;
  readonly #outputs: Slots;

  /** Takes the tensors of an ordinary run as its pattern. `scalars` names those that have no dims. */
  constructor(
    handles: SessionHandles,
    inputs: readonly Tensor[],
    outputs: readonly Tensor[],
    scalars: ReadonlySet<string>,
  ) {
    this.#handles = handles;
    this.#inputs = new Slots(inputs, scalars);
    this.#outputs = new Slots(outputs, scalars);
  }

  /** The inputs must have the pattern's names and shapes. The outputs are copies. */
  run(inputs: readonly Tensor[]): Tensor[] {
    const given = this.#inputs;
    const taken = this.#outputs;
    for (let i = 0; i < inputs.length; i++) given.tensors[i]!.bytes.set(inputs[i]!.bytes);
    const { session, runOptions } = this.#handles;
    const began = performance.now();
    ortApi().runByAddress(
      session,
      runOptions,
      given.names,
      given.values,
      inputs.length,
      taken.names,
      taken.tensors.length,
      taken.values,
    );
    this.elapsedMs = performance.now() - began;
    const outputs: Tensor[] = [];
    for (const { name, datatype, shape, bytes } of taken.tensors) {
      const copy = Buffer.allocUnsafe(bytes.length);
      copy.set(bytes);
      outputs.push(createTensor(name, datatype, shape, copy));
    }
    return outputs;
  }

  release(): void {
    this.#inputs.release();
    this.#outputs.release();
  }
}
