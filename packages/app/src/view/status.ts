import { formatDuration, plural, shellJoin, shortJobId } from "@blockyard/core";
import type { BlockStatus } from "@blockyard/core/engine";
import type { Snapshot } from "@blockyard/journal";
import type { Inspection } from "../runs/inspect.js";
import { commandFor, repeatFlags, type Target } from "../runs/target.js";
import { describeBlocks, describeCounts, describeLongest, describeProgress, wholeSeconds } from "./progress.js";
import {
  describeCost,
  describeEnd,
  failureSteps,
  type NextStep,
  renderFailures,
  renderSteps,
  stepsAfterEnd,
} from "./summary.js";
import { oneLine, printable, table } from "./text.js";

const BLOCKS_SHOWN = 20;
const ENDED_SHOWN = 5;
/** A snapshot is published every second, so one this old is worth a remark. */
const OLD_NEWS_MS = 5000;

function headline({ state, snapshot, holder }: Inspection, nowMs: number): string {
  const who = holder ?? snapshot?.coordinator;
  const process = who ? `process ${who.pid} on ${who.host}` : "its coordinator";
  if (state === "starting") return `Starting, as ${process}.`;
  if (!snapshot) return "Nothing has run yet.";
  const ageMs = nowMs - snapshot.atMs;
  const ago = `${wholeSeconds(ageMs)} ago`;
  switch (state) {
    case "finished":
      return `${describeEnd(snapshot)}, ${ago}.${snapshot.end?.message ? ` ${snapshot.end.message}` : ""}`;
    case "crashed":
      return `Crashed: ${process} is gone without ending the run. This is how things stood ${ago}.`;
    case "suspended":
      return `Suspended: ${process} was stopped ${ago}, as by Ctrl-Z. Resume it with \`fg\` or \`kill -CONT\`.`;
    case "running": {
      const silence = ageMs > OLD_NEWS_MS ? ` It was last heard from ${ago}.` : "";
      return `Running for ${wholeSeconds(nowMs - snapshot.coordinator.startedAtMs)}, as ${process}.${silence}`;
    }
  }
}

function blockRow(block: BlockStatus, atMs: number): string[] {
  const { id, jobId, state, end, nodes, cores, hosts, reason, submittedAtMs, startedAtMs, endedAtMs, walltimeMs } =
    block;
  const limit = walltimeMs && startedAtMs && !end ? ` of ${formatDuration(walltimeMs)}` : "";
  const time = wholeSeconds((endedAtMs ?? atMs) - (startedAtMs ?? submittedAtMs) - (block.suspendedMs ?? 0)) + limit;
  const cells = [id, jobId ? shortJobId(jobId) : "-", end ?? state, `${nodes}`, `${cores || "-"}`, time];
  return [...cells, reason ?? [...new Set(hosts)].join(",")].map((cell) => oneLine(cell, 100));
}

function renderBlocks({ blocks, atMs }: Snapshot): string[] {
  const live = blocks.filter((block) => block.state !== "ended");
  const shown = [
    ...blocks.filter((block) => block.state === "ended").slice(-ENDED_SHOWN),
    ...live.slice(0, BLOCKS_SHOWN),
  ];
  if (shown.length === 0) return [];
  const heading = ["BLOCK", "JOB", "STATE", "NODES", "CORES", "TIME", "WHERE OR WHY"];
  const more = live.length > BLOCKS_SHOWN ? [`… and ${live.length - BLOCKS_SHOWN} more, which --json lists`] : [];
  return ["", ...table([heading, ...shown.map((block) => blockRow(block, atMs))]), ...more];
}

/** Classes of task that wait for the same reason are told as one. */
export function describeWaits(waits: Snapshot["waits"]): string[] {
  const totals = new Map<string, number>();
  for (const { tasks, executor, reason } of waits) {
    const why = `for ${executor}: ${reason}`;
    totals.set(why, (totals.get(why) ?? 0) + tasks);
  }
  return [...totals].map(([why, tasks]) => `${plural(tasks, "task")} ${why}`);
}

function steps({ state, snapshot }: Inspection, target: Target): NextStep[] {
  if (!snapshot || state === "starting") return [];
  if (state === "finished") return stepsAfterEnd(snapshot, target);
  const hasJobs = snapshot.blocks.some((block) => block.state !== "ended");
  const resume: NextStep = [
    hasJobs ? "Resume, taking the jobs back" : "Resume",
    commandFor("run", target, ...repeatFlags(snapshot)),
  ];
  const isBusy = state === "running" && snapshot.tasks.running > 0;
  return [
    ...(isBusy ? [["See what is running", commandFor("tasks", target, "--running")] as const] : []),
    ...failureSteps(snapshot, target),
    ...(state === "crashed" && target.file !== undefined ? [resume] : []),
    ...(state === "crashed" && !hasJobs ? [] : [["End the run and its jobs", commandFor("cancel", target)] as const]),
  ];
}

export function renderStatus(inspection: Inspection, target: Target, nowMs: number): string {
  const { state, snapshot } = inspection;
  const lines = [printable(headline(inspection, nowMs))];
  if (!snapshot || state === "starting") return lines.join("\n");

  const { tasks, waits, executors, blocks, failures } = snapshot;
  const live = state === "running";
  const facts = [
    ...(snapshot.set || snapshot.savedExecutors ? [["With", shellJoin(repeatFlags(snapshot))]] : []),
    ["Tasks", describeProgress(live ? snapshot : { ...snapshot, tasksPerSecond: undefined })],
    ["", describeCounts(tasks, state === "finished" ? "not run" : "waiting")],
    ...(live ? describeLongest(snapshot) : []).map((task, at) => [at ? "" : "Longest", task]),
    ...describeWaits(live ? waits : []).map((wait, at) => [at ? "" : "Waiting", wait]),
    ["Used", describeCost(snapshot)],
  ];
  for (const [name, { problem, lastDecision }] of state === "finished" ? [] : Object.entries(executors)) {
    facts.push([name, describeBlocks(blocks.filter((block) => block.executor === name))]);
    if (lastDecision) facts.push(["", `${wholeSeconds(nowMs - lastDecision.atMs)} ago: ${lastDecision.message}`]);
    if (problem) facts.push(["", `problem: ${problem}`]);
  }
  lines.push("", ...table(facts.map((cells) => cells.map((cell) => oneLine(cell, 400)))));
  lines.push(...renderBlocks(snapshot), ...renderFailures(failures), ...renderSteps(steps(inspection, target)));
  return lines.join("\n");
}
