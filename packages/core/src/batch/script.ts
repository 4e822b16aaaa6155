import { fillTemplate } from "../config/template.js";
import { DEADLINE_VARIABLE } from "../protocol/contact.js";
import type { BlockJob } from "../providers/provider.js";
import { shellJoin, shellQuote } from "../shell-quote.js";
import { loginLines } from "./login-profile.js";

interface ScriptParts {
  readonly job: Pick<BlockJob, "workDir" | "logPath">;
  /** Whole lines, each with the scheduler's prefix. */
  readonly directives?: readonly string[];
  /** Runs first, and again if the script starts afresh as a login shell. */
  readonly prologue?: readonly string[];
  readonly walltimeMs?: number;
  /** Runs before `workerInit`, with the deadline exported. */
  readonly setup?: readonly string[];
  readonly workerInit?: string;
  /** Starts the managers. The job ends with the exit code of the last line. */
  readonly launch: readonly string[];
}

export function jobScript(parts: ScriptParts): string {
  const { job, directives = [], prologue = [], walltimeMs, setup = [], workerInit, launch } = parts;
  const init = workerInit?.replace(/\r\n?/g, "\n").trim();
  const sections = [
    ["#!/bin/bash", ...directives],
    prologue,
    init ? loginLines(job) : [],
    [...deadlineLines(walltimeMs), ...setup],
    init ? [folderLine(job), ...workerInitLines(init)] : [],
    launch,
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join("\n")}\n`)
    .join("\n");
}

/** The user's `launcher`, starting `command`. */
export function userLaunchLine(launcher: string, nodes: number, command: readonly string[]): string {
  return fillTemplate(launcher, { nodes, command: shellJoin(command) });
}

/** The login profile may have gone elsewhere. A missing folder stops nothing yet, since a manager makes it. */
function folderLine({ workDir }: Pick<BlockJob, "workDir">): string {
  const missing = shellQuote(` does not have the working folder ${workDir}`);
  return `builtin cd -- ${shellQuote(workDir)} 2>/dev/null || echo "$(uname -n)"${missing} >&2`;
}

function deadlineLines(walltimeMs: number | undefined): string[] {
  if (walltimeMs === undefined) return [`unset ${DEADLINE_VARIABLE}`];
  // SECONDS is the time that the login files took.
  return [`export ${DEADLINE_VARIABLE}=$(($(date +%s) - SECONDS + ${Math.ceil(walltimeMs / 1000)}))`];
}

// `module` and `conda` are functions, so the trap must reach inside them (-E), and keep quiet where they carry on.
// A failed `a && b` stops nothing until it is the status of the whole text, when the command at fault is `source`.
const REPORT_FAILURE = [
  "blockyard_report() {",
  "  [[ $BASH_SUBSHELL == 0 && $- == *e* ]] || return 0",
  '  [[ $2 != "source /dev/fd/9"* ]] || set -- "$1" "its last line"',
  '  echo "worker_init failed with exit code $1 at: $2" >&2',
  "}",
  `trap 'blockyard_report $? "$BASH_COMMAND"' ERR`,
];

/** A here-document keeps the text as written, and keeps a stray quote in it from swallowing the rest of the script. */
function workerInitLines(init: string): string[] {
  let end = "WORKER_INIT";
  while (init.includes(end)) end += "_";
  return [...REPORT_FAILURE, "set -eE", `source /dev/fd/9 9<<'${end}'`, init, end, "set +eEu", "trap - ERR"];
}
