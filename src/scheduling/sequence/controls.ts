// The inputs through which a model learns where each row stands in its sequence.
import { datatypeOf, type ModelConfig, type SequenceControl } from "../../config/types.js";
import { controlType, pairFieldsOf } from "../../config/validate-sequence.js";
import { packStrings } from "../../core/byte-strings.js";
import { type Datatype, ELEMENT_SIZE } from "../../core/datatype.js";
import { createTensor, type Tensor } from "../../core/tensor.js";

export type SequenceId = bigint | string;

type Flag = `CONTROL_SEQUENCE_${"START" | "END" | "READY"}`;

const ARRAYS = { int32_false_true: Int32Array, fp32_false_true: Float32Array, bool_false_true: Uint8Array };

function flagBytes(control: SequenceControl): Uint8Array[] {
  const field = pairFieldsOf(control)[0]!;
  return control[field].map((value) => new Uint8Array(ARRAYS[field].of(Number(value)).buffer));
}

function idBytes(id: SequenceId, datatype: Datatype): Uint8Array {
  if (typeof id === "string") return packStrings([id]);
  return new Uint8Array(BigUint64Array.of(id).buffer, 0, ELEMENT_SIZE[datatype]);
}

export class ControlInputs {
  /** The type of the input that holds the sequence's id, if there is one. */
  readonly idType: Datatype | undefined;
  /** Those of a row that holds no request. */
  readonly ofFiller: readonly Tensor[];
  readonly #idName: string | undefined;
  readonly #shape: readonly number[];
  /** Each flag's tensors for false and true. */
  readonly #flags = new Map<Flag, Tensor[]>();

  constructor(config: ModelConfig) {
    this.#shape = config.max_batch_size > 0 ? [1, 1] : [1];
    for (const { name, control: controls } of config.sequence_batching!.control_input) {
      const control = controls[0]!;
      const datatype = datatypeOf(controlType(control));
      if (control.kind === "CONTROL_SEQUENCE_CORRID") {
        this.#idName = name;
        this.idType = datatype;
      } else {
        const pair = flagBytes(control).map((bytes) => createTensor(name, datatype, this.#shape, bytes));
        this.#flags.set(control.kind, pair);
      }
    }
    const allFalse = [...this.#flags.values()].map((pair) => pair[0]!);
    this.ofFiller = [...allFalse, ...this.ofId(this.idType === "BYTES" ? "" : 0n)];
  }

  get hasReady(): boolean {
    return this.#flags.has("CONTROL_SEQUENCE_READY");
  }

  ofFlags(start: boolean, end: boolean): Tensor[] {
    const tensors: Tensor[] = [];
    for (const [kind, pair] of this.#flags) {
      const isSet = kind === "CONTROL_SEQUENCE_START" ? start : kind === "CONTROL_SEQUENCE_END" ? end : true;
      tensors.push(pair[Number(isSet)]!);
    }
    return tensors;
  }

  /** Empty if the model has no input for it. */
  ofId(id: SequenceId): Tensor[] {
    if (this.idType === undefined) return [];
    return [createTensor(this.#idName!, this.idType, this.#shape, idBytes(id, this.idType))];
  }
}
