import { posix } from "node:path";
import type { Output } from "@blockyard/core/protocol";
import { coverOf, type SourceState } from "@blockyard/hosts/ssh";

/** What is known of who wrote the files on a host. */
export interface Writers {
  /** Made by tasks that succeeded. Absolute, or relative to `workdir`. */
  readonly good: Iterable<string>;
  /** Of the tasks that did not. */
  readonly setbacks: readonly (Output | undefined)[];
  /** For the files that no task names. */
  readonly others: SourceState;
}

export function sourceStates(workDir: string, { good, setbacks, others }: Writers): (path: string) => SourceState {
  const relative = (path: string): string => posix.relative(workDir, posix.resolve(workDir, path));
  const isGood = coverOf([...good].map(relative));
  const known = new Map<string, SourceState>();
  for (const { stdoutFile, stderrFile } of setbacks.filter((output) => output !== undefined)) {
    // A failure's errors are what the user wants to read next.
    if (stderrFile) known.set(relative(stderrFile), "good");
    if (stdoutFile) known.set(relative(stdoutFile), "failed");
  }
  return (path) => known.get(path) ?? (isGood(path) ? "good" : others);
}
