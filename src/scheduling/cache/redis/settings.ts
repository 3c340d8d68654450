import { invalidArgument } from "../../../core/error.js";
import type { Log } from "../../../core/log.js";
import { SettingsReader } from "../settings.js";
import type { Settings } from "../store.js";

const POOL_KEYS = ["pool_size", "wait_timeout"] as const;
const KEYS = ["host", "port", "user", "password", "db", "connect_timeout", "socket_timeout", ...POOL_KEYS];
const LARGEST = 2 ** 31 - 1;

export interface RedisSettings {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string;
  readonly db: number;
  readonly connectTimeoutMs: number;
  readonly socketTimeoutMs: number;
}

export function readRedisSettings(settings: Settings, log: Log): RedisSettings {
  const reader = new SettingsReader("redis", settings, KEYS);
  const host = reader.text("host");
  // The host is logged, and a URL or a list of settings could hold the password.
  if (!/^[\w.:%-]+$/.test(host)) {
    throw invalidArgument(
      "--cache-config: the redis cache's host must be only a name or an address; " +
        "give each other setting a --cache-config of its own",
    );
  }
  const unused = POOL_KEYS.filter((key) => key in settings);
  if (unused.length > 0) {
    log.warn(
      `the redis cache ignores ${unused.join(" and ")}: one connection carries all its commands at once`,
    );
  }
  return {
    host,
    port: reader.integer("port", 1, 65_535),
    user: reader.text("user", process.env.TRITONCACHE_REDIS_USERNAME ?? ""),
    password: reader.text("password", process.env.TRITONCACHE_REDIS_PASSWORD ?? ""),
    db: reader.integer("db", 0, LARGEST, 0),
    // To Triton 0 means for ever, but a request must never hang on its cache.
    connectTimeoutMs: reader.integer("connect_timeout", 0, LARGEST, 0) || 2000,
    socketTimeoutMs: reader.integer("socket_timeout", 0, LARGEST, 0) || 250,
  };
}
