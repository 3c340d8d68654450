// What to run next, as a pure function of the queue, the limits and the time.
import { isWritten } from "../config/location.js";
import { latencyTargetMs as readTarget } from "../config/scheduling-options.js";
import type { ModelConfig } from "../config/types.js";
import type { ParameterValue } from "../core/request.js";

export interface Waiting<Self> {
  readonly rows: number;
  readonly arrival: number;
  /** Requests can share a batch only if their keys are equal. */
  readonly batchKey: string;
  /** Present if it may be padded. Requests can then share a batch if these are equal. */
  readonly padKey?: string | undefined;
  /** The only instance that may run it, if it has been there before. */
  readonly pinnedTo?: object | undefined;
  /** It may not overtake another of this sequence, since an ensemble may pass both on to a stateful model. */
  readonly sequenceId?: ParameterValue | undefined;
  readonly next: Self | undefined;
}

export interface BatchLimits {
  /** 0 runs each request alone. */
  readonly maxRows: number;
  /** In rising order, and never empty when there is batching. */
  readonly preferredRows: readonly number[];
  readonly maxDelayMs: number;
  /** No request may overtake another, whatever its shape. */
  readonly inOrder?: boolean;
  /** The config asks for no size and no delay, so a batch may be smaller than it could be. */
  readonly sizeIsOurs?: boolean;
  readonly latencyTargetMs?: number | undefined;
}

/** The requests to run now, oldest first, or the time at which to ask again if none arrives before. */
export type BatchPlan<Item> = Item[] | number;

/** Bounds the cost of one decision when a long queue holds many shapes. */
const MOST_PASSED_OVER = 256;

export function mayRunOn({ pinnedTo }: Waiting<unknown>, instance: object | undefined): boolean {
  return pinnedTo === undefined || pinnedTo === instance;
}

/** The oldest request that an instance may run. */
export function oldestFor<Item extends Waiting<Item>>(
  first: Item | undefined,
  instance: object,
): Item | undefined {
  let item = first;
  while (item !== undefined && !mayRunOn(item, instance)) item = item.next;
  return item;
}

export function batchLimits(config: ModelConfig): BatchLimits {
  const { max_batch_size, dynamic_batching } = config;
  const latencyTargetMs = readTarget(config);
  if (dynamic_batching === undefined) {
    // A target is enough to turn batching on.
    const maxRows = latencyTargetMs ? max_batch_size : 0;
    return { maxRows, preferredRows: [maxRows], maxDelayMs: 0, sizeIsOurs: true, latencyTargetMs };
  }
  const preferred = dynamic_batching.preferred_batch_size.toSorted((a, b) => a - b);
  return {
    maxRows: max_batch_size,
    preferredRows: preferred.length > 0 ? preferred : [max_batch_size],
    maxDelayMs: dynamic_batching.max_queue_delay_microseconds / 1000,
    latencyTargetMs,
    inOrder: dynamic_batching.preserve_ordering,
    sizeIsOurs:
      dynamic_batching.max_queue_delay_microseconds === 0 &&
      !isWritten(dynamic_batching, "preferred_batch_size"),
  };
}

/**
 * The first request in the queue always runs next, so no shape starves. It is joined by later ones of its
 * shape, in order; one of another shape is passed over, and one that is too large ends the search.
 */
export function planBatch<Item extends Waiting<Item>>(
  oldest: Item,
  { maxRows, preferredRows, maxDelayMs, inOrder }: BatchLimits,
  now: number,
  instance?: object,
  pads = false,
): BatchPlan<Item> {
  if (maxRows === 0) return [oldest];

  const largestPreferred = preferredRows[preferredRows.length - 1]!;
  const chosen: Item[] = [];
  let rows = 0;
  let preferredLength = 0;
  let passedOver = 0;
  let sequencesBehind: Set<ParameterValue | undefined> | undefined;
  // With priorities, a later request in the queue can have come earlier.
  let earliest = oldest.arrival;
  let item: Item | undefined = oldest;
  for (; item !== undefined && passedOver < MOST_PASSED_OVER; item = item.next) {
    const fits = pads ? item.padKey === oldest.padKey : item.batchKey === oldest.batchKey;
    if (!fits || !mayRunOn(item, instance) || sequencesBehind?.has(item.sequenceId)) {
      if (inOrder) break;
      if (item.sequenceId) sequencesBehind = (sequencesBehind ?? new Set()).add(item.sequenceId);
      passedOver++;
      continue;
    }
    if (chosen.length > 0 && rows + item.rows > maxRows) break;
    if (preferredLength === 0 && rows + item.rows > largestPreferred) preferredLength = chosen.length;
    chosen.push(item);
    rows += item.rows;
    earliest = Math.min(earliest, item.arrival);
    if (preferredRows.includes(rows)) preferredLength = chosen.length;
  }

  const deadline = earliest + maxDelayMs;
  const overdue = maxDelayMs > 0 && now >= deadline;
  if (preferredLength > 0 && !overdue) {
    chosen.length = preferredLength;
    return chosen;
  }
  const othersWait = item !== undefined || passedOver > 0;
  return overdue || maxDelayMs === 0 || othersWait || rows >= largestPreferred ? chosen : deadline;
}
