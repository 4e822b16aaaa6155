import { formatCount, formatDuration, plural, shortJobId } from "@blockyard/core";
import { HOUR_MS } from "@blockyard/core/engine";
import { adviseOn, type NameUsage, type RunCounts } from "@blockyard/journal";
import { describeProgress, wholeSeconds } from "../view/progress.js";
import { describeWaits } from "../view/status.js";
import { describeEnd, formatHours } from "../view/summary.js";
import { localTime, oneLine, printable, roughly } from "../view/text.js";
import { badge, type Column, coreCount, duration, memory, NONE, percent, tableOf } from "./common/format.js";
import { type Content, html, type Markup } from "./common/markup.js";
import { taskKey } from "./common/task-table.js";
import type { BlockView, FailureView, Overview, Some, StageView } from "./gather.js";
import type { NodeView, SlotView } from "./nodes.js";

const STAGE_COLOURS = 6;
const STATES = ["succeeded", "failed", "skipped", "cancelled", "running", "waiting"] as const;

export function section(id: string, title: string, body: Content, note?: Content): Markup {
  return html`<section id="${id}"><h2>${title}</h2>${body}${note && html`<p class="note">${note}</p>`}</section>\n`;
}

function cutNote({ rows, total }: Some<unknown>): Content {
  return rows.length < total && `The first and last ${rows.length / 2} of ${formatCount(total)}. `;
}

function share(part: number, whole: number): string {
  return `${Math.max(0, Math.min(100, whole > 0 ? (100 * part) / whole : 0)).toFixed(2)}%`;
}

function progressBar(counts: RunCounts): Markup {
  const present = STATES.filter((state) => counts[state] > 0);
  const label = present.map((state) => `${formatCount(counts[state])} ${state}`).join(", ");
  const parts = present.map(
    (state) => html`<i data-state="${state}" style="width:${share(counts[state], counts.total)}"></i>`,
  );
  return html`<div class="bar" role="img" aria-label="${label}" title="${label}">${parts}</div>`;
}

function standing({ state, snapshot }: Overview, zone: string): string {
  if (!snapshot) return "Nothing has run yet.";
  const { end, atMs } = snapshot;
  const when = `${localTime(atMs)} ${zone}`;
  if (state === "running") return `${describeProgress(snapshot)}. As of ${when}.`;
  if (state === "finished") return `${describeEnd(snapshot)}, at ${when}. ${printable(end?.message ?? "")}`;
  const what = {
    starting: "A new coordinator is starting",
    suspended: "The coordinator is suspended",
    crashed: "The coordinator is gone, without ending the run",
  };
  return `${what[state]}. This is how things stood at ${when}.`;
}

export function header(overview: Overview, title: string, zone: string): Markup {
  const { state, snapshot } = overview;
  const live = state === "running" ? snapshot : undefined;
  const problems = Object.entries(live?.executors ?? {}).flatMap(([name, { problem }]) =>
    problem ? `${name}: ${problem}` : [],
  );
  const waits = describeWaits(live?.waits ?? []).map((wait) => `Waiting: ${wait}`);
  return html`<header><h1>${title} <span id="run-state">${badge(state === "finished" ? (snapshot?.end?.outcome ?? state) : state)}</span></h1>
<p class="note" id="standing">${standing(overview, zone)}</p>${snapshot && progressBar(snapshot.tasks)}
${problems.map((problem) => html`<p class="alert">${oneLine(problem, 500)}</p>`)}
${waits.length > 0 && html`<p class="note">${oneLine(waits.slice(0, 3).join(". "), 600)}</p>`}</header>\n`;
}

export function figures({ state, snapshot, starts, activeMs, grantedShare, busyShare }: Overview): Content {
  if (!snapshot) return undefined;
  const { tasks, blocksSubmitted, nodeHours, end, atMs, coordinator } = snapshot;
  const tile = (id: string, label: string, value: string, more?: Content): Markup =>
    html`<div id="figure-${id}"><dt>${label}</dt><dd>${value}</dd>${more && html`<dd class="note">${more}</dd>`}</div>`;
  const isOver = state === "finished";
  const counts = STATES.filter((name, at) => at < 2 || tasks[name] > 0 || (!isOver && at > 3)).map((name) => {
    const label = name === "waiting" && isOver ? "not run" : name;
    const reused = tasks.reused > 0 ? `, ${formatCount(tasks.reused)} reused` : "";
    const more = name === "succeeded" && `of ${formatCount(tasks.total)}${reused}`;
    return tile(name, label, formatCount(tasks[name]), more);
  });
  const time = isOver ? formatDuration : wholeSeconds;
  const allStarts = starts > 1 && `${time(activeMs)} over ${starts} starts`;
  return html`<dl class="figures" id="figures">${counts}
${tile("time", starts > 1 ? "this start" : "time", time((end?.atMs ?? atMs) - coordinator.startedAtMs), allStarts)}
${tile("node-hours", "node-hours", formatHours(nodeHours), `in ${plural(blocksSubmitted, "block")}`)}
${tile("granted", "cores granted", percent(grantedShare), "of those held")}
${busyShare !== undefined && tile("busy", "cores busy", percent(busyShare), "of those held")}</dl>\n`;
}

function stageColour({ stages }: Overview, name: string): string {
  return `stage-${
    Math.max(
      0,
      stages.rows.findIndex((stage) => stage.name === name),
    ) % STAGE_COLOURS
  }`;
}

function stageName(overview: Overview, name: string): Markup {
  return html`<span class="swatch ${stageColour(overview, name)}"></span>${oneLine(name)}`;
}

export function stageSection(overview: Overview): Content {
  const { stages, snapshot } = overview;
  if (stages.total === 0) return undefined;
  const counts = STATES.filter((state, at) => at === 0 || stages.rows.some((stage) => stage[state] > 0)).map(
    (state): Column<StageView> => ({ heading: state, cell: (stage) => formatCount(stage[state]), style: "number" }),
  );
  const table = tableOf("Stages", stages.rows, [
    { heading: "Stage", cell: ({ name }) => stageName(overview, name), style: "words" },
    { heading: "Progress", cell: progressBar, style: "wide" },
    ...counts,
    { heading: "Median", cell: ({ medianMs }) => duration(medianMs), style: "number" },
    { heading: "95% within", cell: ({ percentile95Ms }) => duration(percentile95Ms), style: "number" },
    { heading: "Longest", cell: ({ longestMs }) => duration(longestMs), style: "number" },
    { heading: "Core-hours", cell: ({ coreMs }) => formatHours(coreMs / HOUR_MS), style: "number" },
  ]);
  const onRecord =
    !snapshot?.stages && "This start did not count its stages, so these are the latest outcomes of any start.";
  return section("stages", "Stages", table, cutNote(stages) || onRecord);
}

export function chartSection({ timelines }: Overview): Markup {
  const options = timelines.map(({ seconds }, at) => {
    const [from, to] = [seconds[0] ?? 0, seconds.at(-1) ?? 0];
    const isShown = at === timelines.findLastIndex(({ heldCores }, at) => at === 0 || heldCores.some(Boolean));
    return html`<option value="${at}" ${isShown && "selected"}>${wholeSeconds(1000 * (to - from))} from ${localTime(1000 * from)}</option>`;
  });
  const chart = (id: string, title: string, height: number): Markup =>
    html`<div id="chart-${id}" data-height="${height}" data-keep><h3>${title}</h3></div>`;
  return html`<section id="charts" ${timelines.length === 0 && "hidden"}><h2>Over time</h2>
<label class="note" ${timelines.length < 2 && "hidden"}>The run was paused at times. Show <select id="period">${options}</select></label>
<div class="charts">${chart("cores", "Cores", 210)}${chart("tasks", "Tasks", 140)}${chart("blocks", "Blocks", 140)}${chart("hours", "Node-hours", 140)}</div>
<p class="note">Cores are held by blocks, granted to running tasks, and busy as measured. Drag to zoom, and double-click to go back.</p></section>\n`;
}

function nodeCard(overview: Overview, { name, held, attempts, failed }: NodeView): Markup {
  const record = html`<p class="note">${plural(attempts, "attempt")} ended${failed > 0 && html`, <b class="bad">${formatCount(failed)} failed</b>`}</p>`;
  if (!held) return html`<li id="node-${name}"><h3>${name}</h3>${record}</li>`;
  const { slots, blocks, busyCores } = held;
  const strip = (kind: "cores" | "gpus", noun: string): Content => {
    const used = slots.reduce((sum, slot) => sum + slot[kind], 0);
    const whole = Math.max(used, held[kind]);
    const part = (slot: SlotView): Content =>
      slot[kind] > 0 &&
      html`<i class="${stageColour(overview, slot.stage)}" style="width:${share(slot[kind], whole)}" title="${oneLine(slot.label)}${slot.tasks > 1 && ` × ${slot.tasks}`}"></i>`;
    const text = `${coreCount(used)} of ${coreCount(whole)} ${noun}${whole === 1 ? "" : "s"}`;
    const busy = kind === "cores" && busyCores !== undefined && `, ${coreCount(busyCores)} busy`;
    return (
      whole > 0 &&
      html`<div class="slots" role="img" aria-label="${text}">${slots.map(part)}</div><p>${text}${busy}</p>`
    );
  };
  const where = blocks.length > 0 ? oneLine(`block ${blocks.join(", ")}`, 40) : "takes no more";
  return html`<li id="node-${name}"><h3>${name} <span class="note">${where}</span></h3>${strip("cores", "core")}${strip("gpus", "GPU")}${record}</li>`;
}

export function nodeSection(overview: Overview): Content {
  const { rows, total } = overview.nodes;
  if (total === 0) return undefined;
  const stages = new Set(rows.flatMap(({ held }) => held?.slots.map(({ stage }) => stage) ?? []));
  const key = [...stages].slice(0, 20).map((name) => html`<span class="key">${stageName(overview, name)}</span> `);
  const cut = rows.length < total && `${rows.length} of ${formatCount(total)} nodes. `;
  const cards = html`<ul class="nodes" tabindex="0" aria-label="Nodes">${rows.map((node) => nodeCard(overview, node))}</ul>`;
  return section("nodes", "Nodes", cards, (cut || key.length > 0) && [cut, key]);
}

export function usageSection(overview: Overview): Content {
  const { usage } = overview;
  if (usage.length === 0) return undefined;
  const gauge = (used: number | undefined, asked: number, format: (amount: number | undefined) => string): Markup => {
    const isOver = asked > 0 && (used ?? 0) > 1.25 * asked;
    const bar =
      asked > 0 && html`<i data-state="${isOver ? "failed" : "busy"}" style="width:${share(used ?? 0, asked)}"></i>`;
    return html`<div class="gauge"><span>${format(used)}${asked > 0 ? ` of ${format(asked)}` : html` <span class="note">none asked</span>`}</span>${bar && html`<div class="bar">${bar}</div>`}</div>`;
  };
  const table = tableOf<NameUsage>("Request against use", usage, [
    {
      heading: "Stage",
      cell: ({ name, isMpi }) => [stageName(overview, name), isMpi && html` <span class="note">per process</span>`],
      style: "words",
    },
    { heading: "Measured", cell: ({ tasks }) => formatCount(tasks), style: "number" },
    {
      heading: "Cores, on average",
      cell: (one) => gauge(one.tasks > 0 ? one.busyCores : undefined, one.askedCores, coreCount),
    },
    { heading: "Cores, busiest task", cell: (one) => gauge(one.mostCores, one.askedCores, coreCount) },
    { heading: "Memory, highest peak", cell: (one) => gauge(one.peakMemoryMb, one.askedMemoryMb, memory) },
  ]);
  const hints = adviseOn(usage).map(({ message }) => html`<p class="advice">${oneLine(message, 600)}</p>`);
  return section("usage", "Request against use", [hints, table], "Memory is sampled, so a brief peak can be missed.");
}

export function failureSection({ failures }: Overview): Content {
  const group = ({ kind, count, name, key, keys, node, message, tail }: FailureView): Markup => {
    const rest = count - keys.length;
    return html`<div class="failure"><h3>${plural(count, "task")} ${kind ? `of ${oneLine(name)}` : "of other kinds"}</h3>
<p class="keys">${keys.map((one) => html`${taskKey(one)} `)}${rest > 0 && html`<a href="#tasks" data-only="failed">and ${formatCount(rest)} more</a>`}</p>
<pre>${count > 1 && html`<span class="note">Such as ${oneLine(key, 300)}${node && !message.includes(node) && ` on ${node}`}:</span> `}${printable(message)}</pre>${tail && html`<pre class="tail">${printable(tail)}</pre>`}</div>`;
  };
  return failures.length > 0 && section("failures", "Failures", failures.map(group));
}

export function slowestSection({ slowest, stages }: Overview): Content {
  if (slowest.length < 2) return undefined;
  const longestMs = slowest[0]?.ms ?? 0;
  const times = (stage: string, ms = 0): string => {
    const medianMs = stages.rows.find(({ name }) => name === stage)?.medianMs;
    return medianMs ? `${roughly(ms / medianMs)}×` : NONE;
  };
  const table = tableOf("The slowest tasks", slowest, [
    { heading: "Task", cell: ({ key }) => taskKey(key), style: "wide" },
    {
      heading: "Time",
      cell: ({ ms = 0, state }) =>
        html`<div class="gauge"><span>${duration(ms)}</span><div class="bar"><i data-state="${state}" style="width:${share(ms, longestMs)}"></i></div></div>`,
    },
    { heading: "Node", cell: ({ node }) => node ?? NONE },
    { heading: "State", cell: ({ state }) => badge(state) },
    { heading: "Against its stage's median", cell: ({ stage, ms }) => times(stage, ms), style: "number" },
  ]);
  return section("slowest", "The slowest tasks", table);
}

export function blockSection({ blocks, timelines }: Overview): Content {
  if (blocks.total === 0) return undefined;
  const span = ({ submittedAtMs, endedAtMs, startedAtMs = endedAtMs }: BlockView): Markup => {
    const { seconds = [] } = timelines.findLast(({ seconds }) => 1000 * (seconds[0] ?? 0) <= submittedAtMs + 1) ?? {};
    const [fromMs, toMs] = [1000 * (seconds[0] ?? 0), 1000 * (seconds.at(-1) ?? 1)];
    const part = (state: string, ms: number): Markup =>
      html`<i data-state="${state}" style="width:${share(ms, toMs - fromMs)}"></i>`;
    return html`<div class="bar">${part("waiting", submittedAtMs - fromMs)}${part("queued", startedAtMs - submittedAtMs)}${part("running", endedAtMs - startedAtMs)}</div>`;
  };
  const table = tableOf<BlockView>("Blocks", blocks.rows, [
    { heading: "Block", cell: ({ id }) => id },
    { heading: "Executor", cell: ({ executor }) => executor },
    { heading: "Job", cell: ({ jobId }) => (jobId ? shortJobId(jobId) : NONE) },
    { heading: "Size", cell: ({ nodes }) => plural(nodes, "node"), style: "number" },
    { heading: "Queued, then running", cell: span },
    {
      heading: "Waited",
      cell: (block) => duration((block.startedAtMs ?? block.endedAtMs) - block.submittedAtMs),
      style: "number",
    },
    {
      heading: "Ran",
      cell: ({ startedAtMs, endedAtMs }) => duration(startedAtMs && endedAtMs - startedAtMs),
      style: "number",
    },
    { heading: "Tasks", cell: ({ tasks }) => formatCount(tasks), style: "number" },
    { heading: "In tasks", cell: ({ grantedShare }) => percent(grantedShare), style: "number" },
    { heading: "Nodes", cell: ({ hosts }) => oneLine(hosts.join(", "), 60) || NONE, style: "words" },
    {
      heading: "State",
      cell: ({ end, state, reason }) => [
        badge(end ?? state),
        reason && html` <span class="note">${oneLine(reason)}</span>`,
      ],
      style: "words",
    },
  ]);
  const note =
    "“In tasks” is the share of its cores’ time that attempts on record took, without the time to start them.";
  return section("blocks", "Blocks", table, [cutNote(blocks), note]);
}

export function decisionSection({ decisions }: Overview): Content {
  if (decisions.total === 0) return undefined;
  const table = tableOf("Scaling decisions", decisions.rows, [
    { heading: "Time", cell: ({ at }) => localTime(at) },
    { heading: "Executor", cell: ({ executor }) => executor },
    { heading: "Action", cell: ({ action }) => action },
    { heading: "Why", cell: ({ message }) => oneLine(message, 500), style: "wide" },
  ]);
  return section("decisions", "Scaling decisions", table, cutNote(decisions));
}
