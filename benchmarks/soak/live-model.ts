// One model's files as the run changes them, and which stamps its answers may carry meanwhile.
import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Choices } from "./choices.js";
import type { ModelKind } from "./models.js";

/** All have as many digits, so that an edit keeps a file's size, which is the hardest kind to notice. */
const LEAST_STAMP = 1_000_000;

export class LiveModel {
  readonly kind: ModelKind;
  readonly #parts: readonly LiveModel[];
  readonly #folder: string;
  readonly #draft: string;
  readonly #choices: Choices;
  /** Every stamp that has been written, in order. */
  readonly #stamps: number[] = [];
  /** The newest whose load call has returned. */
  #served = 0;
  #version = 0;
  #instances = 1;

  constructor(kind: ModelKind, parts: readonly LiveModel[], repository: string, choices: Choices) {
    this.kind = kind;
    this.#parts = parts;
    this.#folder = join(repository, kind.name);
    this.#draft = `${repository}.draft`;
    this.#choices = choices;
    this.writeNewVersion();
    this.#writeConfig();
  }

  /** How many worker processes it ought to have. */
  get workers(): number {
    return /\.(py|ts)$/.test(this.kind.file?.name ?? "") ? this.#instances : 0;
  }

  /** The models whose workers a request passes through. */
  get workedOnBy(): readonly string[] {
    return this.kind.parts ?? [this.kind.name];
  }

  /** Call it before sending. What it gives lists the stamps that were neither stale then nor are unwritten now. */
  watchStamps(): () => number[] {
    const oldest = this.#served;
    const parts = this.#parts.map((part) => part.watchStamps());
    return () =>
      parts.reduce(
        (sums, part) => part().flatMap((stamp) => sums.map((sum) => sum + stamp)),
        this.#stamps.slice(oldest),
      );
  }

  loaded(): void {
    this.#served = this.#stamps.length - 1;
  }

  writeNewVersion(): void {
    // The version before this one keeps its files, since it may have to restart a worker while it drains.
    rmSync(join(this.#folder, `${this.#version - 1}`), { recursive: true, force: true });
    mkdirSync(join(this.#folder, `${++this.#version}`), { recursive: true });
    this.writeNewStamp();
  }

  writeNewStamp(): void {
    const { file } = this.kind;
    const stamp = file ? LEAST_STAMP + this.#choices.below(9 * LEAST_STAMP) : 0;
    this.#stamps.push(stamp);
    if (file) this.#write(join(`${this.#version}`, file.name), file.content(stamp));
  }

  writeOtherInstanceCount(): void {
    this.#instances = this.#choices.among([1, 2, 3].filter((count) => count !== this.#instances));
    this.#writeConfig();
  }

  /** Gives the function that mends it. */
  writeSomethingBroken(): () => void {
    const { file } = this.kind;
    if (file === undefined || this.#choices.oneIn(3)) {
      this.#write("config.pbtxt", `${this.kind.config} no_such_field {`);
      return () => this.#writeConfig();
    }
    const version = `${this.#version + 1}`;
    this.#write(join(version, file.name), "this is not a model (");
    return () => rmSync(join(this.#folder, version), { recursive: true });
  }

  #writeConfig(): void {
    const instances = this.kind.file ? `instance_group { count: ${this.#instances} kind: KIND_CPU }` : "";
    this.#write("config.pbtxt", `${this.kind.config}\n${instances}\n`);
  }

  /** By a rename, since a worker that is restarting may read the file at any moment. */
  #write(name: string, content: string | Buffer): void {
    const path = join(this.#folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(this.#draft, content);
    renameSync(this.#draft, path);
  }
}
