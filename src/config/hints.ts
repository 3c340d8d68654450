// What someone probably meant, for the messages of both readers.

import { quote } from "../core/error.js";
import { didYouMean, nearest } from "../core/suggest.js";
import { type EnumType, type IntegerType, type MessageType, modelConfigType } from "./fields.js";

/** Names from the inference protocol and other tools, which no spelling check would connect. */
const FIELD_ALIASES = new Map([
  ["shape", "dims"],
  ["dtype", "data_type"],
  ["labels", "label_filename"],
  ["instances", "instance_group"],
  ["model_name", "name"],
]);

const DATA_TYPE_ALIASES = new Map([
  ["BYTES", "STRING"],
  ["STR", "STRING"],
  ["FLOAT", "FP32"],
  ["FLOAT16", "FP16"],
  ["FLOAT32", "FP32"],
  ["FLOAT64", "FP64"],
  ["BFLOAT16", "BF16"],
  ["HALF", "FP16"],
  ["DOUBLE", "FP64"],
  ["INT", "INT32"],
  ["LONG", "INT64"],
  ["BOOLEAN", "BOOL"],
]);

const MOST_HOMES_LISTED = 3;

/** The path of every message under `type` that has a field called `name`. */
function homesOf(name: string, type: MessageType, path: string[]): string[][] {
  const inner = [...type.fields.values()].flatMap((field) => {
    const member = field.entry ?? field.type;
    return member.kind === "message" ? homesOf(name, member, [...path, field.name]) : [];
  });
  return type.fields.has(name) ? [path, ...inner] : inner;
}

export function describePath(path: readonly string[]): string {
  return path.length === 0 ? "at the top level" : `in '${path.join(".")}'`;
}

function fieldHint(name: string, type: MessageType): string {
  const alias = FIELD_ALIASES.get(name);
  const meant = alias !== undefined && type.fields.has(alias) ? alias : nearest(name, type.fields.keys());
  if (meant !== undefined) return `did you mean '${meant}'?`;
  const homes = homesOf(name, modelConfigType(), []).sort((a, b) => a.length - b.length);
  if (homes.length === 0) return `the fields here are ${[...type.fields.keys()].join(", ") || "none"}`;
  return `it belongs ${homes.slice(0, MOST_HOMES_LISTED).map(describePath).join(" or ")}`;
}

export function unknownField(name: string, type: MessageType, path: readonly string[]): string {
  return `unknown field ${quote(name)} ${describePath(path)}; ${fieldHint(name, type)}`;
}

export function unknownEnumValue(written: string, field: string, type: EnumType): string {
  const names = [...type.numbers.keys()].filter((name) => name !== "TYPE_INVALID");
  const bare = written.toUpperCase().replace(/^TYPE_/, "");
  const suffix = `_${DATA_TYPE_ALIASES.get(bare) ?? bare}`;
  const hint = didYouMean(names.find((name) => name.endsWith(suffix)) ?? written, names);
  return `unknown value ${quote(written)} for '${field}'${hint || `; it is one of ${names.join(", ")}`}`;
}

export function outOfRange(written: string, field: string, { min, max }: IntegerType): string {
  return `${quote(written)} is out of range for '${field}', which takes ${min} to ${max}`;
}

export function exclusiveFields(field: string, rival: string): string {
  return `'${field}' cannot be used together with '${rival}'; keep one of them`;
}
