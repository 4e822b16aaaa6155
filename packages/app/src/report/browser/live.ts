import { queryText, type TaskQuery } from "../common/find-tasks.js";
import { drawCharts } from "./charts.js";
import { byId, update } from "./dom.js";

const GAP_MS = 1000;
/** A page that takes long to make is asked for less often, to spare a login node. */
const GAP_PER_MS_TAKEN = 4;
const DEADLINE_MS = 120_000;

/** Keeps the page up to date. Gives a function that has it brought up to date at once, for a changed query. */
export function follow(currentQuery: () => TaskQuery): () => void {
  const token = new URLSearchParams(location.search).get("token") ?? "";
  const trouble = byId("trouble");
  let timer: number | undefined;
  let busy = false;

  async function refresh(): Promise<void> {
    if (busy) return;
    busy = true;
    window.clearTimeout(timer);
    const [query, startedAtMs] = [currentQuery(), performance.now()];
    let problem = "";
    try {
      const address = `?token=${encodeURIComponent(token)}&${queryText(query)}`;
      const response = await fetch(address, { signal: AbortSignal.timeout(DEADLINE_MS) });
      const text = await response.text();
      if (response.ok) show(new DOMParser().parseFromString(text, "text/html"));
      else problem = text;
    } catch {
      problem =
        "The dashboard does not answer. Start `blockyard dashboard` again, and open the address that it prints.";
    }
    trouble.hidden = !problem;
    trouble.textContent = problem && `Not up to date. ${problem}`;
    busy = false;
    const gapMs = Math.max(GAP_MS, GAP_PER_MS_TAKEN * (performance.now() - startedAtMs));
    if (query !== currentQuery()) void refresh();
    else if (!document.hidden) timer = window.setTimeout(refresh, Math.min(gapMs, 30_000));
  }

  document.addEventListener("visibilitychange", refresh);
  timer = window.setTimeout(refresh, GAP_MS);
  return refresh;
}

function show(page: Document): void {
  document.title = page.title;
  update(byId("page"), page.getElementById("page") as Node);
  drawCharts();
}
