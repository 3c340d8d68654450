// Which of an instance's sequences run next, as a pure function of those that are ready and the time.
import type { SequenceBatching } from "../../config/types.js";
import { type BatchPlan, planBatch, type Waiting } from "../batch-plan.js";

export interface Strategy {
  /** How many sequences one instance holds. */
  readonly slots: number;
  /** Whether a sequence's slot is its row in every batch, with fillers in the gaps. */
  readonly keepsRows: boolean;
  /** `first` has been ready the longest. With `hurry`, it does not wait for a fuller batch. */
  plan<Item extends Waiting<Item>>(first: Item, now: number, hurry: boolean): BatchPlan<Item>;
}

export function directStrategy(
  direct: SequenceBatching["direct"],
  maxBatchSize: number,
  keepsRows: boolean,
): Strategy {
  const slots = Math.max(1, maxBatchSize);
  const delayMs = (direct?.max_queue_delay_microseconds ?? 0) / 1000;
  // The field is a 32-bit float, in which 0.8 is more than 4 slots of 5.
  const enough = Math.fround(direct?.minimum_slot_utilization ?? 0);
  return {
    slots,
    keepsRows,
    plan(first, now, hurry) {
      const chosen = [first];
      for (let item = first.next; item; item = item.next) {
        if (item.batchKey === first.batchKey) chosen.push(item);
      }
      const deadline = first.arrival + delayMs;
      return hurry || now >= deadline || Math.fround(chosen.length / slots) >= enough ? chosen : deadline;
    },
  };
}

export function oldestStrategy(oldest: NonNullable<SequenceBatching["oldest"]>, maxRows: number): Strategy {
  const limits = {
    maxRows,
    preferredRows: oldest.preferred_batch_size.toSorted((a, b) => a - b),
    maxDelayMs: oldest.max_queue_delay_microseconds / 1000,
    inOrder: oldest.preserve_ordering,
  };
  const hurried = { ...limits, maxDelayMs: 0 };
  return {
    slots: oldest.max_candidate_sequences || Math.max(1, maxRows),
    keepsRows: false,
    plan: (first, now, hurry) => planBatch(first, hurry ? hurried : limits, now),
  };
}
