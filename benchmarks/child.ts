import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { constants } from "node:os";
import { basename } from "node:path";
import { ROOT } from "../scripts/python-environment.js";
import { processTree } from "./process-tree.js";

const KEPT_OUTPUT_CHARACTERS = 4000;

const running = new Set<Child>();

process.on("exit", () => {
  for (const child of running) child.kill();
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

/** A child process that, with its descendants, does not outlive the benchmark. */
export class Child {
  readonly process: ChildProcessWithoutNullStreams;
  /** The end of what it wrote to stdout and stderr. */
  output = "";
  private readonly name: string;
  private readonly closed: Promise<void>;

  constructor(command: string, args: readonly string[]) {
    this.name = basename(command);
    this.process = spawn(command, args, { cwd: ROOT });
    running.add(this);
    const keep = (text: unknown) => {
      this.output = `${this.output}${text}`.slice(-KEPT_OUTPUT_CHARACTERS);
    };
    this.process.stdout.on("data", keep);
    this.process.stderr.on("data", keep);
    this.process.stdin.on("error", keep);
    this.process.on("error", keep).on("exit", () => running.delete(this));
    this.closed = new Promise((resolve) => this.process.on("close", () => resolve()));
  }

  get hasEnded(): boolean {
    return this.process.exitCode !== null || this.process.signalCode !== null;
  }

  /** Its own process id and those of its descendants. */
  pids(): number[] {
    return this.hasEnded || this.process.pid === undefined ? [] : processTree(this.process.pid);
  }

  kill(): void {
    for (const pid of this.pids()) {
      try {
        process.kill(pid, "SIGKILL");
      } catch {
        // It ended by itself in the meantime.
      }
    }
  }

  /** Waits for a clean exit, and gives the output. */
  async succeed(timeoutSeconds: number): Promise<string> {
    const timer = setTimeout(() => {
      this.output += `\nStill running after ${timeoutSeconds} s`;
      this.kill();
    }, timeoutSeconds * 1000);
    await this.closed;
    clearTimeout(timer);
    if (this.process.exitCode !== 0) throw this.endedError();
    return this.output;
  }

  endedError(): Error {
    const { signalCode, exitCode } = this.process;
    return new Error(`${this.name} ended with ${signalCode ?? `status ${exitCode}`}\n${this.output.trim()}`);
  }
}
