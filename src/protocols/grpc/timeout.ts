import { invalidArgument, quote } from "../../core/error.js";

const TIMEOUT = /^\d{1,8}[HMSmun]$/;
const UNIT_MS: Readonly<Record<string, number>> = {
  H: 3_600_000,
  M: 60_000,
  S: 1000,
  m: 1,
  u: 1e-3,
  n: 1e-6,
};

/** The milliseconds that a grpc-timeout header allows. */
export function parseTimeout(header: string): number {
  if (TIMEOUT.test(header)) return Number.parseInt(header, 10) * UNIT_MS[header.at(-1)!]!;
  throw invalidArgument(
    `malformed grpc-timeout ${quote(header)}: expected up to 8 digits, then one of H, M, S, m, u and n`,
  );
}
