// What the module hooks and the thread that imports a model agree on.

export const TYPESCRIPT_ENDINGS = [".ts", ".mts"];
export const SCRIPT_ENDINGS = [...TYPESCRIPT_ENDINGS, ".js", ".mjs"];

/**
 * A query parameter on the URL of each of a model's own files. It tells the hooks which files are theirs,
 * and a new value makes Node read the files again.
 */
export const LOAD_MARK = "neso-load";

/** The members of an error that the hooks made. Its class does not survive the way between threads. */
export interface ImportFault {
  /** `file:line`, with which the message starts. */
  readonly place: string;
  readonly missingPackage?: string | undefined;
  /** Node's code, which a model may check when it tries an optional package. */
  readonly code?: string | undefined;
}
