// Whether what a task's earlier attempts have left is still its own to carry on from.

import { type Asked, MISSING, type Stamp } from "@blockyard/core/protocol";
import type { CheckpointLedger } from "./checkpoint-folder.js";

/** Stands for the contents of an input that was not the same for all attempts. No file has them, even if put back. */
const MIXED = "mixed";

/** A task's declared files. */
export interface Declared {
  /** Of its inputs and watched files, as they are now. */
  readonly stamps: readonly Stamp[];
  /** The inputs that none of its outputs overlaps, so that a change is probably the user's. */
  readonly readOnly: readonly string[];
  readonly outputs: readonly string[];
}

export interface Present extends Declared, Asked, Pick<CheckpointLedger, "definition" | "submission"> {
  /** An output that has been removed, or written by another task, since its last attempt. */
  readonly lostOutput?: string;
}

export function editedSince(first: readonly Stamp[] = [], now: readonly Stamp[]): string[] {
  const contents = new Map(first.map(([path, , was]) => [path, was]));
  return now.filter(([path, , is]) => (contents.get(path) ?? is) !== is).map(([path]) => path);
}

export function whyAnew(earlier: CheckpointLedger, now: Present): string | undefined {
  if (earlier.definition !== now.definition) return "it, or a task that it needs, has changed";
  const edited = editedSince(earlier.stamps, now.stamps);
  if (earlier.ended === "failed" && earlier.attempts === 1 && edited.length > 0) return `${edited[0]} has changed`;
  // Even after a success, which was then lost on its way to the coordinator.
  if (earlier.submission === now.submission) return undefined;
  if (earlier.ended === "succeeded") return "it had finished";
  if (now.rerun !== undefined && now.rerun !== earlier.rerun) return "--rerun names it";
  if (now.lostOutput !== undefined) return `${now.lostOutput} is no longer as it left it`;
  const input = now.accept ? undefined : edited.find((path) => now.readOnly.includes(path));
  return input === undefined ? undefined : `${input} has changed`;
}

/** What the result of a task that carries on rests on. */
export function stampsSoFar(first: readonly Stamp[] = [], now: readonly Stamp[]): Stamp[] {
  const contents = new Map(first.map(([path, , was]) => [path, was]));
  return now.map((stamp) => {
    const [path, , is] = stamp;
    const was = contents.get(path) ?? is;
    return was === is ? stamp : [path, "", was === MISSING ? MISSING : MIXED];
  });
}
