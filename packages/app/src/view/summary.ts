import { formatCount, formatDuration, plural } from "@blockyard/core";
import { adviseOn, type FailureGroup, type RunOutcome, type Snapshot } from "@blockyard/journal";
import { commandFor, repeatFlags, type Target } from "../runs/target.js";
import { describeCounts } from "./progress.js";
import { oneLine, printable, roughly, table } from "./text.js";

const KINDS_SHOWN = 5;
const ADVICE_SHOWN = 5;
const MESSAGE_LINES = 12;

const ENDINGS: Record<RunOutcome, string> = {
  succeeded: "Finished in",
  failed: "Failed after",
  limit: "Stopped by a limit after",
  interrupted: "Interrupted after",
};

export type NextStep = readonly [purpose: string, command: string];

function renderFailure({ kind, count: tasks, key, name, node, message, tail }: FailureGroup): string[] {
  const who =
    tasks === 1 ? key : `${formatCount(tasks)} ${kind ? `of ${name}` : "more, of other kinds"}, such as ${key}`;
  const lines = message.split("\n").slice(0, MESSAGE_LINES);
  // A message often quotes the last thing that the task said.
  const said = tail === "" ? [] : tail.split("\n");
  const words = lines.filter((line, at) => at === 0 || (line.trim() && !tail.includes(line.trim())));
  return [
    "",
    `✗ ${oneLine(who, 300)}${node && !message.includes(node) ? ` on ${oneLine(node)}` : ""}`,
    ...words.map((line) => `  ${oneLine(line, 500)}`),
    ...said.map((line) => `  │ ${oneLine(line, 300)}`),
  ];
}

/** The commonest kinds first. */
export function renderFailures(failures: readonly FailureGroup[]): string[] {
  const sorted = failures.toSorted((a, b) => b.count - a.count);
  const rest = sorted.slice(KINDS_SHOWN).reduce((sum, group) => sum + group.count, 0);
  const more = rest > 0 ? ["", `… and ${plural(rest, "failure")} of other kinds`] : [];
  return [...sorted.slice(0, KINDS_SHOWN).flatMap(renderFailure), ...more];
}

function renderAdvice({ usage = [] }: Snapshot): string[] {
  const advice = adviseOn(usage).slice(0, ADVICE_SHOWN);
  return advice.length > 0 ? ["", ...advice.map(({ message }) => oneLine(message, 500))] : [];
}

export function renderSteps(steps: readonly NextStep[]): string[] {
  return ["", ...table(steps.map(([purpose, command]) => [`${purpose}:`, printable(command)]))];
}

export function formatHours(hours: number): string {
  return roughly(Number(hours.toFixed(4)));
}

export function describeCost({ blocksSubmitted, nodeHours }: Snapshot): string {
  return `${plural(blocksSubmitted, "block")}, ${formatHours(nodeHours)} node-hours`;
}

export function describeEnd({ end, atMs, coordinator, tasks }: Snapshot): string {
  const ranEverything = end?.outcome === "failed" && tasks.failed > 0 && tasks.waiting + tasks.cancelled === 0;
  const ending = ranEverything ? "Finished with failures in" : (ENDINGS[end?.outcome ?? "failed"] ?? "Ended after");
  return `${ending} ${formatDuration((end?.atMs ?? atMs) - coordinator.startedAtMs)}`;
}

export function failureSteps({ failures }: Snapshot, target: Target): NextStep[] {
  return failures.length > 0 ? [["See the failures", commandFor("logs", target, "--failed")]] : [];
}

function resumePurpose({ end, tasks }: Snapshot): string {
  // The limit's own message has the remedy, which may be a new job.
  if (end?.outcome === "limit") return "Resume";
  return tasks.failed > 0 ? "Run what is left again" : "Resume";
}

export function stepsAfterEnd(snapshot: Snapshot, target: Target): NextStep[] {
  const { tasks, blocks } = snapshot;
  const steps = failureSteps(snapshot, target);
  if (blocks.some((block) => block.state !== "ended"))
    steps.push(["End the jobs that are left", commandFor("cancel", target)]);
  if (tasks.succeeded < tasks.total && target.file !== undefined) {
    steps.push([resumePurpose(snapshot), commandFor("run", target, ...repeatFlags(snapshot))]);
  } else {
    steps.push(["Export the results", commandFor("results", target, "--csv")]);
    steps.push(["See how it went", commandFor("report", target)]);
  }
  return steps;
}

/** What `run` prints last, after any error that ended it. It ends in a newline. */
export function renderSummary(snapshot: Snapshot, target: Target): string {
  const { tasks, failures } = snapshot;
  const lines = [
    ...renderFailures(failures),
    "",
    `${describeEnd(snapshot)}: ${describeCounts(tasks, "not run")}.`,
    `Used so far: ${describeCost(snapshot)}.`,
    ...renderAdvice(snapshot),
    ...renderSteps(stepsAfterEnd(snapshot, target)),
  ];
  return `${lines.slice(failures.length > 0 ? 0 : 1).join("\n")}\n`;
}
