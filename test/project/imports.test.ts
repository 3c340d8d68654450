import { join } from "node:path";
import { expect, test } from "vitest";
import { importFaults } from "../../scripts/check-imports.js";
import { ROOT } from "../../scripts/python-environment.js";
import { writeTree } from "../repository/support.js";

test("every import of the source points the right way", () => {
  expect(importFaults(join(ROOT, "src"))).toEqual([]);
});

test.for([
  ["core/a.ts", 'import { b } from "../engine/b.js";', "core may not import engine"],
  ["protocols/http/a.ts", 'import type { B } from "../../scheduling/b.js";', "may not import scheduling"],
  ["backends/onnx/a.ts", 'await import("../python/b.js");', "backends/onnx may not import backends/python"],
  ["backends/contract.ts", 'import {\n  b,\n} from "./onnx/b.js";', "contract may not import backends/onnx"],
  ["client/a.ts", 'export * from "../protocols/b.js";', "client may not import protocols"],
  ["engine/a.ts", 'import "../index.js";', "engine may not import index"],
  ["helpers/a.ts", "", "'helpers' is not a known room"],
])("a wrong import in %s is caught", ([file, source, fault]) => {
  expect(importFaults(writeTree({ [file]: source }))).toEqual([expect.stringContaining(fault)]);
});
