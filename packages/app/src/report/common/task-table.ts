import { formatCount, plural, shorten } from "@blockyard/core";
import { type FoundTasks, PAGE_ROWS, type SortKey, type TaskLine } from "./find-tasks.js";
import { badge, type Column, coreCount, duration, memory, NONE, tableOf } from "./format.js";
import { html, type Markup } from "./markup.js";

const KEY_CHARACTERS = 300;

export function taskKey(key: string): Markup {
  return html`<code>${shorten(key, KEY_CHARACTERS)}</code>`;
}

function taskCell({ key, parameters, why }: TaskLine): Markup {
  const more = why?.message !== undefined;
  return html`${taskKey(key)}${parameters && html` <span class="note">${parameters}</span>`}${
    more
      ? html`<details><summary>${why.summary}</summary><pre>${why.message}</pre>${why.output && html`<pre class="tail">${why.output}</pre>`}</details>`
      : why && html`<div class="note">${why.summary}</div>`
  }`;
}

function coresCell({ cores, busyCores }: TaskLine): string {
  return cores ? `${coreCount(busyCores)} of ${coreCount(cores)}` : coreCount(busyCores);
}

const COLUMNS: readonly (Column<TaskLine> & { readonly sort: SortKey })[] = [
  { sort: "task", heading: "Task", cell: taskCell, style: "wide" },
  {
    sort: "state",
    heading: "State",
    cell: ({ state, earlier }) => [badge(state), earlier === true && html` <span class="note">earlier</span>`],
  },
  { sort: "node", heading: "Node", cell: ({ node }) => node ?? NONE },
  { sort: "time", heading: "Time", cell: ({ ms }) => duration(ms), style: "number" },
  { sort: "cpu", heading: "Cores busy", cell: coresCell, style: "number" },
  { sort: "memory", heading: "Peak memory", cell: ({ peakMemoryMb }) => memory(peakMemoryMb), style: "number" },
  { sort: "attempts", heading: "Attempts", cell: ({ attempts }) => attempts, style: "number" },
];

export function taskTable({ query, matches, rows }: FoundTasks): Markup {
  const columns = COLUMNS.map(
    (column): Column<TaskLine> => ({
      ...column,
      heading: html`<button type="button" data-sort="${column.sort}">${column.heading}</button>`,
      sorted: column.sort !== query.sort ? undefined : query.ascending ? "ascending" : "descending",
    }),
  );
  const before = query.page * PAGE_ROWS;
  const turn = (label: string, page: number, possible: boolean): Markup =>
    html`<button type="button" data-page="${page}" ${!possible && "disabled"}>${label}</button>`;
  const pages = matches > PAGE_ROWS && [
    turn("Previous", query.page - 1, before > 0),
    turn("Next", query.page + 1, before + rows.length < matches),
  ];
  const range = pages && `${formatCount(before + 1)} to ${formatCount(before + rows.length)} of `;
  return html`<div id="task-table">${tableOf("Tasks", rows, columns, ({ id, key }) => `task-${id < 0 ? key : id}`)}
<div class="pager"><span class="note" id="matches">${range}${plural(matches, "task")}</span>${pages}</div></div>`;
}
