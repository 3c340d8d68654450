import fc from "fast-check";
import { expect, test } from "vitest";
import { CallGraph } from "../../src/engine/call-graph.js";

/** Models, their queues and their executions, with a graph that is told what the engine would tell it. */
class World {
  graph = new CallGraph();
  /** Those that have not ended, each with the executions that it `holds` up. */
  calls = [];
  running = [];

  get queued() {
    return this.calls.filter((call) => call.isQueued);
  }

  send(model, holds = []) {
    const call = { model, holds, execution: undefined, isQueued: true };
    this.calls.push(call);
    this.graph.add(call, holds);
    return call;
  }

  start(...batch) {
    for (const call of batch) Object.assign(call, { execution: batch, isQueued: false });
    this.running.push(batch);
    return batch;
  }

  hasFreeSlot(model) {
    return this.running.filter(([call]) => call.model === model).length < model.slots;
  }

  end(call) {
    this.calls = this.calls.filter((other) => other !== call);
    this.graph.remove(call, call.holds);
  }

  /** A stream's calls outlast their execution. */
  finish(execution, streams) {
    this.running = this.running.filter((other) => other !== execution);
    for (const call of execution) {
      call.execution = undefined;
      if (!streams) this.end(call);
    }
  }

  /** The oracle: tries every order of events, with no further calls made, for one that ends all executions. */
  couldFinishWith(model, holds) {
    const calls = [...this.calls, { model, holds, isQueued: true }];
    const search = (running) => {
      const busy = (wanted) => running.filter(([call]) => call.model === wanted).length;
      const isOpen = (call) =>
        call.isQueued ? busy(call.model) === call.model.slots : running.includes(call.execution);
      const mayEnd = (execution) => !calls.some((call) => call.holds.includes(execution) && isOpen(call));
      return (
        running.length === 0 ||
        running.some(
          (execution) => mayEnd(execution) && search(running.filter((other) => other !== execution)),
        )
      );
    };
    return search(this.running);
  }
}

test("a model may call itself as deeply as it has instances", () => {
  const world = new World();
  const model = { slots: 3 };
  let innermost = world.start(world.send(model));
  for (let depth = 1; depth < 3; depth++) {
    expect(world.graph.wouldDeadlock(model, [innermost])).toBe(false);
    innermost = world.start(world.send(model, [innermost]));
  }
  expect(world.graph.wouldDeadlock(model, [innermost])).toBe(true);
  expect(world.graph.wouldDeadlock(model, [])).toBe(false);
});

test("of two models that call each other, the second is refused until the first call is withdrawn", () => {
  const world = new World();
  const [a, b] = [{ slots: 1 }, { slots: 1 }];
  const [inA, inB] = [world.start(world.send(a)), world.start(world.send(b))];
  expect(world.graph.wouldDeadlock(b, [inA])).toBe(false);
  const first = world.send(b, [inA]);
  expect(world.graph.wouldDeadlock(a, [inB])).toBe(true);
  world.end(first);
  expect(world.graph.wouldDeadlock(a, [inB])).toBe(false);
});

test("in any history, a call is refused exactly when it could never finish", () => {
  const kinds = ["request", "start", "start", "call", "call", "call", "finish", "cancel"];
  const step = fc.tuple(fc.constantFrom(...kinds), fc.nat(59), fc.nat(59), fc.nat(59));
  const slots = fc.array(fc.integer({ min: 1, max: 2 }), { minLength: 1, maxLength: 3 });
  const verdicts = { refused: 0, allowedThoughFull: 0 };

  const property = fc.property(slots, fc.array(step, { maxLength: 60, size: "max" }), (sizes, steps) => {
    const world = new World();
    const models = sizes.map((size) => ({ slots: size }));
    const pick = (items, number) => items[number % items.length];
    for (const [kind, i, j, k] of steps) {
      const model = pick(models, i);
      const waiting = world.queued.filter((call) => call.model === model);
      if (kind === "request") world.send(model);
      if (kind === "cancel" && world.calls.length > 0) world.end(pick(world.calls, j));
      if (kind === "start" && waiting.length > 0 && world.hasFreeSlot(model)) {
        world.start(...waiting.slice(0, 1 + (j % 2)));
      }
      if (world.running.length === 0) continue;
      if (kind === "finish") world.finish(pick(world.running, j), k % 4 === 0);
      if (kind !== "call") continue;

      // A blocking call in an async worker holds up all of its executions.
      const caller = pick(world.running, j);
      const holds = k % 4 === 0 ? world.running.filter(([call]) => call.model === caller[0].model) : [caller];
      const refused = world.graph.wouldDeadlock(model, holds);
      expect(refused).toBe(!world.couldFinishWith(model, holds));
      if (refused) verdicts.refused++;
      else if (!world.hasFreeSlot(model)) verdicts.allowedThoughFull++;
      if (!refused) world.send(model, holds);
    }
  });
  fc.assert(property, { seed: 4, numRuns: 3000 });
  expect(Math.min(...Object.values(verdicts))).toBeGreaterThan(500);
});
