import type { NesoError } from "../../core/error.js";
import type { Parameters } from "../../core/request.js";
import { createTensor, shapeFits, type Tensor } from "../../core/tensor.js";
import type { Wire } from "./graph.js";
import type { Layer, Stage } from "./route.js";

/** The same bytes under the wire's name. A batch of one is added or removed where only that makes it fit. */
function adapt({ datatype, shape, bytes, owner }: Tensor, wire: Wire): Tensor {
  let fitted = shape;
  if (shape.length === wire.shape.length - 1) fitted = [1, ...shape];
  else if (shape.length === wire.shape.length + 1 && shape[0] === 1) fitted = shape.slice(1);
  const fits = fitted === shape || shapeFits(fitted, wire.shape);
  return createTensor(wire.name, datatype, fits ? fitted : shape, bytes, owner);
}

/** What a step gives for a batch of no rows. */
export function emptyTensor({ name, datatype, shape }: Wire): Tensor {
  return createTensor(
    name,
    datatype,
    shape.map((dim) => Math.max(dim, 0)),
    new Uint8Array(0),
  );
}

/** One pass through a layer: the tensors that it has so far. They are held until nothing more needs them. */
export class Frame<Stream> {
  readonly parent: Frame<Stream> | undefined;
  readonly layer: Layer;
  /** Its decoupled steps whose inputs are there. */
  readonly streams: Stream[] = [];
  /** Its other steps that have their inputs and have not ended. */
  running = 0;
  error: NesoError | undefined = undefined;
  /** Whether its outputs have left in the response of a frame within it. */
  covered = false;
  readonly #values: (Tensor | undefined)[] = [];
  /** By tensor, where a step's response changed the sequence that the steps behind it belong to. */
  #controls: Map<number, Parameters> | undefined = undefined;
  readonly #missing: number[];
  readonly #uses: number[];

  constructor(layer: Layer, parent: Frame<Stream> | undefined) {
    this.parent = parent;
    this.layer = layer;
    this.#missing = layer.missing.slice();
    this.#uses = layer.uses.slice();
  }

  /** An absent tensor counts as there. Stages that now lack nothing are added to `ready`. */
  provide(tensor: number, value: Tensor | undefined, controls: Parameters | undefined, ready: Stage[]): void {
    if (this.#uses[tensor] === 0) return;
    value?.owner?.retain();
    this.#values[tensor] = value;
    if (controls) this.#controls = (this.#controls ?? new Map()).set(tensor, controls);
    for (const stage of this.layer.waiters[tensor]!)
      if (--this.#missing[stage.index]! === 0) ready.push(stage);
  }

  inherit(ready: Stage[]): void {
    const parent = this.parent!;
    for (const tensor of this.layer.inherited) {
      this.provide(tensor, parent.#values[tensor], parent.#controls?.get(tensor), ready);
    }
  }

  /** Borrowed from the frame, and without those that are absent. */
  tensorsFor(wires: readonly Wire[]): Tensor[] {
    const tensors: Tensor[] = [];
    for (const wire of wires) {
      const value = this.#values[wire.tensor];
      if (value) tensors.push(adapt(value, wire));
    }
    return tensors;
  }

  controlsFor({ step }: Stage): Parameters | undefined {
    const controls = this.#controls;
    return controls && step.inputs.map(({ tensor }) => controls.get(tensor)).find(Boolean);
  }

  /** The stage's model now holds its inputs. */
  used({ waitsFor }: Stage): void {
    for (const tensor of waitsFor) if (--this.#uses[tensor]! === 0) this.#drop(tensor);
  }

  release(): void {
    for (let tensor = 0; tensor < this.#values.length; tensor++) this.#drop(tensor);
  }

  #drop(tensor: number): void {
    this.#values[tensor]?.owner?.release();
    this.#values[tensor] = undefined;
  }
}
