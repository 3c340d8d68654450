import { invalidArgument, type NesoError } from "../core/error.js";
import type { ModelConfig } from "./types.js";

/** Where something was written, as an error message starts: `file:line:column`, or a path into JSON. */
export type Place = string;

// Kept beside the config, so that the config itself stays plain data.
const nodePlaces = new WeakMap<object, Place>();
const fieldPlaces = new WeakMap<object, Map<string, Place>>();

/** A list or a map that is written in several parts keeps the place of the first. */
export function placeNode(node: object, place: Place): void {
  if (!nodePlaces.has(node)) nodePlaces.set(node, place);
}

export function placeField(node: object, field: string, place: Place): void {
  fieldPlaces.set(node, (fieldPlaces.get(node) ?? new Map()).set(field, place));
}

export function placeOf(node: object, field: string | undefined): Place | undefined {
  return (field === undefined ? undefined : fieldPlaces.get(node)?.get(field)) ?? nodePlaces.get(node);
}

/** Tells a field that was written with its default value from one that was left out. */
export function isWritten(node: object, field: string): boolean {
  return fieldPlaces.get(node)?.has(field) ?? false;
}

/** Always one line, whatever the names that the message quotes hold. */
export function errorAt(place: Place | undefined, message: string): NesoError {
  const text = place === undefined ? message : `${place}: ${message}`;
  return invalidArgument(text.replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, " "));
}

/**
 * An error that starts with where `field` of `node` was written; failing that, where `node` was.
 * `node` is any message or map of a config, and for a map `field` is a key.
 */
export function configError(node: object, field: string | undefined, message: string): NesoError {
  return errorAt(placeOf(node, field), message);
}

function clone<Value>(value: Value): Value {
  if (typeof value !== "object" || value === null) return value;
  const copy = Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value));
  for (const [key, member] of Object.entries(value)) copy[key] = clone(member);
  const place = nodePlaces.get(value);
  const places = fieldPlaces.get(value);
  if (place !== undefined) nodePlaces.set(copy, place);
  if (places !== undefined) fieldPlaces.set(copy, places);
  return copy;
}

/** A deep copy whose faults are still reported at the original's places. */
export function cloneConfig(config: ModelConfig): ModelConfig {
  return clone(config);
}
