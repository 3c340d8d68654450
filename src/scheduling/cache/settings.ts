import { invalidArgument, quote } from "../../core/error.js";
import { parseInteger } from "../../core/parse-text.js";
import { didYouMean } from "../../core/suggest.js";
import type { Settings } from "./store.js";

/** One kind's `--cache-config` settings. Making it refuses those that the kind does not have. */
export class SettingsReader<Key extends string> {
  readonly #kind: string;
  readonly #settings: Settings;

  constructor(kind: string, settings: Settings, keys: readonly Key[]) {
    this.#kind = kind;
    this.#settings = settings;
    const unknown = Object.keys(settings).find((key) => !keys.includes(key as Key));
    if (unknown === undefined) return;
    const hint = didYouMean(unknown, keys) || `; it has ${keys.join(", ")}`;
    throw invalidArgument(`--cache-config: the ${kind} cache has no setting ${quote(unknown)}${hint}`);
  }

  /** It is required, unless there is a `fallback`. */
  text(key: Key, fallback?: string): string {
    const value = this.#settings[key] || fallback;
    if (value !== undefined) return value;
    throw invalidArgument(`the ${this.#kind} cache needs --cache-config=${this.#kind},${key}=<${key}>`);
  }

  integer(key: Key, least: number, most: number, fallback?: number): number {
    const text = String(this.text(key, fallback?.toString()));
    const value = parseInteger(text, least, most);
    if (value !== undefined) return value;
    // What follows a comma is a second setting in the wrong place, and it could be the password.
    const [first, ...others] = text.split(",");
    const got =
      others.length > 0 ? "; give each setting a --cache-config of its own" : `, not ${quote(first!)}`;
    throw invalidArgument(
      `--cache-config: the ${this.#kind} cache's ${key} must be a whole number from ${least} to ${most}${got}`,
    );
  }
}
