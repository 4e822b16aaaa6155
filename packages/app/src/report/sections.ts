import { formatCount, formatDuration, plural } from "@blockyard/core";
import { HOUR_MS } from "@blockyard/core/engine";
import { shortJobId } from "../view/progress.js";
import { localTime, oneLine, printable, roughly } from "../view/text.js";
import { heldCoreMs, type Report, type ReportBlock } from "./gather.js";
import { type Content, html, type Markup } from "./markup.js";

const MAX_ROWS = 500;

type Column<Row> = readonly [heading: string, cell: (row: Row) => Content, style?: "number" | "words"];

function percent(share: number | undefined): string {
  return share === undefined || !Number.isFinite(share) ? "–" : `${Math.round(100 * Math.min(1, share))}%`;
}

/** A long table keeps its start and its end, and says so. */
function tableSection<Row>(title: string, rows: readonly Row[], columns: readonly Column<Row>[]): Content {
  if (rows.length === 0) return undefined;
  const half = MAX_ROWS / 2;
  const shown = rows.length > MAX_ROWS ? [...rows.slice(0, half), ...rows.slice(-half)] : rows;
  const line = (row: Row): Markup =>
    html`<tr>${columns.map(([, cell, style]) => html`<td class="${style}">${cell(row)}</td>`)}</tr>\n`;
  return html`<section><h2>${title}</h2>
${shown !== rows && html`<p class="note">The first and last ${half} of ${formatCount(rows.length)}.</p>`}
<div class="rows"><table><thead><tr>${columns.map(([heading, , style]) => html`<th class="${style}">${heading}</th>`)}</tr></thead>
<tbody>${shown.map(line)}</tbody></table></div></section>`;
}

export function figures({ snapshot, tasks, activeMs, blocks, nodeHours, utilisation }: Report): Markup {
  const total = (state: "succeeded" | "failed" | "skipped"): number =>
    tasks.reduce((sum, some) => sum + some[state], 0);
  const { waiting = 0, running = 0, cancelled = 0 } = snapshot?.tasks ?? {};
  const unfinished = waiting + running + cancelled;
  const shown = [
    ["Succeeded", formatCount(total("succeeded"))],
    ["Failed", formatCount(total("failed"))],
    ...(total("skipped") > 0 ? [["Skipped", formatCount(total("skipped"))]] : []),
    ...(unfinished > 0 ? [["Unfinished", formatCount(unfinished)]] : []),
    ["Time", formatDuration(activeMs)],
    ["Blocks", formatCount(blocks.length)],
    ["Node-hours", roughly(nodeHours)],
    ["Cores in use", percent(utilisation)],
  ];
  return html`<dl class="figures">${shown.map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>`;
}

export function chartSection({ timelines }: Report): Markup {
  const ended = timelines.map(({ succeeded, failed }) => (succeeded.at(-1) ?? 0) + (failed.at(-1) ?? 0));
  const busiest = ended.lastIndexOf(Math.max(...ended));
  const options = timelines.map(
    ({ seconds }, at) =>
      html`<option value="${at}" ${at === busiest && "selected"}>from ${localTime(1000 * (seconds[0] ?? 0))}: ${plural(ended[at] ?? 0, "task")}</option>`,
  );
  const charts = Object.entries({ tasks: "Tasks ended", cores: "Cores", blocks: "Blocks", hours: "Node-hours" });
  return html`<section><label ${timelines.length < 2 && "hidden"}>The run was paused at times. Show <select id="period">${options}</select></label>
<div class="charts">${charts.map(([id, title]) => html`<div id="chart-${id}"><h3>${title}</h3></div>`)}</div>
<p class="note">Drag to zoom, and double-click to go back. A task counts once it has ended, by its last attempt.</p></section>`;
}

export function taskSection({ tasks }: Report): Content {
  const quantile = (ms: readonly number[], share: number): string =>
    ms.length === 0 ? "–" : formatDuration(ms[Math.ceil(share * ms.length) - 1] as number);
  return tableSection("Tasks", tasks, [
    ["Name", ({ name }) => oneLine(name), "words"],
    ["Succeeded", ({ succeeded }) => formatCount(succeeded), "number"],
    ["Failed", ({ failed }) => formatCount(failed), "number"],
    ["Skipped", ({ skipped }) => formatCount(skipped), "number"],
    ["Median", ({ ms }) => quantile(ms, 0.5), "number"],
    ["95% within", ({ ms }) => quantile(ms, 0.95), "number"],
    ["Longest", ({ ms }) => quantile(ms, 1), "number"],
    ["Core-hours", ({ coreMs }) => roughly(coreMs / HOUR_MS), "number"],
  ]);
}

export function failureSection({ failures }: Report): Content {
  const groups = failures.map(
    ({ kind, count: tasks, name, key, node, message, tail }) => html`<div class="failure">
<h3>${formatCount(tasks)} ${kind ? `of ${oneLine(name)}` : "of other kinds"}</h3>
<p class="note">${tasks > 1 && "Such as "}${oneLine(key, 500)}${node && ` on ${node}`}</p>
<pre>${printable(message)}</pre>${tail && html`<pre class="tail">${printable(tail)}</pre>`}</div>`,
  );
  return groups.length > 0 && html`<section><h2>Failures</h2>${groups}</section>`;
}

export function blockSection({ blocks, timelines }: Report): Content {
  const span = ({ submittedAtMs, endedAtMs, startedAtMs = endedAtMs }: ReportBlock): Markup => {
    const { seconds = [] } = timelines.findLast(({ seconds }) => 1000 * (seconds[0] ?? 0) <= submittedAtMs + 1) ?? {};
    const [fromMs, toMs] = [1000 * (seconds[0] ?? 0), 1000 * (seconds.at(-1) ?? 1)];
    const share = (ms: number): string => `${((100 * ms) / (toMs - fromMs)).toFixed(2)}%`;
    const bar = (style: string, beginMs: number, endMs: number): Markup =>
      html`<i class="${style}" style="left:${share(beginMs - fromMs)};width:${share(endMs - beginMs)}"></i>`;
    return html`<div class="span">${bar("queued", submittedAtMs, startedAtMs)}${bar("running", startedAtMs, endedAtMs)}</div>`;
  };
  return tableSection("Blocks", blocks, [
    ["Block", ({ id }) => id],
    ["Job", ({ jobId }) => jobId && shortJobId(jobId)],
    ["Queued, then running", span],
    [
      "Waited",
      ({ submittedAtMs, startedAtMs, endedAtMs }) => formatDuration((startedAtMs ?? endedAtMs) - submittedAtMs),
      "number",
    ],
    ["Ran", ({ startedAtMs, endedAtMs }) => (startedAtMs ? formatDuration(endedAtMs - startedAtMs) : "–"), "number"],
    ["Tasks", ({ tasks }) => formatCount(tasks), "number"],
    ["In use", (block) => percent(block.busyCoreMs / heldCoreMs(block)), "number"],
    ["Nodes", ({ hosts }) => oneLine(hosts.join(", "), 60) || "–", "words"],
    ["End", ({ end, state, reason }) => oneLine(`${end ?? state}${reason ? `: ${reason}` : ""}`), "words"],
  ]);
}

export function decisionSection({ decisions }: Report): Content {
  return tableSection("Scaling decisions", decisions, [
    ["Time", ({ at }) => localTime(at)],
    ["Executor", ({ executor }) => executor],
    ["Action", ({ action }) => action],
    ["Why", ({ message }) => oneLine(message, 500), "words"],
  ]);
}
