// The repository index: the state of each model, and why any is not as it ought to be.
import { nameOf } from "./catalog.js";
import { isFailure, type Servable, type ServingTable, type VersionState } from "./serving-table.js";

/** One row of the repository index. A model that was never loaded has only its name. */
export interface IndexEntry {
  name: string;
  version?: string;
  state?: VersionState;
  reason?: string;
}

/** Why a model's last load failed. */
export interface Fault {
  readonly reason: string;
  readonly noVersion: boolean;
  readonly isEnsemble: boolean;
}

/** `showsFailedUpdate` is for when no caller was there to hear of one. */
export function indexEntries(
  id: string,
  table: ServingTable<Servable>,
  fault: Fault | undefined,
  showsFailedUpdate: boolean,
): IndexEntry[] {
  const name = nameOf(id);
  const statuses = table.statuses(id);
  if (statuses.length === 0) return [fault ? { name, state: "UNAVAILABLE", reason: fault.reason } : { name }];
  const untold = showsFailedUpdate && fault && !statuses.some(isFailure) ? fault.reason : undefined;
  return statuses.map(({ version, state, reason }) => {
    const note =
      untold && state === "READY" ? `an update failed, and the earlier copy serves: ${untold}` : reason;
    return { name, version: String(version), state, ...(note && { reason: note }) };
  });
}

export function byName(a: string, b: string): number {
  const [first, second] = nameOf(a) === nameOf(b) ? [a, b] : [nameOf(a), nameOf(b)];
  return first < second ? -1 : 1;
}
