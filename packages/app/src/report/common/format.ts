import { formatDuration, formatMemory } from "@blockyard/core";
import { type Content, html, type Markup } from "./markup.js";

export const NONE = "–";

export function percent(share: number | undefined): string {
  return share === undefined || !Number.isFinite(share) ? NONE : `${Math.round(100 * Math.min(1, share))}%`;
}

export function duration(ms: number | undefined): string {
  return ms === undefined ? NONE : formatDuration(ms);
}

export function memory(mb: number | undefined): string {
  return mb ? formatMemory(Math.max(1, Math.round(mb))) : NONE;
}

export function coreCount(cores: number | undefined): string {
  return cores === undefined ? NONE : String(Number(cores.toFixed(cores < 1 ? 2 : 1)));
}

export interface Column<Row> {
  readonly heading: Content;
  readonly cell: (row: Row) => Content;
  readonly style?: "number" | "words" | "wide";
  readonly sorted?: "ascending" | "descending";
}

/** It scrolls by itself, by keyboard too. A row with an id keeps its element when a live page is updated. */
export function tableOf<Row>(
  label: string,
  rows: readonly Row[],
  columns: readonly Column<Row>[],
  idOf?: (row: Row) => string,
): Markup {
  const headings = columns.map(
    ({ heading, style, sorted }) =>
      html`<th scope="col" class="${style}"${sorted && html` aria-sort="${sorted}"`}>${heading}</th>`,
  );
  const line = (row: Row): Markup =>
    html`<tr${idOf && html` id="${idOf(row)}"`}>${columns.map(({ cell, style }) => html`<td class="${style}">${cell(row)}</td>`)}</tr>`;
  return html`<div class="rows" role="region" aria-label="${label}" tabindex="0"><table>
<thead><tr>${headings}</tr></thead><tbody>${rows.map(line)}</tbody></table></div>`;
}

export function badge(state: string): Markup {
  return html`<span class="badge" data-state="${state}">${state}</span>`;
}
