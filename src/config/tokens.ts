import { isUtf8 } from "node:buffer";
import { type NesoError, quote } from "../core/error.js";
import { errorAt, type Place } from "./location.js";

export interface Position {
  readonly line: number;
  readonly column: number;
}

export interface Token extends Position {
  readonly kind: "word" | "number" | "string" | "symbol" | "end";
  /** As written; a string has its quotes and its escapes. */
  readonly text: string;
}

const WORD = /[A-Za-z_]\w*/y;
// Wider than any legal number, so that `1.5.2` and `8x` are refused whole.
const NUMBER = /0[xX][\w.]*|\.?\d[\w.]*(?:(?<=[eE])[+-][\w.]*)?/y;
const SYMBOLS = "{}<>[]:,;-";
const SPACES = " \t\v\f";

const STRAY_CHARACTERS: [RegExp, string][] = [
  [/^[“”„‘’«»`]/, 'write plain quotes (") in place of typographic ones'],
  [/^=/, "write ':' between a field and its value"],
  [/^\/[/*]/, "comments start with '#'"],
  [/^[()]/, "lists go in [ ] and messages in { }"],
  [/^\$\{/, "this is a template whose placeholder has not been filled in"],
  [/^[–—−]/, "write a plain minus sign (-)"],
  [/^\0/, "this is not a text file, or it is UTF-16 with no byte-order mark; save it as UTF-8"],
  [/^[\p{Z}\p{C}]/u, "replace this invisible character with a space"],
  [/^[\p{L}./]/u, "text values go in quotes"],
];

const ESCAPE = /\\(?:([0-7]{1,3})|[xX]([\da-fA-F]{1,2})|(u[\da-fA-F]{4}|U[\da-fA-F]{8})|(.))/gs;
const SURROGATE_PAIR_TAIL = /\\u([dD][c-fC-F][\da-fA-F]{2})/y;
const SIMPLE_ESCAPES: Record<string, string> = {
  a: "\x07",
  b: "\b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
  "?": "?",
  "\\": "\\",
  "'": "'",
  '"': '"',
};

export function describeToken(token: Token): string {
  if (token.kind === "end") return "the end of the file";
  return token.kind === "string" ? `the string ${quote(token.text.slice(1, -1))}` : quote(token.text);
}

/** The tokens of protobuf's text format, with one of lookahead. */
export class Tokens {
  readonly #text: string;
  readonly #file: string;
  #offset = 0;
  #line = 1;
  #lineStart = 0;
  // Scanned on demand, so that faults are reported in the order of the file.
  #ahead: Token | undefined;

  constructor(text: string, file: string) {
    this.#text = text;
    this.#file = file;
  }

  peek(): Token {
    this.#ahead ??= this.#scan();
    return this.#ahead;
  }

  take(): Token {
    const token = this.peek();
    this.#ahead = undefined;
    return token;
  }

  takeIf(symbol: string): Token | undefined {
    return this.peek().text === symbol ? this.take() : undefined;
  }

  /** Takes a run of adjacent strings. Their escapes are bytes, and one character may span two of them. */
  takeString(): string {
    const first = this.peek();
    const parts: Uint8Array[] = [];
    while (this.peek().kind === "string") this.#unescape(this.take(), parts);
    const bytes = Buffer.concat(parts);
    if (isUtf8(bytes)) return bytes.toString("utf8");
    throw this.error(first, "the escapes in this string do not make UTF-8; write the characters themselves");
  }

  place({ line, column }: Position): Place {
    return `${this.#file}:${line}:${column}`;
  }

  error(position: Position, message: string): NesoError {
    return errorAt(this.place(position), message);
  }

  #scan(): Token {
    this.#skipBlanks();
    const position = { line: this.#line, column: this.#offset - this.#lineStart + 1 };
    const { kind, text } = this.#match(position);
    this.#offset += text.length;
    return { kind, text, line: position.line, column: position.column };
  }

  #skipBlanks(): void {
    for (let inComment = false; this.#offset < this.#text.length; this.#offset++) {
      const character = this.#text[this.#offset]!;
      if (character === "\n") {
        inComment = false;
        this.#line++;
        this.#lineStart = this.#offset + 1;
      } else if (character === "#") inComment = true;
      else if (!inComment && !SPACES.includes(character)) return;
    }
  }

  #match(position: Position): Pick<Token, "kind" | "text"> {
    const first = this.#text[this.#offset];
    if (first === undefined) return { kind: "end", text: "" };
    if (SYMBOLS.includes(first)) return { kind: "symbol", text: first };
    if (first === '"' || first === "'") return { kind: "string", text: this.#matchString(first, position) };
    const word = matchAt(WORD, this.#text, this.#offset);
    if (word) return { kind: "word", text: word[0] };
    const number = matchAt(NUMBER, this.#text, this.#offset);
    if (number) return { kind: "number", text: number[0] };
    throw this.error(position, describeStray(this.#text.slice(this.#offset, this.#offset + 2)));
  }

  #matchString(mark: string, position: Position): string {
    let escaped = false;
    for (let at = this.#offset + 1; at < this.#text.length && this.#text[at] !== "\n"; at++) {
      if (this.#text[at] === mark && !escaped) return this.#text.slice(this.#offset, at + 1);
      escaped = this.#text[at] === "\\" && !escaped;
    }
    throw this.error(position, `this string is not closed on its line; end it with a plain ${mark}`);
  }

  #unescape(token: Token, parts: Uint8Array[]): void {
    const body = token.text.slice(1, -1);
    for (let at = 0; at < body.length; ) {
      const match = matchAt(ESCAPE, body, at);
      parts.push(Buffer.from(body.slice(at, match?.index)));
      if (!match) return;
      const decoded = decodeEscape(match, body);
      if (decoded === undefined) {
        throw this.error(
          { line: token.line, column: token.column + 1 + match.index },
          `${quote(match[0])} is not a valid escape; write '\\\\' for a backslash`,
        );
      }
      parts.push(decoded.bytes);
      at = match.index + decoded.length;
    }
  }
}

function matchAt(pattern: RegExp, text: string, offset: number): RegExpExecArray | null {
  pattern.lastIndex = offset;
  return pattern.exec(text);
}

function describeStray(text: string): string {
  const character = [...text][0]!;
  const code = `U+${character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}`;
  const hint = STRAY_CHARACTERS.find(([pattern]) => pattern.test(text))?.[1];
  return `unexpected ${/[\p{Z}\p{C}]/u.test(character) ? code : quote(character)}${hint ? `; ${hint}` : ""}`;
}

function decodeEscape(
  match: RegExpExecArray,
  body: string,
): { bytes: Uint8Array; length: number } | undefined {
  const [{ length }, octal, hex, unicode, simple] = match;
  if (simple !== undefined) {
    const character = SIMPLE_ESCAPES[simple];
    return character === undefined ? undefined : { bytes: Buffer.from(character), length };
  }
  if (unicode === undefined) {
    const byte = octal === undefined ? Number.parseInt(hex!, 16) : Number.parseInt(octal, 8);
    return byte > 0xff ? undefined : { bytes: Uint8Array.of(byte), length };
  }
  const code = Number.parseInt(unicode.slice(1), 16);
  if (code > 0x10ffff) return undefined;
  if (code < 0xd800 || code > 0xdfff) return { bytes: Buffer.from(String.fromCodePoint(code)), length };
  const tail = code < 0xdc00 ? matchAt(SURROGATE_PAIR_TAIL, body, match.index + length) : null;
  if (!tail) return undefined;
  const pair = String.fromCharCode(code, Number.parseInt(tail[1]!, 16));
  return { bytes: Buffer.from(pair), length: length + tail[0].length };
}
