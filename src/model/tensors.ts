// The types of a model's tensors, as they follow from its declarations.
import type { Datatype } from "../core/datatype.js";
import type { TensorValue } from "../core/values.js";

export interface TensorSpec {
  readonly datatype: Datatype;
  /** Without the batch dimension. -1 stands for any size. */
  readonly dims: readonly number[];
}

export interface InputSpec extends TensorSpec {
  readonly optional?: boolean;
}

export type TensorSpecs = Readonly<Record<string, TensorSpec>>;
export type InputSpecs = Readonly<Record<string, InputSpec>>;

type ValueOf<D extends Datatype> = Extract<TensorValue, { datatype: D }>;

/** The model's own copy of an input. `strings` holds the elements of a BYTES tensor, read as UTF-8. */
export type InputTensor<D extends Datatype = Datatype> = D extends "BYTES"
  ? ValueOf<D> & { readonly strings: string[] }
  : ValueOf<D>;

type Absence<Spec> = "optional" extends keyof Spec
  ? true extends Spec["optional"]
    ? undefined
    : never
  : never;

export type Inputs<I extends InputSpecs = TensorSpecs> = {
  readonly [Name in keyof I]: InputTensor<I[Name]["datatype"]> | Absence<I[Name]>;
};

type ElementOf<D extends Datatype> = D extends "BYTES"
  ? string | Uint8Array
  : D extends "BOOL"
    ? boolean
    : D extends "INT64" | "UINT64"
      ? bigint | number
      : number;

type DataOf<D extends Datatype> = ValueOf<D>["data"] | readonly ElementOf<D>[];

/**
 * One element, the elements in row-major order, or those with their shape. The shape may be left out
 * unless more than one of the declared dims is -1.
 */
export type OutputTensor<D extends Datatype = Datatype> =
  | Exclude<ElementOf<D>, Uint8Array>
  | DataOf<D>
  | { readonly data: DataOf<D>; readonly shape?: readonly number[]; readonly datatype?: D };

export type Outputs<O extends TensorSpecs = TensorSpecs> = {
  readonly [Name in keyof O]: OutputTensor<O[Name]["datatype"]>;
};
