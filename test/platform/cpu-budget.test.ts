import { availableParallelism } from "node:os";
import { expect, test } from "vitest";
import { cgroupCores, cpuBudget } from "../../src/platform/cpu-budget.js";
import { writeTree } from "../repository/support.js";

const v1 = (quota) => ({ "cpu/cpu.cfs_quota_us": `${quota}\n`, "cpu/cpu.cfs_period_us": "100000\n" });

test.for([
  ["no cgroups", {}, "", Infinity],
  ["no quota", { "cpu.max": "max 100000\n" }, "0::/", Infinity],
  ["a container's quota", { "cpu.max": "150000 100000\n" }, "0::/", 1.5],
  ["another period", { "cpu.max": "25000 50000\n" }, "0::/", 0.5],
  ["a tighter parent", { "a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000" }, "0::/a/b", 2],
  ["a tighter child", { "a/cpu.max": "max 100000", "a/b/cpu.max": "300000 100000" }, "1:pids:/\n0::/a/b", 3],
  ["a sibling's quota", { "other/cpu.max": "100000 100000" }, "0::/mine", Infinity],
  ["a group that the container cannot see", { "cpu.max": "200000 100000" }, "0::/kubepods/pod1", 2],
  ["version 1", v1(250_000), "4:cpu,cpuacct:/docker/1", 2.5],
  ["version 1 with no quota", v1(-1), "4:cpu,cpuacct:/", Infinity],
  ["nonsense", { "cpu.max": "what" }, "0::/", Infinity],
])("the cores allowed with %s", ([, files, membership, cores]) => {
  expect(cgroupCores(writeTree(files), membership)).toBe(cores);
});

test("the budget is a whole number of the cores that this process may use", () => {
  expect(Array.from({ length: availableParallelism() }, (_, n) => n + 1)).toContain(cpuBudget());
});
