import type { GroupCode } from "@blockyard/campaign";
import {
  type Assessment,
  type Campaign,
  type Choice,
  Feed,
  type FeedPlan,
  keysOfChosen,
  type Matches,
  type Outcomes,
  type SurveyOptions,
  type TaskClass,
} from "@blockyard/campaign";
import { BlockyardError } from "@blockyard/core";
import type { Executor, Prepared } from "@blockyard/core/engine";
import type { Journal } from "@blockyard/journal";
import type { Run } from "@blockyard/runtime";
import { describeError } from "../runs/exit-codes.js";
import type { Call } from "./calls.js";
import { refuseMisfits } from "./check-fit.js";
import { chooseToRun } from "./choose.js";
import { FoundFiles } from "./found-files.js";
import type { RunFile } from "./load.js";
import { definePythonCalls } from "./python-calls.js";
import { Searcher } from "./searcher.js";

export interface Execution {
  readonly runFile: RunFile;
  readonly executors: readonly Executor[];
  readonly campaign: Campaign;
  readonly calls: ReadonlyMap<string, Call>;
  readonly choice: Choice;
  readonly selection: Assessment;
  /** That of `selection`, so that no success has its files looked at twice. */
  readonly memo?: SurveyOptions["memo"];
  readonly journal: Journal;
  readonly maxFailures?: number;
  /** Stay up when the work is done. */
  readonly keep?: boolean;
  notify(message: string): void;
}

/** Feeds a run its campaign, and changes that campaign as tasks are found. */
export class LiveCampaign {
  readonly #run: Run;
  readonly #searcher: Searcher;
  readonly #warned = new Set<string>();
  #execution: Execution;
  #codes: ReadonlyMap<string, GroupCode> = new Map();
  #feed!: Feed;
  #turn: Promise<unknown> = Promise.resolve();
  #search: "idle" | "working" | "failed" = "idle";

  constructor(run: Run, execution: Execution) {
    this.#run = run;
    this.#execution = execution;
    this.#searcher = new Searcher({
      inTurn: (action) => this.#inTurn(action),
      found: () => this.#found,
      adopt: (matches) => this.#adopt(matches),
      isIdle: () => run.unsettled === 0,
      isStopped: () => this.#feed.isStopped,
      warn: (kind, message) => this.#warn(kind, message),
    });
  }

  get campaign(): Campaign {
    return this.#execution.campaign;
  }

  /** For a run that has started. Resolves when no more can be done: with why not, if tasks are left. */
  async feed(): Promise<unknown> {
    const run = this.#run;
    const { calls, journal, keep, notify } = this.#execution;
    const prepared = prepareClasses(this.#execution, run);
    this.#codes = await defineCalls(calls, run);
    run.stopped.throwIfAborted();
    const feed = new Feed({
      ...this.#plan(prepared),
      run,
      journal,
      keep,
      notify,
      onDue: (group, search) => {
        this.#searcher.add(group, search);
        void this.#startSearching();
      },
    });
    this.#feed = feed;
    run.backlog = () => feed.backlog();
    run.placeholders = () => feed.placeholders;
    run.stopped.addEventListener("abort", () => feed.stop(run.stopped.reason));
    return feed.run();
  }

  get #found(): FoundFiles {
    const { runFile, executors, journal } = this.#execution;
    return new FoundFiles({ runFile, executors, runDir: journal.runDir, outcomes: journal });
  }

  #plan(prepared: FeedPlan["prepared"]): FeedPlan {
    const { campaign, selection, maxFailures } = this.#execution;
    return { campaign, selection, prepared, codes: this.#codes, maxFailures };
  }

  #inTurn<T>(action: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(action);
    this.#turn = result.catch(() => {});
    return result;
  }

  #warn(kind: string, message: string): void {
    if (!this.#warned.has(kind)) this.#execution.notify(message);
    this.#warned.add(kind);
  }

  async #startSearching(): Promise<void> {
    if (this.#search !== "idle") return;
    this.#search = "working";
    const release = this.#feed.hold();
    try {
      while (this.#searcher.hasWork && !this.#feed.isStopped) await this.#searcher.work();
      this.#search = "idle";
      release();
    } catch (error) {
      // The tasks that are known can still be finished, and are not lost.
      this.#search = "failed";
      if (this.#run.unsettled > 0) this.#execution.notify(`No more files will be matched: ${describeError(error)}`);
      release(error);
    }
  }

  /** What was decided of the other tasks stands: those that were chosen stay so, even where they have ended. */
  async #adopt(found: Matches): Promise<void> {
    const earlier = this.#execution;
    const { journal, choice } = earlier;
    const campaign = earlier.campaign.withMatches(new Map([...earlier.campaign.matches, ...found]));
    const kept = keysOfChosen(earlier.selection);
    const chosen = new Set([...kept.values()].flatMap((keys) => [...keys]));
    const outcomes: Outcomes = {
      history: journal.history,
      basis: (key) => journal.basis(key),
      outcome: (key) => {
        const outcome = journal.outcome(key);
        return outcome && chosen.has(key) ? { ...outcome, state: "stale" } : outcome;
      },
    };
    journal.history.forgetSeen();
    const { where, limit } = choice;
    const selection = await chooseToRun({ ...earlier, campaign }, outcomes, { where, limit, kept });
    if (this.#feed.isStopped) return;
    const execution = { ...earlier, campaign, selection };
    const prepared = prepareClasses(execution, this.#run);
    this.#found.save(campaign);
    this.#execution = execution;
    for (const [key, basis] of selection.bases) journal.recordBasis(key, basis);
    journal.hideUnseen();
    this.#searcher.clear();
    this.#feed.replace(this.#plan(prepared));
  }
}

/** The scheduler may by now have said how large its nodes are, so rows can still turn out to fit nowhere. */
function prepareClasses({ runFile, campaign, selection }: Execution, { coordinator }: Run): Map<TaskClass, Prepared> {
  const prepared = new Map<TaskClass, Prepared>();
  const errors = new Map<TaskClass, BlockyardError>();
  for (const [group, { chosen }] of selection.groups) {
    for (const taskClass of group.classes.filter((_, index) => chosen[index])) {
      try {
        prepared.set(taskClass, coordinator.prepare(taskClass.options));
      } catch (error) {
        if (!(error instanceof BlockyardError && error.code === "NEVER_FITS")) throw error;
        errors.set(taskClass, error);
      }
    }
  }
  refuseMisfits(runFile, campaign, (taskClass) => errors.get(taskClass));
  return prepared;
}

async function defineCalls(calls: Execution["calls"], { coordinator }: Run): Promise<Map<string, GroupCode>> {
  const modules = new Map<string, (exportName: string) => number>();
  const codes = new Map<string, GroupCode>(definePythonCalls(calls, coordinator));
  for (const [name, { module, bundle, exportName }] of calls) {
    if (codes.has(name)) continue;
    const codeOf = modules.get(module) ?? (await coordinator.defineModule(bundle.text, bundle.resolveFrom));
    modules.set(module, codeOf);
    codes.set(name, codeOf(exportName));
  }
  return codes;
}
