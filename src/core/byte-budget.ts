/** A bound on bytes that many holders share. */
export class ByteBudget {
  readonly limit: number;
  used = 0;

  constructor(limit: number) {
    this.limit = limit;
  }

  /** Takes all of `bytes` or none. */
  take(bytes: number, overdraft = 0): boolean {
    if (this.used + bytes > this.limit + overdraft) return false;
    this.used += bytes;
    return true;
  }

  give(bytes: number): void {
    this.used -= bytes;
  }
}
