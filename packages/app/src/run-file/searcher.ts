import { setTimeout as sleep } from "node:timers/promises";
import type { Group, Match, Matches, Search } from "@blockyard/campaign";
import { nowMs } from "@blockyard/hosts/system";
import type { FoundFiles } from "./found-files.js";

/** Taking up matches costs in proportion to the whole campaign, so it is given at most a fifth of the time. */
const PAUSE_PER_MS_SPENT = 4;
/** How often a search is tried again while its files may be out of sight. */
const RETRY_MS = 2000;
const POLL_MS = 20;

export interface SearcherOptions {
  /** Runs `action` when nothing else is changing the campaign, and keeps the run from ending meanwhile. */
  inTurn(action: () => Promise<void>): Promise<void>;
  found(): FoundFiles;
  adopt(matches: Matches): Promise<void>;
  /** Whether the run has nothing to do but wait for matches. */
  isIdle(): boolean;
  isStopped(): boolean;
  warn(kind: string, message: string): void;
}

/** Makes searches as they fall due, many at a time. */
export class Searcher {
  readonly #options: SearcherOptions;
  readonly #due = new Map<Group, Map<string, Search>>();
  /** By search, when one that found nothing is next tried. */
  readonly #retryAtMs = new Map<string, number>();
  #restedAtMs = 0;

  constructor(options: SearcherOptions) {
    this.#options = options;
  }

  add(group: Group, search: Search): void {
    this.#due.set(group, (this.#due.get(group) ?? new Map<string, Search>()).set(search.id, search));
  }

  /** For a campaign that is about to be replaced, and then to say again what is due. */
  clear(): void {
    this.#due.clear();
  }

  get hasWork(): boolean {
    return this.#due.size > 0;
  }

  /** Resolves when none is due. */
  async work(): Promise<void> {
    const { inTurn, isIdle, isStopped } = this.#options;
    while (this.hasWork && !isStopped()) {
      await sleep(POLL_MS);
      if (!isStopped() && (isIdle() || nowMs() >= this.#restedAtMs)) await inTurn(() => this.#batch());
    }
  }

  async #batch(): Promise<void> {
    const { found, adopt, warn } = this.#options;
    const startMs = nowMs();
    const matches = new Map<string, readonly Match[]>();
    for (const [group, searches] of [...this.#due]) {
      const due = [...searches.values()].filter(({ id }) => (this.#retryAtMs.get(id) ?? 0) <= startMs);
      if (due.length === 0) continue;
      const made = await found().match(group, due);
      for (const { id } of due) if (!made.has(id)) this.#retryAtMs.set(id, nowMs() + RETRY_MS);
      for (const [id, some] of made) matches.set(id, some);
      for (const [kind, message] of await found().doubts(group, made)) warn(kind, message);
    }
    if (matches.size === 0) return;
    await adopt(matches);
    this.#restedAtMs = nowMs() + PAUSE_PER_MS_SPENT * (nowMs() - startMs);
  }
}
