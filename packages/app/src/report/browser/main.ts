// The page's script. The page reads well without it, but for the charts and the search.
import { findTasks, parseQuery, type SortKey, type TaskLine, type TaskQuery } from "../common/find-tasks.js";
import { taskTable } from "../common/task-table.js";
import { drawCharts } from "./charts.js";
import { byId, update } from "./dom.js";
import { follow } from "./live.js";

let query = parseQuery(location.search);

async function unpack(base64: string): Promise<TaskLine[]> {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function searchSaved(base64: string): () => void {
  let tasks: Promise<TaskLine[]> | undefined;
  return async () => {
    tasks ??= unpack(base64);
    update(byId("task-table"), taskTable(findTasks(await tasks, query)).text);
  };
}

const saved = document.getElementById("saved-tasks");
const showTasks = saved ? searchSaved(saved.textContent ?? "") : follow(() => query);
const [search, state] = [byId<HTMLInputElement>("search"), byId<HTMLSelectElement>("state")];

function ask(change: Partial<TaskQuery>): void {
  query = { ...query, search: search.value, state: state.value, page: 0, ...change };
  document.querySelector("#task-table .rows")?.scrollTo({ top: 0 });
  showTasks();
}

document.addEventListener("input", ({ target }) => {
  if (target === search || target === state) ask({});
  else drawCharts(true);
});

document.addEventListener("click", ({ target }) => {
  const { sort, page, only } = (target as Element).closest<HTMLElement>("button, a")?.dataset ?? {};
  if (page) ask({ page: Number(page) });
  if (sort) {
    const ascending = sort === query.sort ? !query.ascending : sort === "task" || sort === "node";
    ask({ sort: sort as SortKey, ascending });
  }
  if (only) {
    [search.value, state.value] = ["", only];
    ask({});
  }
});

drawCharts();
