/** The files of a task. Paths are on the node, relative to the run's working directory. */
export interface TaskFiles {
  /** Files, folders or patterns, stamped as the task starts. It fails if one that is not a pattern is missing. */
  readonly inputs?: readonly StampRequest[];
  /** Files or folders that the task must make. */
  readonly outputs?: readonly string[];
  /** Files that are stamped like inputs if they are there. A change is only reported. */
  readonly watched?: readonly StampRequest[];
}

/**
 * What a file, a folder or a pattern's matches were like. Equal `times` mean that nothing has changed, so nothing need
 * be read. Otherwise `contents` decides. `times` is empty where they were too fresh to be trusted.
 */
export type Stamp = readonly [path: string, times: string, contents: string];

/** Which files a folder held: how many, and short digests of their names, end to end. */
export type Inventory = readonly [path: string, count: number, marks: string];

export interface TaskStamps {
  /** Of `inputs` and `watched`, as the attempt started. */
  readonly before: readonly Stamp[];
  /** Of those whose contents were different when it ended, be it the task or its user who changed them. */
  readonly after?: readonly Stamp[];
  /** Of the outputs that are folders, as it left them. */
  readonly folders?: readonly Inventory[];
}

/** A path to look at. With its last stamp, it is read only if its times have changed. */
export type StampRequest = string | Stamp;

/** The `contents` of a path that is not there. A pattern that matches nothing is not missing. */
export const MISSING = "";

export function pathOf(request: StampRequest): string {
  return typeof request === "string" ? request : request[0];
}

/** Whether an input is read as a pattern, if no file has that very name. */
export function isPattern(path: string): boolean {
  return /[*?]|\[.+\]|\{.*(,|\.\.).*\}/.test(path);
}

/** Makes text stand for itself within a pattern. */
export function escapePattern(text: string): string {
  return text.replace(/[\\*?[\]{}()|!]/g, "\\$&");
}
