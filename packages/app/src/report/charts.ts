import type Plot from "uplot";
import type { Timeline } from "./timeline.js";

interface Element {
  readonly clientWidth: number;
  readonly textContent: string;
  readonly value: string;
  addEventListener(type: string, listener: () => void): void;
}

// The little that this needs of a browser. The DOM's own types would spill into code that runs under Node.
declare const document: { getElementById(id: string): Element };
declare const window: Pick<Element, "addEventListener">;
declare const uPlot: typeof Plot;

/** Runs in the page, as its own source text, so it can use nothing else from this program. */
export function drawCharts(): void {
  type Line = [series: keyof Timeline, label: string, colour: string];
  // Times are shown where the report was made, as its tables are.
  const { zone, timelines }: { zone: string; timelines: Timeline[] } = JSON.parse(
    document.getElementById("timelines").textContent,
  );
  const period = document.getElementById("period");
  const [blue, red, grey, amber] = ["#2563eb", "#dc2626", "#94a3b8", "#d97706"];
  const charts: Record<string, Line[]> = {
    "chart-tasks": [
      ["succeeded", "succeeded", blue],
      ["failed", "failed", red],
    ],
    "chart-cores": [
      ["heldCores", "held", grey],
      ["busyCores", "in use", blue],
    ],
    "chart-blocks": [
      ["queuedBlocks", "queued", amber],
      ["runningBlocks", "running", blue],
    ],
    "chart-hours": [["nodeHours", "node-hours", blue]],
  };
  const short = (value: number): string =>
    value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
  const axis = { stroke: "#475569", grid: { stroke: "#e2e8f0", width: 1 }, ticks: { show: false } };
  const clock = (_: Plot, ticks: number[], _axis: number, _space: number, step: number): string[] =>
    ticks.map((seconds) => {
      const text = new Date(seconds * 1000).toLocaleString("sv-SE", { timeZone: zone });
      if (step < 1) return `${text.slice(14)}.${String(Math.round(seconds * 1000) % 1000).padStart(3, "0")}`;
      return step < 60 ? text.slice(11) : step < 6 * 3600 ? text.slice(11, 16) : text.slice(5, step < 86_400 ? 16 : 10);
    });

  let plots: Plot[] = [];
  const draw = (): void => {
    for (const plot of plots) plot.destroy();
    const timeline = timelines[Number(period.value)];
    if (!timeline) return;
    plots = Object.entries(charts).map(([id, lines]) => {
      const target = document.getElementById(id);
      const options: Plot.Options = {
        width: target.clientWidth,
        height: 170,
        tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), zone),
        cursor: { sync: { key: "run" } },
        scales: { y: { range: (_, _min, max) => [0, max * 1.05 || 1] } },
        axes: [
          { ...axis, space: 85, size: 28, values: clock },
          { ...axis, size: 58, values: (_, ticks) => ticks.map(short) },
        ],
        series: [
          { label: "time", value: "{MM}-{DD} {HH}:{mm}:{ss}" },
          ...lines.map(([, label, colour]) => ({
            label,
            stroke: colour,
            fill: `${colour}26`,
            width: 1.5,
            points: { show: false },
          })),
        ],
      };
      return new uPlot(options, [timeline.seconds, ...lines.map(([series]) => timeline[series])], target);
    });
  };
  period.addEventListener("change", draw);
  window.addEventListener("resize", draw);
  draw();
}
