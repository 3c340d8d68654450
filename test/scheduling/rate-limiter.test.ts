import fc from "fast-check";
import { expect, test } from "vitest";
import { createWorld, NOTHING, ports, steps } from "./world.js";

/** Each model is `{ needs, count, priority }`. */
async function start(models, resources = {}) {
  const world = createWorld({ resources });
  for (const [name, { needs = {}, count = 1, priority = 1 }] of Object.entries(models)) {
    const listed = Object.entries(needs).map(
      ([resource, n]) => `resources { name: "${resource}" count: ${n} }`,
    );
    const group = `instance_group { count: ${count} rate_limiter { ${listed.join(" ")} priority: ${priority} } }`;
    await world.add(name, `${ports("x", "y")} ${group}`, ({ x }) => ({ y: x }));
  }
  const send = (name, times = 1, from = undefined) =>
    Array.from({ length: times }, () => world.send(name, { x: 1 }, { from }));
  const order = () => {
    world.drain();
    return world.started.map(({ model }) => model).join("");
  };
  return { world, send, order };
}

test("a resource is as large as the largest need, unless a flag says more", async () => {
  const models = { a: { needs: { r: 2 }, count: 4 }, b: { needs: { r: 5 } } };
  for (const [resources, running] of [
    [{}, 2],
    [{ r: 7 }, 3],
  ]) {
    const { world, send } = await start(models, resources);
    send("a", 4);
    expect(world.turn()).toHaveLength(running);
  }
});

test("a need that a flag makes impossible fails the load", async () => {
  await expect(start({ a: { needs: { r: 2 } } }, { r: 1 })).rejects.toThrow(
    /config\.pbtxt:\d+:\d+: .*needs 2 of the resource 'r', but --rate-limit-resource allows 1/,
  );
});

test("models with other resources, or none, do not wait", async () => {
  const { world, send } = await start({
    a: { needs: { r: 1 } },
    b: { needs: { r: 1 } },
    c: { needs: { s: 1 } },
    d: {},
  });
  for (const name of "abcd") send(name);
  expect(world.turn().sort()).toEqual(["a", "c", "d"]);
});

test("priority 2 gets half the turns", async () => {
  const { send, order } = await start({ a: { needs: { r: 1 } }, b: { needs: { r: 1 }, priority: 2 } });
  send("a", 40);
  send("b", 40);
  expect(order().slice(0, 30).replaceAll("a", "")).toHaveLength(10);
});

test("a model that has been idle does not take every turn when it wakes", async () => {
  const { send, order } = await start({ a: { needs: { r: 1 } }, b: { needs: { r: 1 } } });
  send("a", 20);
  order();
  send("a", 5);
  send("b", 5);
  expect(order().slice(20)).not.toMatch(/bbb|aaa/);
});

test("small needs do not starve a large one", async () => {
  const { send, order } = await start({ a: { needs: { r: 1 }, count: 3 }, b: { needs: { r: 3 } } });
  send("a", 30);
  send("b");
  expect(order().indexOf("b")).toBeLessThan(7);
});

test("a caller lends its resources to the models that it waits for, and to no other", async () => {
  const { world, send } = await start({
    a: { needs: { r: 1 } },
    b: {},
    c: { needs: { r: 1 } },
    d: { needs: { r: 1 } },
  });
  await world.add("e", ports("x", "y") + steps(["c x=x -> y=y"]));
  send("a");
  const caller = world.batchOf("a");
  send("d");
  send("b", 1, caller);
  const [inner] = send("e", 1, world.batchOf("b"));
  expect(world.turn()).toEqual(["a", "b", "c"]);
  world.batchOf("c").finish();
  world.batchOf("b").finish();
  expect([inner.heard, world.turn()]).toEqual([[{ y: 1 }], ["a"]]);
  caller.finish();
  expect(world.turn()).toEqual(["d"]);
});

test("whatever calls whatever, all finish, and those that compute never hold more than there is", async () => {
  const needs = fc.record({ r: fc.nat(3), s: fc.nat(2) });
  const models = fc.array(fc.record({ needs, count: fc.integer({ min: 1, max: 2 }) }), {
    minLength: 2,
    maxLength: 4,
  });
  const check = async (specs, events) => {
    const { world, send } = await start(Object.fromEntries(specs.entries()), { r: 3, s: 2 });
    const clients = [];
    const computing = () => world.turn() && world.running.filter(({ waitsFor }) => waitsFor?.ended !== false);
    for (const [kind, n, m] of events) {
      const batch = computing()[n % computing().length];
      const callee = Number(batch?.model) + 1 + (m % 2);
      if (kind === 0) clients.push(...send(String(n % specs.length)));
      else if (kind === 1) batch?.finish();
      else if (callee < specs.length) {
        [batch.waitsFor] = send(String(callee), 1, batch);
        clients.push(batch.waitsFor);
      }
      // A caller goes on as soon as its call returns, even if what it lent is still out.
      const held = (name) =>
        computing().reduce((sum, { model, waitsFor }) => sum + (waitsFor ? 0 : specs[model].needs[name]), 0);
      expect(held("r")).toBeLessThanOrEqual(3);
      expect(held("s")).toBeLessThanOrEqual(2);
    }
    while (computing().length > 0) computing()[0].finish();
    expect(clients.filter(({ ended }) => !ended)).toEqual([]);
    expect(world.leftovers()).toEqual(NOTHING);
  };
  const events = fc.array(fc.tuple(fc.nat(2), fc.nat(), fc.nat()), { maxLength: 60, size: "max" });
  await fc.assert(fc.asyncProperty(models, events, check), { seed: 20_260_131, numRuns: 200 });
});
