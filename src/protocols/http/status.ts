import type { ErrorCode } from "../../core/error.js";

export const HTTP_STATUS: Readonly<Record<ErrorCode, number>> = {
  invalid_argument: 400,
  not_found: 404,
  already_exists: 400,
  permission_denied: 403,
  unavailable: 503,
  unsupported: 501,
  cancelled: 400,
  internal: 500,
  unknown: 400,
};

/** Sent with every 503. A full queue or a restarting worker passes quickly, and this is the least wait above none. */
export const RETRY_AFTER_SECONDS = "1";
