/// <reference path="./text-files.d.ts" />
import { createHash } from "node:crypto";
import { gzipSync } from "node:zlib";
import { formatCount, plural } from "@blockyard/core";
import plotStyle from "uplot/dist/uPlot.min.css" with { type: "text" };
import script from "./browser/main.ts?browser";
import type { ChartData } from "./common/chart-data.js";
import { TASK_STATES } from "./common/find-tasks.js";
import { type Content, html, Markup } from "./common/markup.js";
import { taskTable } from "./common/task-table.js";
import pageStyle from "./page.css" with { type: "text" };
import type { Report, SavedTasks } from "./reporter.js";
import {
  blockSection,
  chartSection,
  decisionSection,
  failureSection,
  figures,
  header,
  nodeSection,
  section,
  slowestSection,
  stageSection,
  usageSection,
} from "./sections.js";

/** For what comes and goes. Without it, a live page would move what follows, which would lose its focus and scroll. */
function place(content: Content): Markup {
  return html`<div>${content}</div>`;
}

function leftOut({ rows, total, failed, failedKept, outputsKept }: SavedTasks): Content {
  const failures =
    failedKept < failed ? `${formatCount(failedKept)} of the ${formatCount(failed)} failed` : "every failed one";
  const parts = [
    rows.length < total &&
      `This page holds ${formatCount(rows.length)} of ${plural(total, "task")}: ${failures}, the slowest, the largest and the latest.`,
    outputsKept < failedKept && `It has the output of only ${plural(outputsKept, "failure")}.`,
  ].filter(Boolean);
  return (
    parts.length > 0 &&
    html`<p class="advice" id="left-out">${parts.join(" ")} <code>blockyard dashboard</code> searches them all.</p>`
  );
}

function taskSection({ found, snapshot, starts, unreachable }: Report, saved?: SavedTasks): Markup {
  const { search, state } = found.query;
  const options = TASK_STATES.map((one) => html`<option ${one === state && "selected"}>${one}</option>`);
  const controls = html`<div class="controls" id="controls" role="search" data-keep>
<input id="search" type="search" value="${search}" placeholder="Search keys, parameters and nodes" aria-label="Search tasks" autocomplete="off">
<select id="state" aria-label="State" autocomplete="off"><option value="">any state</option>${options}</select></div>`;
  const problem = unreachable && html`<p class="alert">Running tasks are not listed. ${unreachable}</p>`;
  const notes = [
    (snapshot?.tasks.waiting || snapshot?.tasks.cancelled) && "A task is listed once it has started.",
    starts > 1 && "“Earlier” marks an outcome from before the latest start, which that start may be doing again.",
  ].filter(Boolean);
  return section(
    "tasks",
    "Tasks",
    [controls, place(problem), saved && leftOut(saved), taskTable(found)],
    notes.join(" "),
  );
}

/**
 * One file that needs no network. With `saved` it searches those tasks, and without it asks its server, and keeps up to
 * date. Its policy lets only our own script run, should any text ever escape.
 */
export function renderPage(report: Report, title: string, saved?: SavedTasks): string {
  const hash = createHash("sha256").update(script).digest("base64");
  const reach = saved ? "" : "; connect-src 'self'";
  const policy = `default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-${hash}'${reach}`;
  const charts: ChartData = { zone: Intl.DateTimeFormat().resolvedOptions().timeZone, timelines: report.timelines };
  const above = [figures, stageSection, chartSection, nodeSection, failureSection, usageSection];
  const below = [slowestSection, blockSection, decisionSection];
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<link rel="icon" href="data:,">
<title>${title} · Blockyard</title>
<style>${new Markup(plotStyle + pageStyle)}</style>
</head>
<body>
<p id="trouble" class="alert" role="status" hidden></p>
<main id="page">
${header(report, title, charts.zone)}${above.map((part) => place(part(report)))}${taskSection(report, saved)}${below.map((part) => place(part(report)))}
<div id="chart-data" hidden>${JSON.stringify(charts)}</div>
</main>
${saved && html`<div id="saved-tasks" hidden>${gzipSync(JSON.stringify(saved.rows)).toString("base64")}</div>`}
<script>${new Markup(script)}</script>
</body>
</html>
`.text;
}
