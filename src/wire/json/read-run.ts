import type { Datatype } from "../../core/datatype.js";
import type { Scanner } from "./scanner.js";

/**
 * Reads neighbouring elements of one array, from the scanner's byte on, into `out` from `index` up to at most
 * `limit`. It stops before the comma that precedes anything it cannot take, and returns the index it reached.
 * It reports no faults: its caller finds out what an element is if no progress is made on it.
 */
export type RunReader = (
  scanner: Scanner,
  datatype: Datatype,
  out: DataView,
  index: number,
  limit: number,
) => number;
