import { defineConfig } from "vitest/config";
import usual from "./vitest.config.js";

// Tests that need more than npm and pip can install.
export default defineConfig({ test: { ...usual.test, include: ["test/slow/**/*.test.ts"], exclude: [] } });
