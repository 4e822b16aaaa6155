import { shorten } from "@blockyard/core";
import { excerptOfOutput, excerptOfStack, wordsOf } from "./excerpt.js";
import type { Description } from "./task-records.js";

const MAX_KINDS = 20;
const MESSAGE_CHARACTERS = 1500;
const GIST_CHARACTERS = 600;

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
  /** The end of its stderr, or else of its stdout, with the cause. Or the start of what it threw. */
  readonly tail: string;
  /** The line of its output that best says why. */
  readonly cause?: string;
}

export interface FailedTask extends Description {
  readonly key: string;
  readonly node?: string;
  readonly output?: { readonly exitCode?: number; readonly stdout: string; readonly stderr: string };
  readonly error?: { readonly code: string; readonly message: string; readonly stack?: string };
}

/** What the task said, without what differs from row to row: its parameters, numbers and folders. */
function gistOf(lines: readonly string[], { parameters = {} }: FailedTask): string {
  const varying = new Set(Object.values(parameters).flatMap((value) => wordsOf(String(value))));
  const gists = lines.map((line) =>
    wordsOf(line.replace(/(?<!\S)\S*\//g, ""))
      .filter((word) => !varying.has(word) && !/\d/.test(word))
      .join(" "),
  );
  return [...new Set(gists)].join("\n").slice(0, GIST_CHARACTERS);
}

export function explainFailure(task: FailedTask): Pick<FailureGroup, "kind" | "message" | "tail" | "cause"> {
  const { name, output, error } = task;
  const excerpt = output && !error?.stack ? excerptOfOutput(output) : undefined;
  const message = shorten(error?.message ?? "", MESSAGE_CHARACTERS);
  const ownWords = output?.exitCode === undefined ? message.split("\n", 1) : [];
  const gist = gistOf(excerpt?.telling.length ? excerpt.telling : ownWords, task);
  return {
    kind: JSON.stringify([name, error?.code, output?.exitCode, gist]),
    message,
    tail: excerpt?.text ?? excerptOfStack(error?.stack ?? ""),
    cause: excerpt?.cause || undefined,
  };
}

/** Adds a failure to its group. Beyond a screenful of kinds, the rest share one group. */
export function groupFailure(groups: FailureGroup[], task: FailedTask): void {
  const { key, name, parameters, node, output, error } = task;
  const { kind: own, ...said } = explainFailure(task);
  const kind = groups.length < MAX_KINDS || groups.some((group) => group.kind === own) ? own : "";
  const group = groups.find((group) => group.kind === kind);
  if (group) {
    group.count++;
    return;
  }
  const code = error?.code ?? "TASK_FAILED";
  groups.push({ kind, count: 1, key, name, parameters, node, code, exitCode: output?.exitCode, ...said });
}
