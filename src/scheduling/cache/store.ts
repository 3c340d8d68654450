import type { Clock } from "../../core/clock.js";
import type { Log } from "../../core/log.js";

/** Where entries are kept. It may forget any of them, and it never throws. */
export interface Store {
  readonly largestEntry: number;
  /** Present if others can change what it holds. Its entries are then checked, and it hears of a bad one. */
  readonly foundDamage?: (() => void) | undefined;
  /** Present if it knows how full it is. */
  readonly usage?: StoreUsage | undefined;
  /** Calls back exactly once, and may do so before it returns. The entry must not be changed. */
  get(key: string, found: (entry: Buffer | undefined) => void): void;
  /** The entry is the store's to keep. */
  set(key: string, entry: Buffer): void;
  close(): void;
}

export interface StoreUsage {
  readonly entries: number;
  readonly evictions: number;
  readonly fraction: number;
}

export type Settings = Readonly<Record<string, string>>;

export type OpenStore = (settings: Settings, clock: Clock, log: Log) => Store | Promise<Store>;
