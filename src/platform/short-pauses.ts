// Settings of the whole process that keep the event loop's pauses short, so only `neso serve` asks for them.
import { readdirSync } from "node:fs";
import { getPriority, setPriority } from "node:os";
import { setFlagsFromString } from "node:v8";
import { reserveDescriptors } from "./descriptor-table.js";

/** Node starts V8's scheduler and its four helpers before any other thread. */
const V8_THREADS = 5;
const NICER_BY = 10;
const NICEST = 19;

const REFUSALS_BETWEEN_COLLECTIONS = 512;
const MS_BETWEEN_COLLECTIONS = 1000;
/** Of the growth that V8 would wait for, so a large heap is still marked less often than a small one. */
const EARLY_PERCENT = 3;
const EARLY_FLAG = "--incremental-marking-hard-trigger";
/** Long enough for V8 to look at the flag. Left on, it would mark the heap for every few large tensors. */
const EARLY_FOR_MS = 50;

let refusalsDue = Infinity;
let collectedAt = -Infinity;

function isGiven(flag: RegExp): boolean {
  return process.execArgv.some((argument) => flag.test(argument));
}

function setUnlessGiven(flag: string, given: RegExp): void {
  if (!isGiven(given)) setFlagsFromString(flag);
}

/** They mark and compile for tens of milliseconds at a time, and would take half of the loop's core. */
export function putHelpersBehindTheLoop(): void {
  // With another count, some of the first threads would be those that read files and compress.
  if (/--v8.pool.size/.test(`${process.execArgv} ${process.env.NODE_OPTIONS}`)) return;
  try {
    const threads = readdirSync("/proc/self/task").map(Number);
    // Ids rise, and begin again at the system's limit.
    const turn = (id: number) => (id - process.pid) >>> 0;
    const helpers = threads.filter((id) => id !== process.pid).sort((a, b) => turn(a) - turn(b));
    for (const id of helpers.slice(0, V8_THREADS))
      setPriority(id, Math.min(getPriority() + NICER_BY, NICEST));
  } catch {
    // Only Linux has priorities for threads, and a sandbox may forbid them.
  }
}

export function shortenPauses(): void {
  // While a queue fills, V8 learns that requests live long, and makes parts of them in the old generation. Those
  // then keep every refused call alive through young collections, which take three times as long.
  setUnlessGiven("--no-allocation-site-pretenuring", /^--(no.?)?allocation.site.pretenuring$/);
  // Node makes an external string of every HTTP/2 header. They last until a full collection, which takes
  // longer the more there are, and V8 would let the heap grow fourfold between those.
  setUnlessGiven("--heap-growing-percent=60", /^--heap.growing.percent/);
  if (!isGiven(/^--incremental.marking.(hard|soft).trigger/)) refusalsDue = REFUSALS_BETWEEN_COLLECTIONS;
  putHelpersBehindTheLoop();
  void reserveDescriptors();
}

/**
 * Tells of an HTTP/2 call that was refused for overload. Freeing its header strings is most of the pause of
 * V8's next full collection, so those start sooner, with fewer to free. The marking stays incremental.
 */
export function noteRefusedCall(): void {
  if (--refusalsDue > 0 || performance.now() - collectedAt < MS_BETWEEN_COLLECTIONS) return;
  refusalsDue = REFUSALS_BETWEEN_COLLECTIONS;
  collectedAt = performance.now();
  setFlagsFromString(`${EARLY_FLAG}=${EARLY_PERCENT}`);
  setTimeout(() => setFlagsFromString(`${EARLY_FLAG}=0`), EARLY_FOR_MS).unref();
}
