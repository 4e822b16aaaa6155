import { isDeepStrictEqual } from "node:util";
import type { GroupCode } from "@blockyard/campaign";
import {
  type Assessment,
  type Campaign,
  type Choice,
  checkChoice,
  chooseWithMatches,
  Feed,
  type FeedPlan,
  type Group,
  keysWhere,
  type Matches,
  type Outcomes,
  revise,
  type SurveyOptions,
  type TaskClass,
  type Where,
} from "@blockyard/campaign";
import { BlockyardError, invalidConfig } from "@blockyard/core";
import type { Executor, Prepared } from "@blockyard/core/engine";
import type { Journal } from "@blockyard/journal";
import type { Run } from "@blockyard/runtime";
import { policyOf } from "../config/executors.js";
import { describeError } from "../runs/exit-codes.js";
import { bundleCalls, type Call } from "./calls.js";
import { loadCampaign } from "./campaign.js";
import { refuseMisfits } from "./check-fit.js";
import { chooseToRun, recordAssessment } from "./choose.js";
import { FoundFiles } from "./found-files.js";
import type { RunFile } from "./load.js";
import { planCampaign } from "./plan.js";
import { definePythonCalls } from "./python-calls.js";
import { RELOAD, type ReloadChoice, type Reloaded, rereadRunFile, uploadAgain } from "./reload.js";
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
  readonly failFast?: boolean;
  /** Stay up when the work is done. */
  readonly keep?: boolean;
  notify(message: string): void;
}

/** Feeds a run its campaign, and changes that campaign as tasks are found and as the file is reloaded. */
export class LiveCampaign {
  readonly #run: Run;
  readonly #searcher: Searcher;
  readonly #warned = new Set<string>();
  /** The `--where` of each reload that had one. */
  readonly #wheres: Where[] = [];
  #execution: Execution;
  #codes: ReadonlyMap<string, GroupCode> = new Map();
  #feed!: Feed;
  /** Each change of the campaign waits for the one before it, and the first for the feed to begin. */
  #turn: Promise<unknown>;
  readonly #feeding: Promise<void>;
  #onFeeding = (): void => {};
  #search: "idle" | "working" | "failed" = "idle";

  constructor(run: Run, execution: Execution) {
    this.#run = run;
    this.#execution = execution;
    this.#feeding = new Promise<void>((resolve) => {
      this.#onFeeding = resolve;
    });
    this.#turn = this.#feeding;
    run.control.answer(RELOAD, (choice, { send }) =>
      this.#inTurn(() => this.#reload(choice, (note) => void send(note))),
    );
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
      ...planOf(this.#execution, prepared, this.#codes),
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
    // That is how a run that is kept ends, and its work may well be done.
    run.stopped.addEventListener("abort", () => feed.stop(keep && feed.isIdle ? undefined : run.stopped.reason));
    this.#onFeeding();
    return feed.run();
  }

  /** Waits until the run takes tasks, and keeps it from ending until the function that it gives is called. */
  async hold(): Promise<() => void> {
    await this.#feeding;
    return this.#feed.hold();
  }

  get #found(): FoundFiles {
    const { runFile, executors, journal } = this.#execution;
    return new FoundFiles({ runFile, executors, runDir: journal.runDir, outcomes: journal });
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
    const { isChosen, isDone } = earlier.selection;
    const campaign = earlier.campaign.withMatches(new Map([...earlier.campaign.matches, ...found]));
    const isKnown = (group: Group, row: number): boolean => !group.rows.isPlaceholder(row);
    const kept = keysWhere(earlier.selection, (group, row) => isChosen(group, row) && isKnown(group, row));
    const chosen = new Set([...kept.values()].flatMap((keys) => [...keys]));
    const outcomes = asStale(journal, (key) => chosen.has(key));
    // After `reload --where`, no one choice gives what is to run, so the rows that are known are listed either way.
    const again: Choice =
      this.#wheres.length > 0
        ? {
            where: eitherOf([choice.where, ...this.#wheres]),
            passedOver: keysWhere(earlier.selection, (group, row) => !isChosen(group, row) && !isDone(group, row)),
            kept,
          }
        : { where: choice.where, limit: choice.limit, kept: choice.limit ? this.#kept(true, isKnown) : kept };
    journal.history.forgetSeen();
    const selection = await chooseToRun({ ...earlier, campaign }, outcomes, again);
    if (this.#feed.isStopped) return;
    const execution = { ...earlier, campaign, selection };
    const prepared = prepareClasses(execution, this.#run);
    this.#takeUp(execution);
    this.#feed.replace(planOf(execution, prepared, this.#codes));
  }

  /** The tasks that have been chosen, with or without those that have succeeded since. */
  #kept(withSuccesses: boolean, test = (_group: Group, _row: number): boolean => true): Choice["kept"] {
    const { selection } = this.#execution;
    return keysWhere(selection, (group, row) => {
      const hasSucceeded = this.#feed.fateOf(selection.keyOf(group, row)) === "succeeded";
      return (hasSucceeded ? withSuccesses : selection.isChosen(group, row)) && test(group, row);
    });
  }

  /** Records what the feed's next plan rests on. */
  #takeUp(execution: Execution): void {
    const { campaign, selection, journal } = execution;
    this.#found.save(campaign);
    this.#execution = execution;
    // Tasks have ended while these were chosen, and a new record is not marked as seen.
    journal.history.forgetSeen();
    for (const group of campaign.groups) {
      for (let row = 0; row < group.rows.count; row++) journal.outcome(selection.keyOf(group, row));
    }
    const gone = new Set(selection.displaced.length > 0 ? journal.history.unseenSuccesses() : []);
    recordAssessment(journal, { ...selection, displaced: selection.displaced.filter((key) => gone.has(key)) });
    journal.hideUnseen();
    this.#searcher.clear();
  }

  async #reload(asked: ReloadChoice, note: (message: string) => void): Promise<Reloaded> {
    this.#refuseIfEnding();
    const release = this.#feed.hold();
    try {
      const { executors, journal } = this.#execution;
      const { runFile, ...settings } = rereadRunFile(this.#execution.runFile, asked.path);
      const calls = await bundleCalls(runFile);
      await uploadAgain(runFile, journal.runDir, executors, note);
      // What ends from here on may have written files that are not in the lists of matches.
      const lastOrder = journal.history.lastOrder;
      this.#run.recheckInputs();
      const loaded = await loadCampaign(runFile, { runDir: journal.runDir, executors, contact: true });
      for (const notice of loaded.notices) note(notice);
      checkChoice(loaded, asked);
      const outcomes = asStale(journal, (key, order) => order > lastOrder || this.#run.has(key));
      // A task that started meanwhile would write over files that the new plan may take as done.
      const tasks = await this.#feed.pausedFor(async () => {
        const edited = { ...this.#execution, runFile, calls, memo: new Map() };
        const execution = { ...edited, ...(await this.#choose({ ...edited, campaign: loaded }, outcomes, asked)) };
        for (const notice of execution.selection.notices) note(notice);
        return this.#revise(execution, asked);
      });
      return { tasks, ...settings };
    } finally {
      release();
    }
  }

  /** As `run` would, within the run's own `--where` and `--limit` unless the reload has a `--where`. */
  async #choose(edited: Execution, outcomes: Outcomes, { rerun, accept, where }: ReloadChoice) {
    const { runFile, executors, journal, choice } = edited;
    const scope = where ? { where } : { where: choice.where, limit: choice.limit };
    const kept = (scope.where ?? scope.limit) && this.#kept(!where);
    const assess = (campaign: Campaign): Promise<Assessment> => {
      journal.history.forgetSeen();
      return chooseToRun({ ...edited, campaign }, outcomes, { ...scope, rerun, accept, kept: kept || undefined });
    };
    const found = new FoundFiles({ runFile, executors, runDir: journal.runDir, outcomes });
    const chosen = await chooseWithMatches(edited.campaign, outcomes, assess, found.recall(true));
    await planCampaign(runFile, chosen.campaign, executors.map(policyOf), chosen.selection);
    return chosen;
  }

  async #revise(execution: Execution, { rerun, where }: ReloadChoice): Promise<Reloaded["tasks"]> {
    const run = this.#run;
    const { runFile, calls, selection, journal } = execution;
    const codes = await defineCalls(calls, run);
    this.#refuseIfEnding();
    const plan = planOf(execution, this.#prepareWithLimits(execution), codes);

    // Nothing is refused from here on.
    for (const [name, { scaling }] of Object.entries(runFile.options.executors)) {
      if (!isDeepStrictEqual(scaling, this.#execution.runFile.options.executors[name]?.scaling))
        run.setScaling(name, scaling);
    }
    run.recheckInputs();
    this.#takeUp(execution);
    this.#codes = codes;
    if (where) this.#wheres.push(where);
    if (this.#search === "failed") this.#search = "idle";
    const failed: string[] = [];
    const revision = revise(this.#feed, plan, {
      rerun,
      where,
      outdated: selection.outdated,
      running: new Set(run.tasks(true).flatMap(({ key }) => key ?? [])),
      markStale: (key) => journal.recordStale(key),
      setUses: (key, uses) => run.setUses(key, uses),
      onFailed: (key) => failed.push(key),
    });
    journal.recordReload(Object.keys(runFile.tasks), failed);
    execution.notify("The run file has been reloaded.");
    return revision;
  }

  /** The edited tasks are checked against the edited limits, which stay in force unless the tasks are refused. */
  #prepareWithLimits(execution: Execution): Map<TaskClass, Prepared> {
    const { coordinator } = this.#run;
    coordinator.setLimits(execution.runFile.options.limits ?? {});
    try {
      return prepareClasses(execution, this.#run);
    } catch (error) {
      coordinator.setLimits(this.#execution.runFile.options.limits ?? {});
      throw error;
    }
  }

  #refuseIfEnding(): void {
    if (this.#feed.isStopped)
      throw invalidConfig("The run is ending, so it was not reloaded. When it has ended, `run` it again");
  }
}

function planOf(execution: Execution, prepared: FeedPlan["prepared"], codes: FeedPlan["codes"]): FeedPlan {
  const { runFile, campaign, selection, failFast } = execution;
  return { campaign, selection, prepared, codes, maxFailures: failFast ? 1 : runFile.options.maxFailures };
}

/** The journal's outcomes, with those that pass `test` not done. They are then chosen, and the feed knows their state. */
function asStale(journal: Journal, test: (key: string, order: number) => boolean): Outcomes {
  return {
    history: journal.history,
    basis: (key) => journal.basis(key),
    outcome: (key) => {
      const outcome = journal.outcome(key);
      return outcome && test(key, outcome.order) ? { ...outcome, state: "stale" } : outcome;
    },
  };
}

/** Passes at least the rows that one of them passes. */
function eitherOf(wheres: readonly (Where | undefined)[]): Where {
  const names = [...(wheres[0]?.keys() ?? [])].filter((name) => wheres.every((where) => where?.has(name)));
  return new Map(names.map((name) => [name, new Set(wheres.flatMap((where) => [...(where?.get(name) ?? [])]))]));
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
