import uPlot from "uplot";
import type { ChartData, Timeline } from "../common/chart-data.js";
import { byId } from "./dom.js";

/** `colour` names a variable of the style sheet. */
type Line = readonly [series: keyof Timeline, label: string, colour: string];

const CHARTS: Record<string, readonly Line[]> = {
  "chart-cores": [
    ["heldCores", "held", "--held"],
    ["grantedCores", "granted", "--running"],
    ["busyCores", "busy", "--busy"],
  ],
  "chart-tasks": [
    ["succeeded", "succeeded", "--succeeded"],
    ["failed", "failed", "--failed"],
  ],
  "chart-blocks": [
    ["queuedBlocks", "queued", "--queued"],
    ["runningBlocks", "running", "--running"],
  ],
  "chart-hours": [["nodeHours", "node-hours", "--running"]],
};

function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

function short(value: number): string {
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
}

/** As much of the date and time as ticks `step` seconds apart need. */
function clock(seconds: number, step: number, timeZone: string): string {
  const text = new Date(seconds * 1000).toLocaleString("sv-SE", { timeZone });
  if (step < 1) return `${text.slice(14)}.${String(Math.round(seconds * 1000) % 1000).padStart(3, "0")}`;
  return step < 60 ? text.slice(11) : step < 6 * 3600 ? text.slice(11, 16) : text.slice(5, step < 86_400 ? 16 : 10);
}

function plotIn(target: HTMLElement, lines: readonly Line[], zone: string): uPlot {
  const axis = {
    stroke: () => colour("--muted"),
    grid: { stroke: () => colour("--line"), width: 1 },
    ticks: { show: false },
    font: "11px system-ui, sans-serif",
  };
  // With the pointer elsewhere, the legend has the latest values.
  const legend =
    (format: (value: number) => string): uPlot.Series.Value =>
    (plot, value, series, at) => {
      const shown = at === null ? plot.data[series]?.at(-1) : value;
      return shown === null || shown === undefined ? "–" : format(shown);
    };
  const size = (): { width: number; height: number } => ({
    width: target.clientWidth,
    height: Number(target.dataset.height),
  });
  const options: uPlot.Options = {
    ...size(),
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), zone),
    cursor: { sync: { key: "run" }, y: false },
    padding: [8, 20, 0, 0],
    scales: { y: { range: (_, _min, max) => [0, max * 1.05 || 1] } },
    axes: [
      {
        ...axis,
        space: 72,
        size: 26,
        values: (_, ticks, _axis, _space, step) => ticks.map((at) => clock(at, step, zone)),
      },
      { ...axis, size: 50, values: (_, ticks) => ticks.map(short) },
    ],
    series: [
      { label: "at", value: legend((seconds) => clock(seconds, 1, zone)) },
      ...lines.map(([, label, name]) => ({
        label,
        stroke: () => colour(name),
        fill: () => `${colour(name)}2b`,
        width: 1.5,
        points: { show: false },
        value: legend((value) => value.toLocaleString("en-US", { maximumFractionDigits: value < 1 ? 3 : 1 })),
      })),
    ],
  };
  const plot = new uPlot(options, [[], ...lines.map(() => [])], target);
  new ResizeObserver(() => plot.setSize(size())).observe(target);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());
  return plot;
}

const plots = new Map<string, uPlot>();

/** Draws the page's own data. A chart that the reader has zoomed into stays there, unless `whole`. */
export function drawCharts(whole = false): void {
  const { zone, timelines }: ChartData = JSON.parse(byId("chart-data").textContent ?? "");
  const timeline = timelines[Number(byId<HTMLSelectElement>("period").value)];
  if (!timeline) return;
  for (const [id, lines] of Object.entries(CHARTS)) {
    const plot = plots.get(id) ?? plotIn(byId(id), lines, zone);
    plots.set(id, plot);
    const [times] = plot.data;
    const { min = 0, max = 0 } = plot.scales.x ?? {};
    const zoomed = !whole && times.length > 0 && (min > (times[0] as number) || max < (times.at(-1) as number));
    plot.setData([timeline.seconds, ...lines.map(([series]) => timeline[series])]);
    if (zoomed) plot.setScale("x", { min, max });
  }
}
