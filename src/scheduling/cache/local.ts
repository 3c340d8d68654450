import { constants } from "node:buffer";
import { Queue } from "../queue.js";
import { SettingsReader } from "./settings.js";
import type { Settings, Store, StoreUsage } from "./store.js";

/** What an entry costs beside its bytes: its key, its buffer's objects, and its place in the map and the list. */
export const ENTRY_OVERHEAD_BYTES = 512;

interface Kept {
  readonly key: string;
  readonly entry: Buffer;
  previous: Kept | undefined;
  next: Kept | undefined;
}

/** Entries in this process's memory. The least recently used make room for a new one. */
class LocalStore implements Store {
  readonly largestEntry: number;
  readonly #size: number;
  readonly #byKey = new Map<string, Kept>();
  readonly #byLastUse = new Queue<Kept>();
  #used = 0;
  #evictions = 0;

  constructor(size: number) {
    this.#size = size;
    this.largestEntry = Math.min(size - ENTRY_OVERHEAD_BYTES, constants.MAX_LENGTH);
  }

  get usage(): StoreUsage {
    return { entries: this.#byKey.size, evictions: this.#evictions, fraction: this.#used / this.#size };
  }

  get(key: string, found: (entry: Buffer | undefined) => void): void {
    const kept = this.#byKey.get(key);
    if (kept) {
      this.#byLastUse.remove(kept);
      this.#byLastUse.push(kept);
    }
    found(kept?.entry);
  }

  set(key: string, entry: Buffer): void {
    if (entry.length > this.largestEntry || this.#byKey.has(key)) return;
    this.#used += entry.length + ENTRY_OVERHEAD_BYTES;
    for (; this.#used > this.#size; this.#evictions++) this.#drop(this.#byLastUse.first!);
    const kept = { key, entry, previous: undefined, next: undefined };
    this.#byKey.set(key, kept);
    this.#byLastUse.push(kept);
  }

  close(): void {
    for (const kept of this.#byKey.values()) this.#drop(kept);
  }

  #drop(kept: Kept): void {
    this.#byKey.delete(kept.key);
    this.#byLastUse.remove(kept);
    this.#used -= kept.entry.length + ENTRY_OVERHEAD_BYTES;
  }
}

export function openLocal(settings: Settings): Store {
  const reader = new SettingsReader("local", settings, ["size"]);
  return new LocalStore(reader.integer("size", 1, Number.MAX_SAFE_INTEGER));
}
