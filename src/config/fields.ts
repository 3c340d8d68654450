// The config's schema in the form that readers and writers walk. It is not recursive, so neither is
// the depth of anything that they accept.

import protobuf from "protobufjs";
import { configSchema } from "../wire/schema.js";

export type Message = Record<string, unknown>;
export type Scalar = string | number | boolean;

export interface MessageType {
  readonly kind: "message";
  readonly fields: ReadonlyMap<string, Field>;
}

export interface EnumType {
  readonly kind: "enum";
  readonly numbers: ReadonlyMap<string, number>;
}

export interface IntegerType {
  readonly kind: "integer";
  readonly min: bigint;
  readonly max: bigint;
}

export type ScalarType = EnumType | IntegerType | { readonly kind: "string" | "bool" | "float" | "double" };

export interface Field {
  readonly name: string;
  readonly jsonName: string;
  readonly form: "single" | "list" | "map";
  /** Of one value: a list's element, or a map's value. */
  readonly type: MessageType | ScalarType;
  /** For a map: the message with a `key` and a `value` that stands for one entry. */
  readonly entry?: MessageType;
  readonly oneof?: string;
}

const SCALAR_TYPES: Record<string, ScalarType> = {
  string: { kind: "string" },
  bool: { kind: "bool" },
  float: { kind: "float" },
  double: { kind: "double" },
  int32: { kind: "integer", min: -(2n ** 31n), max: 2n ** 31n - 1n },
  uint32: { kind: "integer", min: 0n, max: 2n ** 32n - 1n },
  int64: { kind: "integer", min: -(2n ** 63n), max: 2n ** 63n - 1n },
  uint64: { kind: "integer", min: 0n, max: 2n ** 64n - 1n },
};

function messageType(fields: Field[]): MessageType {
  return { kind: "message", fields: new Map(fields.map((field) => [field.name, field])) };
}

function valueTypeOf({ type, resolvedType }: protobuf.FieldBase): Field["type"] {
  if (resolvedType instanceof protobuf.Type) return messageType(resolvedType.fieldsArray.map(fieldOf));
  if (resolvedType === null) return SCALAR_TYPES[type]!;
  return { kind: "enum", numbers: new Map(Object.entries(resolvedType.values)) };
}

function singleField(name: string, type: Field["type"]): Field {
  return { name, jsonName: protobuf.util.camelCase(name), form: "single", type };
}

function fieldOf(source: protobuf.FieldBase): Field {
  const field = singleField(source.name, valueTypeOf(source));
  if (source instanceof protobuf.MapField) {
    const key = singleField("key", SCALAR_TYPES[source.keyType]!);
    return { ...field, form: "map", entry: messageType([key, singleField("value", field.type)]) };
  }
  return source.repeated ? { ...field, form: "list" } : { ...field, oneof: source.partOf?.name };
}

let root: MessageType | undefined;

export function modelConfigType(): MessageType {
  root ??= messageType(configSchema().lookupType("inference.ModelConfig").fieldsArray.map(fieldOf));
  return root;
}

export function enumName(type: EnumType, number: number): string | undefined {
  return [...type.numbers].find((value) => value[1] === number)?.[0];
}

export function zeroValue(type: Field["type"]): Message | Scalar {
  switch (type.kind) {
    case "message":
      return emptyMessage(type);
    case "enum":
      return enumName(type, 0)!;
    case "string":
      return "";
    case "bool":
      return false;
    default:
      return 0;
  }
}

/** Whether a single field is absent until it is set, where others hold their zero value. */
export function hasPresence(field: Field): boolean {
  return field.type.kind === "message" || field.oneof !== undefined;
}

export function isSet(message: Message, field: Field): boolean {
  const value = message[field.name];
  return hasPresence(field) ? value !== undefined : !Object.is(value, zeroValue(field.type));
}

/** The member of `field`'s oneof that is set already, if it is another one. */
export function rivalOf(message: Message, type: MessageType, field: Field): Field | undefined {
  if (field.oneof === undefined) return undefined;
  return [...type.fields.values()].find(
    (other) => other !== field && other.oneof === field.oneof && isSet(message, other),
  );
}

export function emptyMap<Value>(): Record<string, Value> {
  return Object.create(null);
}

export function emptyMessage(type: MessageType): Message {
  const message: Message = {};
  for (const field of type.fields.values()) {
    if (field.form === "list") message[field.name] = [];
    else if (field.form === "map") message[field.name] = emptyMap();
    else if (!hasPresence(field)) message[field.name] = zeroValue(field.type);
  }
  return message;
}
