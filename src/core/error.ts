export const ERROR_CODES = [
  "invalid_argument",
  "not_found",
  "already_exists",
  "permission_denied",
  "unavailable",
  "unsupported",
  "cancelled",
  "internal",
  "unknown",
] as const;

export type ErrorCode = (typeof ERROR_CODES)[number];

/** The one error type. Each protocol maps `code` to a status of its own. */
export class NesoError extends Error {
  override readonly name = "NesoError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    // An overloaded server makes thousands of these a second, and their stacks say nothing.
    const { stackTraceLimit } = Error;
    if (code === "unavailable" || code === "cancelled") Reflect.set(Error, "stackTraceLimit", 0);
    super(message, options);
    Reflect.set(Error, "stackTraceLimit", stackTraceLimit);
    this.code = code;
  }
}

export function invalidArgument(message: string): NesoError {
  return new NesoError("invalid_argument", message);
}

export function cancellation(): NesoError {
  return new NesoError("cancelled", "the request was cancelled");
}

export function unlessRefused<Result>(result: Result | NesoError): Result {
  if (result instanceof NesoError) throw result;
  return result;
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** Anything else that was thrown is a fault of ours; it stays attached as the cause. */
export function toNesoError(thrown: unknown): NesoError {
  return thrown instanceof NesoError
    ? thrown
    : new NesoError("internal", messageOf(thrown), { cause: thrown });
}

const QUOTED_LENGTH = 200;

/** Quotes a caller's text for a message, cut so that a huge name cannot make a huge error. */
export function quote(text: string): string {
  return `'${text.length > QUOTED_LENGTH ? `${text.slice(0, QUOTED_LENGTH)}...` : text}'`;
}
