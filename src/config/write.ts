import {
  emptyMap,
  type Field,
  type IntegerType,
  isSet,
  type Message,
  type MessageType,
  modelConfigType,
  type ScalarType,
} from "./fields.js";
import type { ModelConfig } from "./types.js";

type ValueType = Field["type"];

/** The fields that `message` has, in the schema's order. */
function presentFields(message: Message, type: MessageType): [Field, unknown][] {
  return [...type.fields.values()]
    .filter((field) => message[field.name] !== undefined)
    .map((field) => [field, message[field.name]]);
}

/** The largest 64-bit integers were rounded up to just beyond their range when they became numbers. */
function formatInteger(value: number, { max }: IntegerType): string {
  return String(value >= Number(max) ? max : BigInt(value));
}

function formatFinite(value: number): string {
  return Object.is(value, -0) ? "-0.0" : String(value);
}

const TEXT_ESCAPES: Record<string, string> = {
  "\n": "\\n",
  "\r": "\\r",
  "\t": "\\t",
  '"': '\\"',
  "\\": "\\\\",
};

function escapeText(character: string): string {
  return TEXT_ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

function scalarToText(value: unknown, type: ScalarType): string {
  if (type.kind === "string") return `"${String(value).replace(/["\\\p{Cc}]/gu, escapeText)}"`;
  if (typeof value !== "number") return String(value);
  if (type.kind === "integer") return formatInteger(value, type);
  return Number.isFinite(value) ? formatFinite(value) : String(value).toLowerCase().replace("inity", "");
}

const indent = (line: string) => `  ${line}`;

/** `head` is a field's name and a space, or nothing for an element of a list. */
function block(head: string, body: string[]): string[] {
  return body.length <= 1 ? [[`${head}{`, ...body, "}"].join(" ")] : [`${head}{`, ...body.map(indent), "}"];
}

function valueToText(name: string, value: unknown, type: ValueType): string[] {
  if (type.kind === "message") return block(`${name} `, messageToText(value as Message, type));
  return [`${name}: ${scalarToText(value, type)}`];
}

function listToText({ name, type }: Field, values: unknown[]): string[] {
  if (type.kind !== "message") {
    return [`${name}: [ ${values.map((value) => scalarToText(value, type)).join(", ")} ]`];
  }
  const elements = values.flatMap((value, index) => {
    const lines = block("", messageToText(value as Message, type));
    return index === values.length - 1 ? lines : lines.with(-1, `${lines.at(-1)},`);
  });
  return [`${name} [`, ...elements.map(indent), "]"];
}

function mapToText({ name, type, entry }: Field, map: Message): string[] {
  const keyType = entry!.fields.get("key")!.type;
  return Object.entries(map).flatMap(([key, value]) =>
    block(`${name} `, [...valueToText("key", key, keyType), ...valueToText("value", value, type)]),
  );
}

function messageToText(message: Message, type: MessageType): string[] {
  return presentFields(message, type).flatMap(([field, value]) => {
    if (field.form === "map") return mapToText(field, value as Message);
    if (field.form === "single")
      return isSet(message, field) ? valueToText(field.name, value, field.type) : [];
    const values = value as unknown[];
    if (values.length > 0) return listToText(field, values);
    // An empty reshape means something, and `reshape { }` would hide that.
    return field.name === "shape" ? ["shape: [ ]"] : [];
  });
}

/** A config.pbtxt, with zero values left out. */
export function configToText(config: ModelConfig): string {
  return messageToText({ ...config }, modelConfigType())
    .map((line) => `${line}\n`)
    .join("");
}

function jsonObject(members: [string, string][]): string {
  return `{${members.map(([key, json]) => `${JSON.stringify(key)}:${json}`).join(",")}}`;
}

function fieldToJson({ form, type }: Field, value: unknown): string {
  if (form === "single") return valueToJson(value, type);
  if (form === "list")
    return `[${(value as unknown[]).map((element) => valueToJson(element, type)).join(",")}]`;
  return jsonObject(
    Object.entries(value as Message).map(([key, member]) => [key, valueToJson(member, type)]),
  );
}

function valueToJson(value: unknown, type: ValueType): string {
  if (type.kind === "message") {
    const fields = presentFields(value as Message, type);
    return jsonObject(fields.map(([field, member]) => [field.name, fieldToJson(field, member)]));
  }
  if (typeof value !== "number") return JSON.stringify(value);
  if (type.kind === "integer") return formatInteger(value, type);
  return Number.isFinite(value) ? formatFinite(value) : `"${value}"`;
}

/** As Triton's config route has it: every key, and 64-bit integers as numbers rather than strings. */
export function configToJson(config: ModelConfig): string {
  return valueToJson(config, modelConfigType());
}

function fieldToMessage({ form, type }: Field, value: unknown): unknown {
  if (form === "single") return valueToMessage(value, type);
  if (form === "list") return (value as unknown[]).map((element) => valueToMessage(element, type));
  const map = emptyMap();
  for (const [key, member] of Object.entries(value as Message)) map[key] = valueToMessage(member, type);
  return map;
}

function valueToMessage(value: unknown, type: ValueType): unknown {
  if (type.kind === "message") {
    const fields = presentFields(value as Message, type);
    return Object.fromEntries(fields.map(([field, member]) => [field.name, fieldToMessage(field, member)]));
  }
  if (type.kind === "enum") return type.numbers.get(value as string);
  return type.kind === "integer" && !Number.isSafeInteger(value)
    ? formatInteger(value as number, type)
    : value;
}

/** What protobufjs encodes as an `inference.ModelConfig`. */
export function configToMessage(config: ModelConfig): object {
  return valueToMessage(config, modelConfigType()) as object;
}
