import type { Clock } from "../../../core/clock.js";
import { invalidArgument, quote } from "../../../core/error.js";
import type { Log } from "../../../core/log.js";
import { ENTRY_FORMAT } from "../entry.js";
import type { Settings, Store } from "../store.js";
import { Connection, LARGEST_VALUE } from "./connection.js";
import type { Reply } from "./resp.js";
import { type RedisSettings, readRedisSettings } from "./settings.js";

const KEY_PREFIX = `neso:${ENTRY_FORMAT}:`;
const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 2000;
/** A connection that lasted this long was sound, so its loss is a new fault and not the last one again. */
const SOUND_AFTER_MS = 10_000;
const BETWEEN_WARNINGS_MS = 60_000;
/** Errors that say nothing about the settings, and pass by themselves. */
const PASSING = /^(LOADING|BUSY|MASTERDOWN|ERR max number of clients)/;

type Trouble = "outage" | "refusal" | "damage";

/** Entries in Redis. Whenever there is no working connection, lookups miss at once and nothing is kept. */
class RedisStore implements Store {
  readonly largestEntry = LARGEST_VALUE;
  readonly #settings: RedisSettings;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #name: string;
  readonly #lastWarned = new Map<Trouble, number>();
  #connection: Connection | undefined = undefined;
  /** Undefined until the connection has been greeted, and once it has ended. */
  #readySince: number | undefined = undefined;
  #outageIsLogged = false;
  #retryMs = FIRST_RETRY_MS;
  #retry: NodeJS.Timeout | undefined = undefined;
  #isClosed = false;

  constructor(settings: RedisSettings, clock: Clock, log: Log) {
    this.#settings = settings;
    this.#clock = clock;
    this.#log = log;
    this.#name = `the redis cache at ${settings.host}:${settings.port}`;
  }

  /** Resolves when the first try has ended either way. Rejects if Redis is there, and refuses the settings. */
  start(): Promise<void> {
    return new Promise((resolve, reject) =>
      this.#connect((refusal) => {
        if (refusal === undefined) return resolve();
        reject(invalidArgument(`--cache-config: cannot use ${this.#name}: ${refusal}`));
        this.close();
      }),
    );
  }

  get(key: string, found: (entry: Buffer | undefined) => void): void {
    this.#send(["GET", KEY_PREFIX + key], undefined, found);
  }

  set(key: string, entry: Buffer): void {
    this.#send(["SET", KEY_PREFIX + key], entry, () => {});
  }

  foundDamage(): void {
    this.#warn("damage", `${this.#name} held a damaged entry, which counts as a miss`);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#retry);
    this.#connection?.end("the server is stopping");
  }

  #send(words: string[], value: Buffer | undefined, done: (value: Buffer | undefined) => void): void {
    if (this.#readySince === undefined) {
      done(undefined);
      return;
    }
    this.#connection!.send(words, value, this.#settings.socketTimeoutMs, (reply) => {
      if (reply?.error) this.#warn("refusal", `${words[0]} failed in ${this.#name}: ${quote(reply.error)}`);
      done(reply?.value);
    });
  }

  #greeting(): string[][] {
    const { user, password, db } = this.#settings;
    return [
      ...(user || password ? [user ? ["AUTH", user, password] : ["AUTH", password]] : []),
      ...(db > 0 ? [["SELECT", String(db)]] : []),
      // Not PING, which a user that may only read and write keys is denied.
      ["GET", KEY_PREFIX],
    ];
  }

  #connect(tried: (refusal?: string) => void): void {
    const { host, port, connectTimeoutMs } = this.#settings;
    const connection = new Connection(host, port, this.#clock, (why, wasIdle) => this.#lost(why, wasIdle));
    this.#connection = connection;
    const greeting = this.#greeting();
    const heard = (command: string, isLast: boolean, reply: Reply | undefined) => {
      if (reply === undefined) {
        tried();
      } else if (reply.error !== undefined) {
        // Some errors repeat the command's arguments.
        const why =
          command === "AUTH"
            ? `it refuses the user or the password (${/^[A-Z]*/.exec(reply.error)![0]})`
            : `it answers ${command} with ${quote(reply.error)}`;
        tried(PASSING.test(reply.error) ? undefined : why);
        connection.end(why);
      } else if (isLast) {
        this.#becameReady();
        tried();
      }
    };
    for (const words of greeting) {
      connection.send(words, undefined, connectTimeoutMs, (reply) =>
        heard(words[0]!, words === greeting.at(-1), reply),
      );
    }
  }

  #becameReady(): void {
    this.#readySince = this.#clock.now();
    if (this.#outageIsLogged) this.#log.info(`${this.#name} is in use again`);
    this.#outageIsLogged = false;
  }

  #lost(why: string, wasIdle: boolean): void {
    const readySince = this.#readySince;
    this.#readySince = undefined;
    if (this.#isClosed) return;
    // Redis may close an idle connection, which is only worth a line if the next one fails.
    if (!this.#outageIsLogged && !(wasIdle && readySince !== undefined)) {
      const message = `cannot use ${this.#name}: ${why}. Every request is a miss until it is back`;
      this.#outageIsLogged = this.#warn("outage", message);
    }
    if (this.#clock.now() - (readySince ?? Infinity) > SOUND_AFTER_MS) this.#retryMs = FIRST_RETRY_MS;
    this.#retry = setTimeout(() => this.#connect(() => {}), this.#retryMs).unref();
    this.#retryMs = Math.min(this.#retryMs * 2, LONGEST_RETRY_MS);
  }

  /** False if this trouble was logged too recently to be logged again. */
  #warn(trouble: Trouble, message: string): boolean {
    const now = this.#clock.now();
    if (now - (this.#lastWarned.get(trouble) ?? -Infinity) < BETWEEN_WARNINGS_MS) return false;
    this.#lastWarned.set(trouble, now);
    this.#log.warn(message);
    return true;
  }
}

export async function openRedis(settings: Settings, clock: Clock, log: Log): Promise<Store> {
  const store = new RedisStore(readRedisSettings(settings, log), clock, log);
  await store.start();
  return store;
}
