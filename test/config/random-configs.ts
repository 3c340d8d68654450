// Random ModelConfigs, as the tokens of a text in a random legal style.

import fc from "fast-check";
import { type Field, type IntegerType, type MessageType, modelConfigType } from "../../src/config/fields.js";

type Words = fc.Arbitrary<string[]>;

const one = (word: fc.Arbitrary<string>): Words => word.map((text) => [text]);
const maybe = (...words: string[]): Words => fc.constantFrom([], ...words.map((word) => [word]));
const sequence = (...parts: (Words | string)[]): Words =>
  fc
    .tuple(...parts.map((part) => (typeof part === "string" ? fc.constant([part]) : part)))
    .map((all) => all.flat());

const digits = (value: number, radix: number, width: number) => value.toString(radix).padStart(width, "0");
const SHORT_ESCAPES = new Map([..."\x07\b\f\n\r\t\v\\'\""].map((raw, i) => [raw, `\\${"abfnrtv\\'\""[i]}`]));

function spell(character: string, style: number): string {
  const code = character.codePointAt(0)!;
  const bytes = [...Buffer.from(character)];
  if (style === 0) return bytes.map((byte) => `\\${digits(byte, 8, 3)}`).join("");
  if (style === 1) return bytes.map((byte) => `\\x${digits(byte, 16, 2)}`).join("");
  // Python's protobuf decodes twice, so that a backslash written as \u005c starts another escape there.
  if (style === 2 && character !== "\\")
    return code > 0xffff ? `\\U${digits(code, 16, 8)}` : `\\u${digits(code, 16, 4)}`;
  return SHORT_ESCAPES.get(character) ?? character;
}

const characters = fc.constantFrom(..."ab_Z09 #{}[]:,/.é猫😀\x07\b\f\n\r\t\v\\'\"");
const literal = fc
  .tuple(fc.array(fc.tuple(characters, fc.nat(9)), { maxLength: 6 }), fc.constantFrom('"', "'"))
  .map(([parts, mark]) => mark + parts.map(([character, style]) => spell(character, style)).join("") + mark);
const strings = fc.oneof(
  { weight: 9, arbitrary: fc.array(literal, { minLength: 1, maxLength: 2 }) },
  fc.constantFrom(['"__proto__"'], ['"constructor"']),
);

/** 64-bit integers become numbers, so only those that a number holds, and the ends of the range. */
function integers({ min, max }: IntegerType): Words {
  const safe = BigInt(Number.MAX_SAFE_INTEGER);
  const values = fc.oneof(
    fc.bigInt(min < 0n ? -2n : 0n, 9n),
    fc.bigInt(min < -safe ? -safe : min, max > safe ? safe : max),
    fc.constantFrom(min, max),
  );
  const bases = fc.constantFrom<[string, number]>(["", 10], ["", 10], ["0x", 16], ["0X", 16], ["0", 8]);
  return fc
    .tuple(values, bases)
    .map(([value, [prefix, radix]]) => [
      `${value < 0n ? "-" : ""}${prefix}${(value < 0n ? -value : value).toString(radix)}`,
    ]);
}

const floats = fc.oneof(
  fc.float({ noNaN: true, noDefaultInfinity: true }).map(String),
  fc.constantFrom("1", "1.", ".5", "1.5f", "2F", "1e3", "1E-3", "-2.5e+2", "inf", "-Infinity", "NaN", "0.1"),
);

function values(type: Field["type"]): Words {
  switch (type.kind) {
    case "message":
      return fc
        .tuple(fields(type), fc.constantFrom("{}", "{}", "<>"))
        .map(([body, pair]) => [pair[0]!, ...body, pair[1]!]);
    case "enum":
      return one(fc.constantFrom(...[...type.numbers].flat().map(String)));
    case "integer":
      return integers(type);
    case "string":
      return strings;
    case "bool":
      return one(fc.constantFrom("true", "True", "t", "1", "false", "False", "f", "0"));
    default:
      return one(floats);
  }
}

function occurrence(field: Field): Words {
  const type = field.entry ?? field.type;
  const value = values(type);
  const list = fc
    .array(value, { maxLength: 3 })
    .map((all) => ["[", ...all.flatMap((words, i) => (i === 0 ? words : [",", ...words])), "]"]);
  const colon = type.kind === "message" ? maybe(":") : ":";
  return sequence(
    field.name,
    colon,
    field.form === "single" ? value : fc.oneof(value, list),
    maybe(",", ";"),
  );
}

function fields(type: MessageType): Words {
  const choices = [...type.fields.values()].map((field) =>
    occurrence(field).map((words) => ({ field, words })),
  );
  if (choices.length === 0) return fc.constant([]);
  const selector = ({ field }: { field: Field }) =>
    field.form === "single" ? (field.oneof ?? field.name) : {};
  return fc
    .uniqueArray(fc.oneof(...choices), { selector, maxLength: 7 })
    .map((all) => all.flatMap(({ words }) => words));
}

export const configTokens: Words = fields(modelConfigType());

const gaps = fc.array(fc.constantFrom("", "", " ", " ", "\n", "\t", "\r\n", ' # é "{\n'), { minLength: 1 });

/** Joins tokens with any spacing that keeps them apart. */
export function spaced(tokens: Words): fc.Arbitrary<string> {
  return fc.tuple(tokens, gaps).map(([words, spaces]) =>
    words.reduce((text, word, i) => {
      const touches = /[\w.]$/.test(text) && /^[\w.-]/.test(word);
      return text + (spaces[i % spaces.length] || (touches ? " " : "")) + word;
    }, ""),
  );
}
