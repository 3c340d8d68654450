import { defineConfig } from "vitest/config";
import usual from "./vitest.config.js";

// Neso beside the real Triton, which needs Python 3.11 with its shared library.
export default defineConfig({
  test: { ...usual.test, include: ["test/comparison/**/*.test.ts"], exclude: [] },
});
