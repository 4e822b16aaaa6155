// Searches and sorts tasks: in the browser for a saved page, and over the whole journal for a live one.

export const PAGE_ROWS = 50;
/** In the order that the table starts with. */
export const TASK_STATES = ["running", "failed", "cancelled", "skipped", "stale", "succeeded"] as const;

export interface TaskLine {
  /** Its row in the journal's history, or less than 0 while it runs. */
  readonly id: number;
  readonly key: string;
  readonly stage: string;
  /** Those that its key does not show. */
  readonly parameters?: string;
  readonly state: (typeof TASK_STATES)[number];
  /** Its outcome dates from before the latest start. */
  readonly earlier?: boolean;
  readonly node?: string;
  readonly attempts: number;
  /** When it ended, or began if it runs. */
  readonly atMs: number;
  readonly ms?: number;
  readonly cores?: number;
  readonly busyCores?: number;
  readonly peakMemoryMb?: number;
  /** Read only for the tasks that are shown. */
  readonly why?: { readonly summary: string; readonly message?: string; readonly output?: string };
}

const SORTS = {
  state: (task) => task.atMs - 1e13 * TASK_STATES.indexOf(task.state),
  task: (task) => task.key,
  node: (task) => task.node,
  time: (task) => task.ms,
  cpu: (task) => task.busyCores,
  memory: (task) => task.peakMemoryMb,
  attempts: (task) => task.attempts,
} satisfies Record<string, (task: TaskLine) => number | string | undefined>;

export type SortKey = keyof typeof SORTS;

export interface TaskQuery {
  readonly search: string;
  /** Empty for any. */
  readonly state: string;
  readonly sort: SortKey;
  readonly ascending: boolean;
  /** From 0. */
  readonly page: number;
}

export interface FoundTasks {
  readonly query: TaskQuery;
  readonly matches: number;
  readonly rows: readonly TaskLine[];
}

/** Whatever is missing or makes no sense takes its default. */
export function parseQuery(text: string): TaskQuery {
  const fields = new URLSearchParams(text);
  const sort = fields.get("sort") ?? "";
  return {
    search: fields.get("search") ?? "",
    state: fields.get("state") ?? "",
    sort: Object.hasOwn(SORTS, sort) ? (sort as SortKey) : "state",
    ascending: fields.get("ascending") === "true",
    page: Math.max(0, Math.floor(Number(fields.get("page")) || 0)),
  };
}

export function queryText(query: TaskQuery): string {
  return String(
    new URLSearchParams(Object.entries(query).map(([name, value]): [string, string] => [name, String(value)])),
  );
}

/** `n9` comes before `n10`. A collator would do the same at a tenth of the speed. */
function compareText(one: string, other: string): number {
  let at = 0;
  while (at < one.length && one.charCodeAt(at) === other.charCodeAt(at)) at++;
  const digits = (text: string): number => {
    let end = at;
    while (text.charCodeAt(end) >= 48 && text.charCodeAt(end) <= 57) end++;
    return end - at;
  };
  return digits(one) - digits(other) || (one.charCodeAt(at) || 0) - (other.charCodeAt(at) || 0);
}

/** Keeps the first few of any number of tasks, in an order. Those without the figure come last. */
export class Leaders {
  readonly #kept: TaskLine[] = [];
  readonly #most: number;
  readonly #compare: (one: TaskLine, other: TaskLine) => number;
  #last: TaskLine | undefined;

  constructor(most: number, sort: SortKey, ascending = false) {
    this.#most = most;
    const figure: (task: TaskLine) => number | string | undefined = SORTS[sort];
    this.#compare = (one, other) => {
      const [a, b] = [figure(one), figure(other)];
      if (a === b) return one.id - other.id;
      if (a === undefined || b === undefined) return a === undefined ? 1 : -1;
      return (ascending ? 1 : -1) * (typeof a === "string" ? compareText(a, b as string) : a - (b as number));
    };
  }

  offer(task: TaskLine): void {
    if (this.#last && this.#compare(task, this.#last) > 0) return;
    if (this.#kept.push(task) >= 2 * this.#most + 1000) this.#last = this.list().at(-1);
  }

  list(): TaskLine[] {
    this.#kept.sort(this.#compare).splice(this.#most);
    return this.#kept;
  }
}

/** Every word of the search must be in a task's key, parameters or node. A page past the end gives the last. */
export function findTasks(tasks: Iterable<TaskLine>, query: TaskQuery): FoundTasks {
  const words = query.search.split(/\s+/).filter(Boolean);
  const patterns = words.map((word) => new RegExp(word.replace(/[^\w\u0080-\uffff]/g, "\\$&"), "i"));
  const leaders = new Leaders((query.page + 1) * PAGE_ROWS, query.sort, query.ascending);
  let matches = 0;
  for (const task of tasks) {
    const { key, parameters = "", node = "", state } = task;
    if (query.state && query.state !== state) continue;
    if (!patterns.every((word) => word.test(key) || word.test(parameters) || word.test(node))) continue;
    matches++;
    leaders.offer(task);
  }
  const page = Math.max(0, Math.min(query.page, Math.ceil(matches / PAGE_ROWS) - 1));
  return { query: { ...query, page }, matches, rows: leaders.list().slice(page * PAGE_ROWS) };
}
