// `preserve_ordering`: responses leave in the order in which their requests started.
import type { NesoError } from "../core/error.js";
import { releaseAll, retainAll } from "../core/owner.js";
import type { InferResponse, ResponseSink } from "../core/request.js";
import { Queue } from "./queue.js";

/** A decoupled model is asked to wait once this many of a request's responses are held. */
const MOST_HELD = 256;

type Held = readonly [response: InferResponse | undefined, error: NesoError | undefined];

export class Place implements ResponseSink {
  readonly streaming: boolean;
  previous: Place | undefined = undefined;
  next: Place | undefined = undefined;
  readonly #line: Queue<Place>;
  readonly #sink: ResponseSink;
  readonly #resume: () => void;
  /** Undefined once it is at the front. */
  #held: Held[] | undefined;
  #ended = false;

  constructor(line: Queue<Place>, sink: ResponseSink, resume: () => void) {
    this.streaming = sink.streaming;
    this.#line = line;
    this.#sink = sink;
    this.#resume = resume;
    this.#held = line.first === undefined ? undefined : [];
    line.push(this);
  }

  get holdsAnswers(): boolean {
    return this.#held !== undefined && this.#held.length > 0;
  }

  send(response: InferResponse | undefined, final: boolean): boolean {
    return this.#take([response, undefined], final);
  }

  fail(error: NesoError, final: boolean): boolean {
    if (!this.#held || !final || error.code !== "cancelled") return this.#take([undefined, error], final);
    // Nobody waits for these any more, and a cancellation must not wait for others.
    for (const [response] of this.#held.splice(0)) releaseAll(response?.outputs ?? []);
    const wasFirst = this.#line.first === this;
    this.#line.remove(this);
    this.#sink.fail(error, true);
    if (wasFirst) this.#letOthersGo();
    return true;
  }

  #take(event: Held, final: boolean): boolean {
    this.#ended = final;
    if (this.#held) {
      retainAll(event[0]?.outputs ?? []);
      return this.#held.push(event) < MOST_HELD;
    }
    const keepingUp = this.#pass(event, final);
    if (final && this.#line.remove(this)) this.#letOthersGo();
    return keepingUp;
  }

  #pass([response, error]: Held, final: boolean): boolean {
    return error ? this.#sink.fail(error, final) : this.#sink.send(response, final);
  }

  #letOthersGo(): void {
    const line = this.#line;
    while (line.first !== undefined && line.first.#held !== undefined) line.first.#release();
  }

  #release(): void {
    const held = this.#held!;
    let keepingUp = true;
    for (let event = held.shift(); event; event = held.shift()) {
      keepingUp = this.#pass(event, this.#ended && held.length === 0);
      releaseAll(event[0]?.outputs ?? []);
    }
    this.#held = undefined;
    if (this.#ended) this.#line.remove(this);
    else if (keepingUp) this.#resume();
  }
}

export class ResponseOrder {
  readonly #line = new Queue<Place>();

  /** Takes the next place in the line. `resume` is called when a producer that was told to wait may go on. */
  join(sink: ResponseSink, resume: () => void): Place {
    return new Place(this.#line, sink, resume);
  }
}
