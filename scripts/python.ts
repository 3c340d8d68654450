// Runs the development environment's Python with the given arguments.
import { spawnSync } from "node:child_process";
import { ensurePython } from "./python-environment.js";

process.exitCode = spawnSync(ensurePython(), process.argv.slice(2), { stdio: "inherit" }).status ?? 1;
