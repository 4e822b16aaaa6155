// The side of `--in` that a live run has.

import { isAbsolute, resolve } from "node:path";
import type { Inherited } from "@blockyard/campaign";
import { BlockyardError } from "@blockyard/core";
import type { Executor } from "@blockyard/core/engine";
import type { BacklogTask, Run } from "@blockyard/runtime";
import { sshHostsOf } from "../transfers/hosts.js";
import { LineTasks } from "./entry.js";
import { LineFeed } from "./feed.js";
import { activeEnvironments, FEED_LINE, type Line, type LineEnd, RUN_LINE, type Send, type Terminal } from "./line.js";
import { folderWithin, withTransfers } from "./transfers.js";

export interface Pool {
  readonly run: Run;
  readonly executors: readonly Executor[];
  readonly workDir: string;
  readonly inherited: Inherited;
  /** Resolves once the run takes tasks, with the function that lets it end again. */
  hold(): Promise<() => void>;
}

/** Runs the lines that other terminals send. It answers from the start, so that none is turned away for being early. */
export function takeGuests(pool: Pool): void {
  new Guests(pool).answer();
}

class Guests {
  readonly #pool: Pool;
  readonly #feeds = new Map<string, Promise<LineFeed | undefined>>();
  readonly #feeding = new Set<LineFeed>();
  #ownBacklog: Run["backlog"];

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  answer(): void {
    const { control } = this.#pool.run;
    control.answer(RUN_LINE, ({ id, line, terminal }, { send, signal }) => {
      let onFeed: (feed?: LineFeed) => void = () => {};
      this.#feeds.set(
        id,
        new Promise((resolve) => {
          onFeed = resolve;
        }),
      );
      return this.#serve(line, terminal, send, signal, onFeed).finally(() => {
        onFeed();
        this.#feeds.delete(id);
      });
    });
    control.answer(FEED_LINE, async ({ id, input }) => {
      const feed = await this.#feeds.get(id);
      if (feed && input.type === "values") return feed.add(input.values);
      if (input.type === "end") feed?.end(input.fault);
      else feed?.cancel();
      return false;
    });
  }

  *#backlog(): Generator<BacklogTask> {
    yield* this.#ownBacklog?.() ?? [];
    for (const feed of this.#feeding) yield* feed.backlog();
  }

  async #serve(
    line: Line,
    terminal: Terminal,
    send: Send,
    signal: AbortSignal,
    onFeed: (feed: LineFeed) => void,
  ): Promise<LineEnd> {
    const { run, workDir, inherited } = this.#pool;
    const notify = (message: string): void => void send({ type: "notice", message });
    const executors = this.#pool.executors.filter(({ name }) => [line.settings.executor ?? name].flat().includes(name));
    const hosts = sshHostsOf(executors);
    const folder = hosts.length > 0 ? folderWithin(workDir, terminal.dir) : terminal.dir;
    // Where no folder has to be entered, a program starts sooner.
    const tasks = new LineTasks(line, inherited, notify, resolve(workDir, folder) === workDir ? undefined : folder);
    if (isAbsolute(folder)) for (const notice of otherEnvironments(terminal, line)) notify(notice);

    const work = async (): Promise<LineEnd> => {
      if (run.isClosing) throw new BlockyardError("CLOSED", "The run is ending, and takes no more work");
      const feed = new LineFeed({ run, executors, line, tasks, send, isGuest: true });
      const cancel = (): void => feed.cancel();
      if (signal.aborted) cancel();
      signal.addEventListener("abort", cancel);
      this.#feeding.add(feed);
      onFeed(feed);
      return feed.done.finally(() => this.#feeding.delete(feed));
    };
    const release = await this.#pool.hold();
    this.#ownBacklog ??= run.backlog;
    run.backlog = () => this.#backlog();
    return withTransfers({ hosts, localDir: workDir, folder, line, signal }, work).finally(release);
  }
}

/** The same name would run another program than it does at the terminal. */
function otherEnvironments({ environments }: Terminal, { settings }: Line): string[] {
  const ours = activeEnvironments();
  const name = Object.keys(ours).find((one) => environments[one] && environments[one] !== ours[one]);
  if (!name || settings.init) return [];
  return [
    `Tasks get the environment that the run was started in, where ${name} is not as it is here. To activate yours, use --init.`,
  ];
}
