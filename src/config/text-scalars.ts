import type { NesoError } from "../core/error.js";
import { type EnumType, enumName, type IntegerType, type ScalarType } from "./fields.js";
import { outOfRange, unknownEnumValue } from "./hints.js";
import { describeToken, type Token, type Tokens } from "./tokens.js";

const INTEGER = /^(?:0[xX][\da-fA-F]+|0[0-7]*|[1-9]\d*)$/;
const FLOAT = /^(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?[fF]?$/;
const NAMED_FLOATS = new Map([
  ["inf", Infinity],
  ["infinity", Infinity],
  ["nan", Number.NaN],
]);
const TRUE = ["true", "True", "t", "1"];
const FALSE = ["false", "False", "f", "0"];

/** Takes the next token, joined with a minus sign before it. */
function takeSigned(tokens: Tokens): Token {
  const minus = tokens.takeIf("-");
  const token = tokens.take();
  if (minus === undefined) return token;
  const joins = token.kind === "number" || token.kind === "word";
  return joins ? { ...minus, kind: token.kind, text: `-${token.text}` } : minus;
}

function splitSign(text: string): { negative: boolean; digits: string } {
  const negative = text.startsWith("-");
  return { negative, digits: negative ? text.slice(1) : text };
}

function parseInteger(text: string): bigint | undefined {
  const { negative, digits } = splitSign(text);
  if (!INTEGER.test(digits)) return undefined;
  const magnitude = BigInt(digits.replace(/^0(?=\d)/, "0o"));
  return negative ? -magnitude : magnitude;
}

function mismatch(tokens: Tokens, token: Token, field: string, expected: string, fix?: string): NesoError {
  const hint = token.kind === "string" ? "write it without quotes" : fix;
  const message = `'${field}' takes ${expected}, not ${describeToken(token)}`;
  return tokens.error(token, hint === undefined ? message : `${message}; ${hint}`);
}

function readInteger(tokens: Tokens, field: string, type: IntegerType): bigint {
  const token = takeSigned(tokens);
  const value = parseInteger(token.text);
  if (value === undefined) {
    const namesDimension = token.kind === "word" && (field === "dims" || field === "shape");
    const fix = namesDimension ? "write -1 for a variable dimension" : undefined;
    throw mismatch(tokens, token, field, "a whole number", fix);
  }
  if (value < type.min || value > type.max) throw tokens.error(token, outOfRange(token.text, field, type));
  return value;
}

function readFloat(tokens: Tokens, field: string): number {
  const token = takeSigned(tokens);
  const { negative, digits } = splitSign(token.text);
  const magnitude = FLOAT.test(digits) ? Number.parseFloat(digits) : NAMED_FLOATS.get(digits.toLowerCase());
  if (magnitude === undefined) throw mismatch(tokens, token, field, "a number");
  return negative ? -magnitude : magnitude;
}

function readBool(tokens: Tokens, field: string): boolean {
  const token = tokens.take();
  if (TRUE.includes(token.text)) return true;
  if (FALSE.includes(token.text)) return false;
  throw mismatch(tokens, token, field, "true or false");
}

function readEnum(tokens: Tokens, field: string, type: EnumType): string {
  const token = takeSigned(tokens);
  if (token.kind !== "word" && token.kind !== "number") {
    throw mismatch(tokens, token, field, `a name such as ${[...type.numbers.keys()].at(-1)}`);
  }
  const name = token.kind === "word" ? token.text : enumName(type, Number(parseInteger(token.text)));
  if (name !== undefined && type.numbers.has(name)) return name;
  throw tokens.error(token, unknownEnumValue(token.text, field, type));
}

function readString(tokens: Tokens, field: string): string {
  const token = tokens.peek();
  if (token.kind === "string") return tokens.takeString();
  const bare = token.kind === "word" || token.kind === "number";
  throw mismatch(tokens, token, field, "a string", bare ? "put the value in quotes" : undefined);
}

/** Integers come as bigints, because a map's key must stay exact. */
export function readScalar(
  tokens: Tokens,
  field: string,
  type: ScalarType,
): string | number | bigint | boolean {
  switch (type.kind) {
    case "integer":
      return readInteger(tokens, field, type);
    case "enum":
      return readEnum(tokens, field, type);
    case "string":
      return readString(tokens, field);
    case "bool":
      return readBool(tokens, field);
    default:
      return readFloat(tokens, field);
  }
}
