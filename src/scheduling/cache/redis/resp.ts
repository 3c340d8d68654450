// As much of Redis's protocol, RESP2, as GET, SET, AUTH and SELECT need.

const NEWLINE = 0x0a;
const LINE_END = "\r\n";
const LONGEST_LINE = 4096;

/** Neither is present for a status or a key that is not there. */
export interface Reply {
  readonly value?: Buffer;
  readonly error?: string;
}

/** The pieces to write. A `value` comes last, and is not copied. */
export function encodeCommand(words: readonly string[], value?: Buffer): (string | Buffer)[] {
  let text = `*${words.length + (value ? 1 : 0)}${LINE_END}`;
  for (const word of words) text += `$${Buffer.byteLength(word)}${LINE_END}${word}${LINE_END}`;
  return value ? [`${text}$${value.length}${LINE_END}`, value, LINE_END] : [text];
}

/** Cuts a stream of bytes into replies. */
export class ReplyReader {
  readonly #largestValue: number;
  readonly #heard: (reply: Reply) => void;
  #line = "";
  /** Absent while a value that is too large is being passed over. */
  #value: Buffer | undefined = undefined;
  #filled = 0;
  /** Of the value and the line end after it. */
  #awaitedBytes = 0;

  constructor(largestValue: number, heard: (reply: Reply) => void) {
    this.#largestValue = largestValue;
    this.#heard = heard;
  }

  /** False if the bytes are not Redis's, after which nothing more can be read. */
  push(chunk: Buffer): boolean {
    for (let at = 0; at < chunk.length; ) {
      if (this.#awaitedBytes > 0) {
        at = this.#readValue(chunk, at);
        continue;
      }
      const end = chunk.indexOf(NEWLINE, at) + 1;
      this.#line += chunk.toString("latin1", at, end || chunk.length);
      if (this.#line.length > LONGEST_LINE) return false;
      if (end === 0) break;
      at = end;
      if (!this.#endLine()) return false;
    }
    return true;
  }

  #readValue(chunk: Buffer, at: number): number {
    const end = Math.min(chunk.length, at + this.#awaitedBytes);
    const value = this.#value;
    if (value && this.#filled < value.length) this.#filled += chunk.copy(value, this.#filled, at, end);
    this.#awaitedBytes -= end - at;
    if (this.#awaitedBytes === 0) {
      this.#value = undefined;
      this.#heard(value ? { value } : { error: `a value of more than ${this.#largestValue} bytes` });
    }
    return end;
  }

  #endLine(): boolean {
    const line = this.#line.trimEnd();
    this.#line = "";
    if (line.startsWith("+") || line === "$-1") {
      this.#heard({});
    } else if (line.startsWith("-")) {
      this.#heard({ error: line.slice(1) });
    } else if (/^\$\d{1,12}$/.test(line)) {
      const length = Number(line.slice(1));
      this.#value = length <= this.#largestValue ? Buffer.allocUnsafe(length) : undefined;
      this.#filled = 0;
      this.#awaitedBytes = length + LINE_END.length;
    } else {
      return false;
    }
    return true;
  }
}
