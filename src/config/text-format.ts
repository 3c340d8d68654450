// The structure of protobuf's text format: fields, lists, maps and nested messages.

import { type NesoError, quote } from "../core/error.js";
import {
  emptyMessage,
  type Field,
  isSet,
  type Message,
  type MessageType,
  rivalOf,
  zeroValue,
} from "./fields.js";
import { describePath, exclusiveFields, unknownField } from "./hints.js";
import { placeField, placeNode, placeOf } from "./location.js";
import { readScalar } from "./text-scalars.js";
import { describeToken, type Token, Tokens } from "./tokens.js";

const CLOSERS: Record<string, string> = { "{": "}", "<": ">", "[": "]" };

const STRAY_VALUE_HINTS: Partial<Record<Token["kind"], string>> = {
  string: "; field names have no quotes, and several values go in [ ]",
  number: "; several values go in [ ]",
};

/** A message that is being read. The outermost has no opener and no parent. */
interface Scope {
  readonly type: MessageType;
  readonly message: Message;
  readonly path: readonly string[];
  readonly isMapEntry: boolean;
  readonly opener?: Token;
  readonly parent?: Scope;
}

const opensMessage = ({ text }: Token) => text === "{" || text === "<";
const closes = ({ text }: Token) => Object.values(CLOSERS).includes(text);
const lineAndColumn = ({ line, column }: Token) => `line ${line}, column ${column}`;

function unclosed(tokens: Tokens, opener: Token, found: Token): NesoError {
  const where = found.kind === "end" ? "" : ` at ${lineAndColumn(found)}`;
  const fix = `add '${CLOSERS[opener.text]}' before ${describeToken(found)}${where}`;
  return tokens.error(opener, `this '${opener.text}' is not closed; ${fix}`);
}

function notAFieldName(tokens: Tokens, { opener }: Scope, token: Token): NesoError {
  if (opener !== undefined && (token.kind === "end" || closes(token) || opensMessage(token))) {
    return unclosed(tokens, opener, token);
  }
  if (closes(token)) return tokens.error(token, `this '${token.text}' closes nothing; remove it`);
  const hint = STRAY_VALUE_HINTS[token.kind] ?? "";
  return tokens.error(token, `expected a field name, but found ${describeToken(token)}${hint}`);
}

function noSuchField(tokens: Tokens, scope: Scope, name: Token): NesoError {
  for (let inner = scope; inner.parent !== undefined; inner = inner.parent) {
    if (!inner.parent.type.fields.has(name.text)) continue;
    const opener = scope.opener!;
    return tokens.error(
      name,
      `'${name.text}' belongs ${describePath(inner.parent.path)}, not ${describePath(scope.path)}; ` +
        `move it, or close the '${opener.text}' at ${lineAndColumn(opener)}`,
    );
  }
  const { type, path, isMapEntry } = scope;
  if (!isMapEntry) return tokens.error(name, unknownField(name.text, type, path));
  return tokens.error(name, `unknown field ${quote(name.text)}; write ${exampleEntry(path, type)}`);
}

function exampleEntry(path: readonly string[], entry: MessageType): string {
  const { type } = entry.fields.get("value")!;
  const key = entry.fields.get("key")!.type.kind === "string" ? '"..."' : "1";
  const value = type.kind === "message" ? ` { ${[...type.fields.keys()][0]}: ... }` : ': "..."';
  return `${path.at(-1)} { key: ${key} value${value} }`;
}

function readMessage(tokens: Tokens, parent: Scope, field: Field, type: MessageType): Message {
  const opener = tokens.take();
  const path = [...parent.path, field.name];
  const isMapEntry = field.form === "map";
  if (!opensMessage(opener)) {
    const first = [...type.fields.keys()][0];
    const example = isMapEntry
      ? exampleEntry(path, type)
      : `${field.name} { ${first ? `${first}: ... ` : ""}}`;
    throw tokens.error(
      opener,
      `'${field.name}' takes a message, not ${describeToken(opener)}; write ${example}`,
    );
  }
  const scope = { type, message: emptyMessage(type), path, isMapEntry, opener, parent };
  placeNode(scope.message, tokens.place(opener));
  while (!tokens.takeIf(CLOSERS[opener.text]!)) readField(tokens, scope);
  return scope.message;
}

function readValue(tokens: Tokens, scope: Scope, field: Field): unknown {
  const type = field.entry ?? field.type;
  if (type.kind === "message") return readMessage(tokens, scope, field, type);
  const value = readScalar(tokens, field.name, type);
  if (typeof value !== "bigint") return value;
  return scope.isMapEntry ? String(value) : Number(value);
}

function readElement(tokens: Tokens, scope: Scope, field: Field): void {
  const value = readValue(tokens, scope, field);
  if (field.form === "list") {
    (scope.message[field.name] as unknown[]).push(value);
    return;
  }
  const map = scope.message[field.name] as Message;
  const entry = value as Message;
  const key = String(entry.key);
  map[key] = entry.value ?? zeroValue(field.type);
  placeField(map, key, placeOf(entry, "key")!);
}

function readList(tokens: Tokens, scope: Scope, field: Field, opener: Token): void {
  if (tokens.takeIf("]")) return;
  for (;;) {
    if (tokens.peek().kind === "end") throw unclosed(tokens, opener, tokens.peek());
    readElement(tokens, scope, field);
    const next = tokens.take();
    if (next.text === "]") return;
    if (next.kind === "end" || closes(next) || scope.type.fields.has(next.text)) {
      throw unclosed(tokens, opener, next);
    }
    if (next.text !== ",") {
      throw tokens.error(next, `expected ',' or ']' in '${field.name}', but found ${describeToken(next)}`);
    }
    if (tokens.peek().text === "]") throw tokens.error(next, "a list cannot end with a comma; remove it");
  }
}

function readSingle(tokens: Tokens, scope: Scope, field: Field, name: Token): void {
  const { message, type } = scope;
  if (isSet(message, field)) {
    const fix = scope.opener === undefined ? "keep one" : "keep one, or give each its own { }";
    throw tokens.error(name, `'${field.name}' is already set at ${placeOf(message, field.name)}; ${fix}`);
  }
  const rival = rivalOf(message, type, field);
  if (rival !== undefined) throw tokens.error(name, exclusiveFields(field.name, rival.name));
  if (tokens.peek().text === "[") {
    throw tokens.error(tokens.peek(), `'${field.name}' takes one value, not a list; remove the [ ]`);
  }
  message[field.name] = readValue(tokens, scope, field);
}

function readField(tokens: Tokens, scope: Scope): void {
  const name = tokens.take();
  if (name.kind !== "word") throw notAFieldName(tokens, scope, name);
  const field = scope.type.fields.get(name.text);
  if (field === undefined) throw noSuchField(tokens, scope, name);
  if (!tokens.takeIf(":") && (field.entry ?? field.type).kind !== "message") {
    throw tokens.error(tokens.peek(), `expected ':' after '${field.name}'`);
  }
  if (field.form === "single") {
    readSingle(tokens, scope, field, name);
  } else {
    placeNode(scope.message[field.name] as object, tokens.place(name));
    const opener = tokens.takeIf("[");
    if (opener === undefined) readElement(tokens, scope, field);
    else readList(tokens, scope, field, opener);
  }
  placeField(scope.message, field.name, tokens.place(name));
  if (!tokens.takeIf(",")) tokens.takeIf(";");
}

export function readTextFormat(text: string, file: string, type: MessageType): Message {
  const tokens = new Tokens(text, file);
  const scope: Scope = { type, message: emptyMessage(type), path: [], isMapEntry: false };
  placeNode(scope.message, tokens.place({ line: 1, column: 1 }));
  const first = tokens.peek();
  if (first.text === "{") {
    const fix = 'write the fields with no outer braces and no quotes on their names, as in name: "model"';
    throw tokens.error(first, `this looks like JSON, but a config is protobuf text; ${fix}`);
  }
  while (tokens.peek().kind !== "end") readField(tokens, scope);
  return scope.message;
}
