// Which sequence a request belongs to, and what its sender is told when it belongs to none.
import { invalidArgument, type NesoError, quote } from "../../core/error.js";
import type { ParameterValue } from "../../core/request.js";
import type { Job } from "../scheduler.js";
import type { SequenceId } from "./controls.js";
import type { SequenceRules } from "./rules.js";
import type { Sequence } from "./sequence.js";

const LONGEST_ID = 256;
const MOST_ENDINGS_KEPT = 1024;
/** Ids that the server gives out fit every type of control. */
const LARGEST_GIVEN_ID = 2 ** 31 - 1;

export function describeId(id: SequenceId): string {
  return typeof id === "string" ? quote(id) : String(id);
}

/** Where a request says that it stands. */
export interface Position {
  readonly id: SequenceId;
  readonly start: boolean;
  readonly end: boolean;
}

export class SequenceIds {
  readonly #rules: SequenceRules;
  /** For each id as the model sees it, the last sequence to have started that is not yet over. */
  readonly #newest = new Map<ParameterValue, Sequence>();
  /** Why the last few sequences that ended without their client's asking did so, oldest first. */
  readonly #endings = new Map<SequenceId, string>();
  #lastGiven = 0;

  constructor(rules: SequenceRules) {
    this.#rules = rules;
  }

  get isEmpty(): boolean {
    return this.#newest.size === 0;
  }

  /** Throws if the request could not be part of any sequence. */
  positionOf({ rows, controls }: Job): Position {
    if (rows !== 1) throw this.#refusal("must specify batch-size 1 due to requirements of sequence batcher");
    const id = controls?.get("sequence_id") as SequenceId | undefined;
    const end = controls?.get("sequence_end") === true;
    if (!id) {
      if (this.#rules.iterative) return { id: this.#unusedId(), start: true, end };
      throw this.#refusal(
        "must specify a non-zero or non-empty correlation ID, in the parameter sequence_id",
      );
    }
    if (typeof id === "string" && id.length > LONGEST_ID) {
      throw this.#refusal(`has a sequence_id of ${id.length} characters, and the most is ${LONGEST_ID}`);
    }
    const { idType } = this.#rules.controls;
    if (idType && (idType === "BYTES") !== (typeof id === "string")) {
      const wanted = idType === "BYTES" ? "a string" : "an integer";
      throw this.#refusal(`has the sequence_id ${describeId(id)}, but its CORRID control needs ${wanted}`);
    }
    return { id, start: controls!.get("sequence_start") === true, end };
  }

  /** The sequence that takes further requests under this id. */
  open(id: ParameterValue): Sequence | undefined {
    const newest = this.#newest.get(this.#keyOf(id));
    return newest?.isOpen && newest.id === id ? newest : undefined;
  }

  allOpen(): Sequence[] {
    return [...this.#newest.values()].filter((sequence) => sequence.isOpen);
  }

  /** The sequence that a request without START continues. Throws if there is none. */
  continued(id: SequenceId): Sequence {
    const sequence = this.open(id);
    if (sequence) return sequence;
    const why = this.#endings.get(id);
    throw invalidArgument(
      `inference request for sequence ${describeId(id)} to model '${this.#rules.modelName}' must specify ` +
        `the START flag on the first request of the sequence${why ? `. The last one ended because ${why}` : ""}`,
    );
  }

  /** The sequence that a new one must wait for, or the model could not tell the two apart. */
  predecessorOf(id: SequenceId): Sequence | undefined {
    const newest = this.#newest.get(this.#keyOf(id));
    if (!newest?.isOpen || newest.id === id) return newest;
    throw this.#refusal(`has the sequence_id ${id}, which in its 32-bit CORRID control equals one in use`);
  }

  add(sequence: Sequence, predecessor: Sequence | undefined): void {
    sequence.predecessor = predecessor;
    if (predecessor) predecessor.successor = sequence;
    this.#newest.set(this.#keyOf(sequence.id), sequence);
    this.#endings.delete(sequence.id);
  }

  /** Gives the sequence that was waiting for this one alone. */
  remove(sequence: Sequence): Sequence | undefined {
    const { predecessor, successor } = sequence;
    sequence.predecessor = sequence.successor = undefined;
    if (predecessor) predecessor.successor = successor;
    if (successor) successor.predecessor = predecessor;
    else if (predecessor) this.#newest.set(this.#keyOf(sequence.id), predecessor);
    else this.#newest.delete(this.#keyOf(sequence.id));
    return predecessor ? undefined : successor;
  }

  /** `why` completes "it ended because". */
  noteEnding(id: SequenceId, why: string): void {
    this.#endings.set(id, why);
    if (this.#endings.size > MOST_ENDINGS_KEPT) this.#endings.delete(this.#endings.keys().next().value!);
  }

  #keyOf(id: ParameterValue): ParameterValue {
    const { idType } = this.#rules.controls;
    return typeof id === "bigint" && (idType === "INT32" || idType === "UINT32")
      ? BigInt.asUintN(32, id)
      : id;
  }

  #unusedId(): SequenceId {
    for (;;) {
      this.#lastGiven = (this.#lastGiven % LARGEST_GIVEN_ID) + 1;
      const id = this.#rules.controls.idType === "BYTES" ? String(this.#lastGiven) : BigInt(this.#lastGiven);
      if (!this.#newest.has(id)) return id;
    }
  }

  #refusal(fault: string): NesoError {
    return invalidArgument(`inference request to model '${this.#rules.modelName}' ${fault}`);
  }
}
