import { invalidArgument, type NesoError, quote } from "../../core/error.js";
import { viewOf } from "./memory.js";
import { decodeText, escapedCodePoint, escapeSize, multiByteSize, unescapeString, utf8Size } from "./text.js";

const SPACE = 0x20;
const QUOTE = 0x22;
const PLUS = 0x2b;
const COMMA = 0x2c;
const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_ARRAY = 0x5d;
const LETTER_E = 0x65;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const END = -1;

const MAX_DEPTH = 100;
/** Safely below the longest string that JavaScript can hold. */
const MAX_TEXT_BYTES = 2 ** 28;
const EXCERPT_BYTES = 40;
const WORDS = ["true", "false", "null", "NaN", "Infinity", "-Infinity"];

// Keys, datatypes and tensor names repeat in every request, so their strings are kept and not rebuilt.
const LONGEST_CACHED_NAME = 64;
const nameCache: string[] = new Array(4096).fill("");

function isSpace(byte: number): boolean {
  return byte === SPACE || byte === 0x0a || byte === 0x0d || byte === 0x09;
}

function isDigit(byte: number): boolean {
  return (byte - ZERO) >>> 0 <= 9;
}

/**
 * Reads one JSON object from UTF-8 bytes, a token at a time. The text is known to end with `}`, so a loop
 * that stops at that byte (over digits, say) needs no other bound.
 */
export class Scanner {
  readonly bytes: Uint8Array;
  readonly view: DataView;
  readonly end: number;
  readonly modelName: string;
  readonly document: "request" | "response";
  at = 0;
  /** The tensor being read, for messages: its role ("" outside any), its place in its list, and its name. */
  role = "";
  position = 0;
  tensorName: string | undefined = undefined;

  constructor(bytes: Uint8Array, length: number, modelName: string, document: "request" | "response") {
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.modelName = modelName;
    this.document = document;
    let end = length;
    while (end > 0 && isSpace(bytes[end - 1]!)) end--;
    this.end = end;
    if (end >= 3 && bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf) this.at = 3;
    if (this.peek() !== OPEN_OBJECT) throw this.malformed("'{'");
    if (bytes[end - 1] !== CLOSE_OBJECT) {
      this.at = end - 1;
      throw this.malformed("the text to end with '}'");
    }
  }

  /** Says which model and tensor a problem is about. */
  explain(problem: string): string {
    const name = this.tensorName === undefined ? `at index ${this.position}` : quote(this.tensorName);
    return `model ${quote(this.modelName)}${this.role === "" ? "" : `, ${this.role} ${name}`}: ${problem}`;
  }

  fault(problem: string): NesoError {
    return invalidArgument(this.explain(problem));
  }

  malformed(expected: string): NesoError {
    const { at, bytes } = this;
    let got = "the end of the text";
    if (at < this.end) {
      const byte = bytes[at]!;
      got = byte >= SPACE && byte < 0x7f ? quote(String.fromCharCode(byte)) : `byte 0x${byte.toString(16)}`;
    }
    return this.fault(
      `failed to parse the ${this.document} JSON buffer: expected ${expected} at byte ${at}, got ${got}`,
    );
  }

  /** Skips the next value and returns the start of its text, with where it is, for a message. */
  describeValue(): string {
    this.peek();
    const start = this.at;
    this.skipValue();
    const cut = Math.min(this.at, start + EXCERPT_BYTES);
    return `${quote(decodeText(this.bytes, start, cut) + (cut < this.at ? "..." : ""))} at byte ${start}`;
  }

  /** The next value is not of the kind that the member `key` needs. The wording is Triton's. */
  wrongType(key: string, kind: string): NesoError {
    const got = this.describeValue();
    return this.fault(
      `Unable to parse ${quote(key)}: attempt to access JSON non-${kind} as ${kind}, got ${got}`,
    );
  }

  /** Parsers disagree about which of two members with one key counts, so neither does. */
  refuseRepeat(key: string, earlier: unknown): void {
    if (earlier !== undefined) throw this.fault(`${quote(key)} is given twice, again at byte ${this.at}`);
  }

  checkDepth(depth: number): void {
    if (depth <= MAX_DEPTH) return;
    throw this.fault(`JSON nesting depth exceeds maximum allowed limit (${MAX_DEPTH}) at byte ${this.at}`);
  }

  /** Skips white space and returns the next byte without taking it. */
  peek(): number {
    for (; this.at < this.end; this.at++) {
      const byte = this.bytes[this.at]!;
      if (byte > SPACE || !isSpace(byte)) return byte;
    }
    return END;
  }

  take(byte: number): boolean {
    if (this.peek() !== byte) return false;
    this.at++;
    return true;
  }

  takeWord(word: string): boolean {
    this.peek();
    if (!this.#holds(this.at, word)) return false;
    this.at += word.length;
    return true;
  }

  #holds(start: number, ascii: string): boolean {
    if (start + ascii.length > this.end) return false;
    const bytes = this.bytes;
    for (let i = 0; i < ascii.length; i++) if (bytes[start + i] !== ascii.charCodeAt(i)) return false;
    return true;
  }

  expectEnd(): void {
    if (this.peek() !== END) throw this.malformed("the end of the text");
  }

  /** Enters the object that is the value of `key`. Returns its first key, or undefined if it is empty. */
  firstKey(key: string): string | undefined {
    if (!this.take(OPEN_OBJECT)) throw this.wrongType(key, "object");
    return this.take(CLOSE_OBJECT) ? undefined : this.#readKey();
  }

  nextKey(): string | undefined {
    return this.#nextMember() ? this.#readKey() : undefined;
  }

  #nextMember(): boolean {
    if (this.take(COMMA)) return true;
    if (this.take(CLOSE_OBJECT)) return false;
    throw this.malformed("',' or '}'");
  }

  #readKey(): string {
    if (this.peek() !== QUOTE) throw this.malformed("a key in double quotes");
    const key = this.readName("key");
    if (!this.take(COLON)) throw this.malformed("':'");
    return key;
  }

  /** Enters the array that is the value of `key`, and says whether it has an item. */
  firstItem(key: string): boolean {
    if (!this.take(OPEN_ARRAY)) throw this.wrongType(key, "array");
    return !this.take(CLOSE_ARRAY);
  }

  nextItem(): boolean {
    if (this.take(COMMA)) return true;
    if (this.take(CLOSE_ARRAY)) return false;
    throw this.malformed("',' or ']'");
  }

  /** Checks the string that opens here. Returns its size as UTF-8, or -1 if it has a lone surrogate. */
  skipString(): number {
    const { bytes, end } = this;
    let at = this.at + 1;
    let size = 0;
    let encodable = true;
    while (at < end) {
      const byte = bytes[at]!;
      if (byte === QUOTE) {
        this.at = at + 1;
        return encodable ? size : -1;
      }
      if (byte === BACKSLASH) {
        const codePoint = escapedCodePoint(bytes, at, end);
        if (codePoint < 0) break;
        if (codePoint >= 0xd800 && codePoint <= 0xdfff) encodable = false;
        size += utf8Size(codePoint);
        at += escapeSize(bytes, at, codePoint);
      } else {
        const step = byte < SPACE ? 0 : byte < 0x80 ? 1 : multiByteSize(bytes, at, end);
        if (step === 0) break;
        size += step;
        at += step;
      }
    }
    this.at = at;
    throw this.malformed("UTF-8 text, a valid escape or a closing '\"'");
  }

  text(start: number, end: number): string {
    this.#checkTextSize(start, end);
    return decodeText(this.bytes, start, end);
  }

  #checkTextSize(start: number, end: number): void {
    if (end - start <= MAX_TEXT_BYTES) return;
    throw this.fault(
      `the value at byte ${start} has ${end - start} bytes, and the limit is ${MAX_TEXT_BYTES}`,
    );
  }

  readString(key: string): string {
    if (this.peek() !== QUOTE) throw this.wrongType(key, "string");
    const start = this.at;
    const size = this.skipString();
    if (size < 0) throw this.fault(`the string at byte ${start} has half of a surrogate pair`);
    this.#checkTextSize(start, this.at);
    if (size === this.at - start - 2) return decodeText(this.bytes, start + 1, this.at - 1);
    const unescaped = new Uint8Array(size);
    return decodeText(unescaped, 0, unescapeString(this.bytes, start, unescaped, 0));
  }

  /** As `readString`, for a string that is likely to come again. */
  readName(key: string): string {
    if (this.peek() !== QUOTE) throw this.wrongType(key, "string");
    const bytes = this.bytes;
    const start = this.at + 1;
    const limit = Math.min(this.end, start + LONGEST_CACHED_NAME);
    let hash = 0;
    for (let at = start; at < limit; at++) {
      const byte = bytes[at]!;
      if (byte === QUOTE) {
        const slot = hash & (nameCache.length - 1);
        let name = nameCache[slot]!;
        if (name.length !== at - start || !this.#holds(start, name)) {
          name = decodeText(bytes, start, at);
          nameCache[slot] = name;
        }
        this.at = at + 1;
        return name;
      }
      if (byte < SPACE || byte >= 0x80 || byte === BACKSLASH) break;
      hash = (Math.imul(hash, 31) + byte) | 0;
    }
    return this.readString(key);
  }

  readBoolean(key: string): boolean {
    if (this.takeWord("true")) return true;
    if (this.takeWord("false")) return false;
    throw this.wrongType(key, "boolean");
  }

  /** Reads a size or a count: an integer from 0 to 2^53 - 1. */
  readCount(key: string): number {
    if (!isDigit(this.peek())) throw this.wrongType(key, "unsigned-integer");
    const start = this.at;
    const integer = this.skipNumber();
    let count = 0;
    for (let at = start; at < this.at; at++) count = count * 10 + (this.bytes[at]! - ZERO);
    if (integer && count <= Number.MAX_SAFE_INTEGER) return count;
    this.at = start;
    if (!integer) throw this.wrongType(key, "unsigned-integer");
    throw this.fault(
      `${quote(key)} exceeds the maximum allowed value of ${Number.MAX_SAFE_INTEGER}, got ${this.describeValue()}`,
    );
  }

  atNumber(): boolean {
    const byte = this.peek();
    return isDigit(byte) || (byte === MINUS && isDigit(this.bytes[this.at + 1]!));
  }

  /** Checks the number that starts here, and says whether it is written as an integer. */
  skipNumber(): boolean {
    const bytes = this.bytes;
    if (bytes[this.at] === MINUS) this.at++;
    if (bytes[this.at] === ZERO) this.at++;
    else this.#skipDigits();
    const integerEnd = this.at;
    if (bytes[this.at] === POINT) {
      this.at++;
      this.#skipDigits();
    }
    if ((bytes[this.at]! | 0x20) === LETTER_E) {
      this.at++;
      if (bytes[this.at] === PLUS || bytes[this.at] === MINUS) this.at++;
      this.#skipDigits();
    }
    return this.at === integerEnd;
  }

  #skipDigits(): void {
    let at = this.at;
    while (isDigit(this.bytes[at]!)) at++;
    if (at === this.at) throw this.malformed("a digit");
    this.at = at;
  }

  /** Checks and skips any value. Returns how many elements it has once its arrays are flattened. */
  skipValue(depth = 0): number {
    const byte = this.peek();
    if (byte === OPEN_ARRAY) {
      this.checkDepth(depth + 1);
      let count = 0;
      for (let more = this.firstItem(""); more; more = this.nextItem()) count += this.skipValue(depth + 1);
      return count;
    }
    if (byte === OPEN_OBJECT) this.#skipObject(depth + 1);
    else if (byte === QUOTE) this.skipString();
    else if (this.atNumber()) this.skipNumber();
    else if (!WORDS.some(this.takeWord, this)) throw this.malformed("a value");
    return 1;
  }

  #skipObject(depth: number): void {
    this.checkDepth(depth);
    this.at++;
    for (let more = !this.take(CLOSE_OBJECT); more; more = this.#nextMember()) {
      if (this.peek() !== QUOTE) throw this.malformed("a key in double quotes");
      this.skipString();
      if (!this.take(COLON)) throw this.malformed("':'");
      this.skipValue(depth);
    }
  }
}
