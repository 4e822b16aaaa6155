import type { Description } from "./task-records.js";

const MAX_KINDS = 20;
const TAIL_LINES = 8;
const TAIL_CHARACTERS = 1500;

/** Failures that look alike, with the first of them as the example. */
export interface FailureGroup {
  /** What its members share. The group that takes the overflow has none. */
  readonly kind: string;
  count: number;
  readonly key: string;
  readonly name: string;
  readonly parameters?: Description["parameters"];
  readonly code: string;
  readonly message: string;
  readonly exitCode?: number;
  readonly node?: string;
  /** The end of its stderr, or else of its stdout, or the start of what it threw. */
  readonly tail: string;
}

export interface FailedTask extends Description {
  readonly key: string;
  readonly node?: string;
  readonly output?: { readonly exitCode?: number; readonly stdout: string; readonly stderr: string };
  readonly error?: { readonly code: string; readonly message: string; readonly stack?: string };
}

function tailOf({ output, error }: FailedTask): string {
  if (error?.stack) return error.stack.slice(0, TAIL_CHARACTERS).split("\n").slice(0, TAIL_LINES).join("\n");
  const text = output?.stderr.trimEnd() || output?.stdout.trimEnd() || "";
  return text.slice(-TAIL_CHARACTERS).split("\n").slice(-TAIL_LINES).join("\n");
}

/** The last thing that the task said, without what differs from row to row: its parameters, and numbers. */
function gistOf(task: FailedTask): string {
  const stderr = task.error?.stack ? "" : (task.output?.stderr.trimEnd().slice(-TAIL_CHARACTERS) ?? "");
  const ownWords = task.output?.exitCode === undefined ? (task.error?.message.split("\n")[0] ?? "") : "";
  const values = Object.values(task.parameters ?? {}).map(String);
  const words = (stderr.slice(stderr.lastIndexOf("\n") + 1) || ownWords).split(/[^\p{L}\p{N}]+/u);
  const varying = new Set(values.flatMap((value) => value.split(/[^\p{L}\p{N}]+/u)));
  return words
    .filter((word) => !varying.has(word) && !/\d/.test(word))
    .join(" ")
    .slice(0, 200);
}

/** Adds a failure to its group. Beyond a screenful of kinds, the rest share one group. */
export function groupFailure(groups: FailureGroup[], task: FailedTask): void {
  const { key, name, parameters, node, output, error } = task;
  const own = JSON.stringify([name, error?.code, output?.exitCode, gistOf(task)]);
  const kind = groups.length < MAX_KINDS || groups.some((group) => group.kind === own) ? own : "";
  const group = groups.find((group) => group.kind === kind);
  if (group) {
    group.count++;
    return;
  }
  const { code = "TASK_FAILED", message = "" } = error ?? {};
  const example = { key, name, parameters, node, code, exitCode: output?.exitCode, tail: tailOf(task) };
  groups.push({ kind, count: 1, message: message.slice(0, TAIL_CHARACTERS), ...example });
}
