// The soak run is only worth its time if its checks can fail.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stampOf } from "../../benchmarks/soak/answers.js";
import { Choices } from "../../benchmarks/soak/choices.js";
import { Roster } from "../../benchmarks/soak/kills.js";
import { Ledger } from "../../benchmarks/soak/ledger.js";
import { LiveModel } from "../../benchmarks/soak/live-model.js";
import { createTensor } from "../../src/core/tensor.js";
import { writeTree } from "../repository/support.js";

const answer = (values, id = "r1") => ({
  id,
  outputs: [createTensor("y", "INT32", [1, values.length], new Uint8Array(Int32Array.from(values).buffer))],
});

test("an answer is right only with its own id, its own values and one allowed stamp", () => {
  const check = (response) => () => stampOf(response, { id: "r1", values: Int32Array.of(1, 2) }, [100, 200]);
  expect(check(answer([201, 202]))()).toBe(200);
  expect(check(answer([301, 302]))).toThrow("has the stamp 300");
  expect(check(answer([101, 202]))).toThrow("wrong at element 1");
  expect(check(answer([101]))).toThrow("is [y INT32 1,1]");
  expect(check(answer([101, 102], "r2"))).toThrow("has the id 'r2'");
});

test("a stamp is stale for requests sent after the next load has returned, also in an ensemble", () => {
  const repository = join(writeTree(), "models");
  const file = { name: "model.py", content: String };
  const part = new LiveModel({ name: "part", config: "", file }, [], repository, new Choices(1));
  const whole = new LiveModel({ name: "whole", config: "" }, [part], repository, new Choices(2));
  for (const model of [part, whole]) {
    const sentBefore = model.watchStamps();
    const [old] = sentBefore();
    part.writeNewStamp();
    const sentDuring = model.watchStamps();
    part.loaded();
    const fresh = model.watchStamps()();
    expect(fresh).toHaveLength(1);
    expect(fresh).not.toContain(old);
    for (const allowed of [sentBefore, sentDuring]) expect(allowed()).toEqual([old, ...fresh]);
  }
});

test("a kill explains only its own model's error, and not for long", () => {
  const ledger = new Ledger(1);
  const error = (model) => `the worker of instance 'i' of model '${model}' was killed by SIGKILL`;
  const before = performance.now();
  ledger.killed("a");
  expect(ledger.killExplains(error("a"), ["b", "a"], before)).toBe(true);
  expect(ledger.killExplains(error("b"), ["b", "a"], before)).toBe(false);
  expect(ledger.killExplains("model 'a' is not ready", ["a"], before)).toBe(false);
  expect(ledger.killExplains(error("a"), ["a"], performance.now() + 3000)).toBe(false);
});

test("a process that has a dead worker's id is no model's worker until it signs", () => {
  const path = join(writeTree({ roster: "7 python\n8 python\n" }), "roster");
  let live = [8];
  const roster = new Roster(path, () => live);
  expect(roster.list()).toEqual([{ pid: 8, model: "python" }]);
  live = [7];
  expect(roster.list()).toEqual([]);
  appendFileSync(path, "7 decoupled\n");
  expect(roster.list()).toEqual([{ pid: 7, model: "decoupled" }]);
});
