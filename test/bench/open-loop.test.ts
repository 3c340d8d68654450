import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { arrivalTimes } from "../../src/bench/arrivals.js";
import { describeShortfall, OUTCOMES } from "../../src/bench/figures.js";
import { Latencies } from "../../src/bench/latencies.js";
import { runOpenLoop } from "../../src/bench/open-loop.js";
import { FakeClock } from "../scheduling/rig.js";

const constant = (...stages) => ({ distribution: "constant", stages });
const poisson = (seed, ...stages) => ({ distribution: "poisson", seed, stages });
const timesOf = (plan) => [...arrivalTimes(plan)];

describe("arrivals", () => {
  test("constant ones follow each stage's rate, and carry a gap across a change", () => {
    const plan = constant({ seconds: 1, rate: 2.5 }, { seconds: 1, rate: 0 }, { seconds: 0.3, rate: 10 });
    expect(timesOf(plan)).toEqual([0, 400, 800, 2050, 2150, 2250]);
  });

  test("a ramp rises and falls in a straight line", () => {
    const times = timesOf(
      constant({ seconds: 2, rate: 0, endRate: 200 }, { seconds: 2, rate: 200, endRate: 0 }),
    );
    const inSecond = (second) => times.filter((time) => Math.floor(time / 1000) === second).length;
    expect([0, 1, 2, 3].map(inSecond)).toEqual([50, 150, 150, 50]);
  });

  test("Poisson gaps are exponential, and follow from the seed", () => {
    const stage = { seconds: 50, rate: 1000 };
    const times = timesOf(poisson(7, stage));
    const gaps = times.slice(1).map((time, index) => time - times[index]);
    expect(times.length / 50_000).toBeCloseTo(1, 1);
    for (const ms of [0.1, 1, 3]) {
      expect(gaps.filter((gap) => gap > ms).length / gaps.length).toBeCloseTo(Math.exp(-ms), 2);
    }
    expect(timesOf(poisson(7, stage)).slice(0, 99)).toEqual(times.slice(0, 99));
    expect(timesOf(poisson(8, stage))[0]).not.toBe(times[0]);
  });
});

test("a percentile is at most 1% above the true one, also after adding", () => {
  const durations = fc.array(fc.double({ min: 0.001, max: 1e6, noNaN: true }), { minLength: 1 });
  const property = fc.property(durations, fc.integer({ min: 1, max: 100 }), (values, percent) => {
    const halves = [new Latencies(), new Latencies()];
    for (const [index, value] of values.entries()) halves[index % 2].record(value);
    const exact = values.toSorted((a, b) => a - b)[Math.ceil((percent * values.length) / 100) - 1];
    const ratio = halves[0].add(halves[1]).percentile(percent) / exact;
    expect(ratio).toBeGreaterThan(1 - 1e-9);
    expect(ratio).toBeLessThan(1.01 + 1e-9);
  });
  fc.assert(property, { seed: 1 });
});

/** A run against a server that answers only when the test says so. */
function start(arrivals, { room = Infinity, check, ...options } = {}) {
  const clock = new FakeClock();
  clock.time = 5000;
  const sent = [];
  const send = (done) => {
    if (sent.length >= room) return undefined;
    const reply = (kind, response) =>
      done({ kind, message: () => `why ${kind}`, responses: () => [response] });
    const flight = { at: clock.time - 5000, reply };
    sent.push(flight);
    return () => {
      flight.hungUpAt = clock.time - 5000;
    };
  };
  const report = runOpenLoop({ arrivals, requests: [{ send, check }], timeoutMs: 10_000, clock, ...options });
  const advanceTo = (time) => clock.advanceTo(5000 + time);
  const stallUntil = (time) => {
    clock.time = 5000 + time;
    advanceTo(time);
  };
  return { clock, sent, report, advanceTo, stallUntil };
}

const counts = ({ outcomes }) =>
  Object.fromEntries(OUTCOMES.map((kind) => [kind, outcomes[kind].count]).filter(([, count]) => count > 0));

describe("the open loop", () => {
  test("sends on time though nothing is answered, and hangs up at each timeout", async () => {
    const run = start(constant({ seconds: 1, rate: 4 }), { timeoutMs: 600 });
    run.advanceTo(2000);
    expect(run.sent.map(({ at, hungUpAt }) => [at, hungUpAt])).toEqual([
      [0, 600],
      [250, 850],
      [500, 1100],
      [750, 1350],
    ]);
    const report = await run.report;
    expect(report.intervals.map(counts)).toEqual([{ timeout: 2 }, { timeout: 2 }]);
    expect(report.intervals.map(({ lateness }) => lateness.count)).toEqual([4, 0]);
    expect(describeShortfall(report)).toBeUndefined();
    expect(run.clock.alarms.size).toBe(0);
  });

  test("counts latency from the planned time, and says when it fell behind", async () => {
    const run = start(constant({ seconds: 3, rate: 2 }));
    let answered = 0;
    const answerAll = () => {
      while (answered < run.sent.length) run.sent[answered++].reply("ok");
    };
    for (const time of [0, 500, 1900, 2000, 2500, 3000]) {
      run.stallUntil(time);
      answerAll();
    }
    const report = await run.report;
    expect(run.sent.map(({ at }) => at)).toEqual([0, 500, 1900, 1900, 2000, 2500]);
    expect(report.intervals.map(({ outcomes }) => outcomes.ok.mean)).toEqual([0, 650, 0]);
    expect(describeShortfall(report)).toMatch(
      /behind at 1 to 2 s: requests left up to 900 ms late.* 0 of 6 /,
    );
  });

  test("reads replies while it catches up, and sends nothing that is already overdue", async () => {
    const run = start(constant({ seconds: 1, rate: 1000 }), { timeoutMs: 500 });
    run.stallUntil(1000);
    expect(run.sent).toHaveLength(1);
    for (let turn = 0; turn < 8; turn++) run.clock.endTurn();
    expect(run.sent.length).toBeLessThan(100);
    for (let turn = 0; turn < 8; turn++) run.clock.endTurn();
    run.advanceTo(2000);
    expect(counts((await run.report).total)).toEqual({ timeout: 500, unsent: 500 });
  });

  test("tells outcomes apart, and ends with the last of them", async () => {
    const check = ([response]) => {
      if (response !== "right") throw new Error("not right");
    };
    const run = start(constant({ seconds: 1, rate: 6 }), { room: 5, check });
    run.advanceTo(1200);
    run.sent[0].reply("ok", "right");
    for (const [index, kind] of ["ok", "refused", "failed", "disconnected"].entries())
      run.sent[index + 1].reply(kind);
    run.advanceTo(1200);
    const report = await run.report;
    expect(counts(report.total)).toEqual({
      ok: 1,
      wrong: 1,
      refused: 1,
      failed: 1,
      disconnected: 1,
      unsent: 1,
    });
    expect(report.examples).toMatchObject({ wrong: "not right", refused: "why refused" });
    expect(describeShortfall(report)).toContain("1 of 6 were never sent");
  });

  test.each([-1, Number.NaN, Infinity])("refuses a rate of %d", async (rate) => {
    await expect(start(constant({ seconds: 1, rate })).report).rejects.toThrow("must be 0 or more");
  });
});
