/// <reference path="./text-files.d.ts" />
import { createHash } from "node:crypto";
import plotScript from "uplot/dist/uPlot.iife.min.js" with { type: "text" };
import plotStyle from "uplot/dist/uPlot.min.css" with { type: "text" };
import { describeEnd } from "../view/summary.js";
import { localTime } from "../view/text.js";
import { drawCharts } from "./charts.js";
import type { Report } from "./gather.js";
import { html, Markup } from "./markup.js";
import pageStyle from "./page.css" with { type: "text" };
import { blockSection, chartSection, decisionSection, failureSection, figures, taskSection } from "./sections.js";

function subtitle({ state, snapshot, coordinators }: Report): string {
  if (!snapshot) return "Nothing has run yet.";
  const { end, atMs } = snapshot;
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const how = state === "finished" && end ? `${describeEnd(snapshot)}, at` : `The run is ${state}. As of`;
  const starts = coordinators > 1 ? ` It was started ${coordinators} times, and all are counted.` : "";
  return `${how} ${localTime(atMs)} ${zone}.${starts} ${end?.message ?? ""}`;
}

/** One file that needs no network. Its policy lets only our own script run, should any text ever escape. */
export function renderPage(report: Report): string {
  const script = `${plotScript}\n(${drawCharts})();`;
  const hash = createHash("sha256").update(script).digest("base64");
  const policy = `default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-${hash}'`;
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<link rel="icon" href="data:,">
<title>${report.title} · Blockyard</title>
<style>${new Markup(plotStyle + pageStyle)}</style>
</head>
<body>
<h1>${report.title}</h1>
<p class="note">${subtitle(report)}</p>
${[figures, chartSection, taskSection, failureSection, blockSection, decisionSection].map((section) => section(report))}
<div id="timelines" hidden>${JSON.stringify({ zone, timelines: report.timelines })}</div>
<script>${new Markup(script)}</script>
</body>
</html>
`.text;
}
