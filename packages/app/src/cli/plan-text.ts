import { showValue } from "@blockyard/campaign";
import { formatCount, formatDuration, formatMemory, plural, shellJoin, shorten } from "@blockyard/core";
import { describeCap, listSizes } from "@blockyard/core/engine";
import { describeSizes } from "@blockyard/core/providers";
import type { Totals } from "@blockyard/core/resources";
import { formatBytes } from "@blockyard/hosts/ssh";
import type {
  Counts,
  ExecutorReport,
  GroupReport,
  JoinReport,
  PlanReport,
  RequestReport,
  RerunReport,
} from "../run-file/plan-report.js";
import type { UploadReport } from "../run-file/plan-uploads.js";
import { type Field, section } from "./section.js";

const REQUESTS_SHOWN = 5;
/** Of each cause. */
const REASONS_SHOWN = 5;

export function renderPlan(file: string, report: PlanReport): string {
  const { serial, parallel } = report.totals;
  const totals: Field[] = [
    ["One at a time", describeTotals(serial)],
    ["All at once", describeTotals(parallel)],
  ];
  return [
    section(`${file}: ${describeStandings(report)}`, [["Note", report.notices.join("\n")]]),
    ...Object.entries(report.groups).map(([name, group]) => renderGroup(name, group)),
    ...(report.toRun > 0 ? [section(`Totals for the ${plural(report.toRun, "task")} to run`, totals)] : []),
    ...report.uploads.map(renderUpload),
    ...Object.entries(report.executors).map(([name, executor]) => renderExecutor(name, executor)),
  ].join("\n");
}

function describeStandings(counts: Counts): string {
  const standings = (["done", "new", "changed", "failed"] as const).filter((standing) => counts[standing] > 0);
  const parts = standings.map((standing) => `${formatCount(counts[standing])} ${standing}`).join(", ");
  return `${plural(counts.tasks, "task")}${counts.placeholders > 0 ? " or more" : ""}${parts && ` (${parts})`}, ${formatCount(counts.toRun)} to run`;
}

function describeTotals({ cores, memoryMb, gpus, walltimeMs }: Totals): string {
  const amounts = [plural(cores, "core"), memoryMb > 0 && formatMemory(memoryMb), gpus > 0 && plural(gpus, "GPU")];
  return `${amounts.filter(Boolean).join(", ")}${walltimeMs ? ` for up to ${formatDuration(walltimeMs)}` : ""}`;
}

function renderGroup(name: string, group: GroupReport): string {
  const { parameters, needs, requests, example } = group;
  const shown = requests.toSorted((one, other) => other.tasks - one.tasks).slice(0, REQUESTS_SHOWN);
  const lines = shown.map(
    (request) =>
      describeRequestReport(request, requests.length > 1) + describeSharing(request) + describeCheckpoint(request),
  );
  if (requests.length > shown.length) lines.push(`and ${plural(requests.length - shown.length, "other request")}`);
  const { key, run, call, init, wrapper, env = {}, cwd, stdout, stderr } = example ?? {};
  const variables = Object.entries(env).map(([variable, value]) => `${variable}=${shorten(showValue(value))}`);
  const outsideKey = Object.entries(example?.parameters ?? {})
    .map(([parameter, value]) => `${parameter}=${showValue(value)}`)
    .filter((pair) => !key?.includes(pair));
  return section(`Task ${name}: ${describeStandings(group)}`, [
    ["Runs again", describeReruns(group.reruns)],
    ["Parameters", parameters.join(", ")],
    ["Waits for", needs.map(describeJoin).join("\n")],
    ["Then matches", group.matchedLater],
    ["Request", lines.join("\n")],
    ["Example", [key, ...outsideKey.map((pair) => shorten(pair))].join(" ").trim()],
    ["  init", init],
    ["  set", example?.shellOptions],
    ["  wrapper", wrapper && shellJoin(wrapper)],
    ["  run", typeof run === "object" ? shellJoin(run) : run],
    ["  call", call],
    ["  env", variables.join(" ")],
    ["  cwd", cwd],
    ["  stdout", stdout],
    ["  stderr", stderr],
  ]);
}

function describeReruns(reruns: readonly RerunReport[]): string {
  const describe = ({ keys, message }: RerunReport): string =>
    `${keys[0]}${keys.length > 1 ? ` and ${formatCount(keys.length - 1)} more` : ""}: ${message}`;
  return [...new Set(reruns.map(({ cause }) => cause))]
    .flatMap((cause) => {
      const alike = reruns.filter((rerun) => rerun.cause === cause);
      const others = alike.slice(REASONS_SHOWN).reduce((sum, { keys }) => sum + keys.length, 0);
      const rest = others > 0 ? [`and ${formatCount(others)} more like these, which --json lists`] : [];
      return [...alike.slice(0, REASONS_SHOWN).map(describe), ...rest];
    })
    .join("\n");
}

function describeJoin({ task, on, fewest, most }: JoinReport): string {
  if (on.length === 0) return `${most > 1 ? "all " : ""}${plural(most, "task")} of ${task}`;
  const range = fewest === most ? "" : `${formatCount(fewest)} to `;
  return `${range}${plural(most, "task")} of ${task} with the same ${on.join(", ")}`;
}

function describeRequestReport(report: RequestReport, counted: boolean): string {
  const { tasks, request, walltimeMs, executor, perNode, perBlock, limitedBy } = report;
  const asks = `${counted ? `${plural(tasks, "task")}: ` : ""}${request}${walltimeMs ? `, ${formatDuration(walltimeMs)}` : ""}`;
  if (executor === undefined) return `${asks}, which no executor can run`;
  if (perNode === null || perBlock === null) return `${asks}, on ${executor}`;
  const unit = /^\d+ process/.test(request) ? ` process${perNode === 1 ? "" : "es"}` : "";
  const limit = limitedBy.length > 0 ? `, limited by ${limitedBy.join(" and ")}` : "";
  const inBlock = perBlock === perNode && !unit ? "" : `; ${plural(perBlock, "task")} per block`;
  return `${asks}, on ${executor}: ${formatCount(perNode)}${unit} per node${limit}${inBlock}`;
}

function describeSharing({ overflowsTo, uses, mostAtOnce = 0 }: RequestReport): string {
  const amounts = uses?.map(({ name, amount, limit }) => `${formatCount(amount)} of ${formatCount(limit)} ${name}`);
  return [
    overflowsTo ? `\n  overflows to ${overflowsTo.join(", then ")}` : "",
    amounts ? `\n  uses ${amounts.join(" and ")}, so at most ${formatCount(mostAtOnce)} at once` : "",
  ].join("");
}

function describeCheckpoint({ checkpoint }: RequestReport): string {
  if (!checkpoint) return "";
  const { signal, beforeMs, maxRestarts } = checkpoint;
  const warning = `warned${signal === "none" ? "" : ` with SIG${signal}`}${beforeMs ? ` ${formatDuration(beforeMs)}` : ""}`;
  return `\n  ${warning} before its block ends, and carries on up to ${plural(maxRestarts, "time")}`;
}

function renderUpload({ host, files, bytes, unchanged, largest, checked, problems }: UploadReport): string {
  return section(
    `Upload to ${host}: ${plural(files, "file")} (${formatBytes(bytes)}), ${formatCount(unchanged)} unchanged`,
    [
      ["Largest", largest.map(({ path, bytes }) => `${showValue(path)} (${formatBytes(bytes)})`).join("\n")],
      ["Problem", problems.join("\n")],
      ["Note", checked ? "" : "This goes by what was last sent there. --check looks."],
    ],
  );
}

function renderExecutor(name: string, executor: ExecutorReport): string {
  const { type, host, worker, workersPerNode, limitedBy, arithmetic, nodesPerBlock, walltimeMs, exclusive } = executor;
  const { blocks, wantedBlocks, cappedBy, notices, script, check } = executor;
  const workers =
    workersPerNode === null
      ? "The size of a node is unknown, so the first block will be measured. Hints or --check would tell"
      : `${plural(workersPerNode, "worker")} per node, limited by ${limitedBy.join(" and ")}\n${arithmetic}`;
  const noun = exclusive ? "whole node" : "node";
  const each = describeSizes({ nodes: nodesPerBlock, minNodes: executor.minNodesPerBlock }, noun);
  const sized = executor.sizes?.length ? listSizes(executor.sizes, noun) : `${plural(blocks, "block")} of ${each}`;
  const asked = `${sized}${walltimeMs ? ` for up to ${formatDuration(walltimeMs)}` : ""}`;
  const held = wantedBlocks > blocks ? `The work would fill ${plural(wantedBlocks, "block")}, but ` : "For now: ";
  return section(`Executor ${name} (${type}, on ${host})`, [
    ["Worker", worker],
    ["Fit", workers],
    ["Blocks", `${asked}${cappedBy ? `\n${held}${describeCap(cappedBy)}` : ""}`],
    ["Note", notices.join("\n")],
    ["Script", script],
    [check?.ok ? "Check" : "Check FAILED", check?.message],
  ]);
}
