// Brings a live run's results home from its SSH hosts.
import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, messageOf } from "@blockyard/core";
import type { Executor, Settled } from "@blockyard/core/engine";
import type { Output } from "@blockyard/core/protocol";
import type { SshHost, TransferRequest } from "@blockyard/hosts/ssh";
import { nowMs } from "@blockyard/hosts/system";
import { readSnapshot } from "@blockyard/journal";
import type { Run } from "@blockyard/runtime";
import { sshHostsOf } from "./hosts.js";
import { sourceStates } from "./sources.js";

/** Each download reads and writes the history of all of them, so many quick tasks share one. */
const LONGEST_PAUSE_MS = 5000;

export interface ResultsOptions {
  readonly executors: readonly Executor[];
  readonly localDir: string;
  /** The outputs of all tasks, for when an earlier run has left some behind. */
  allOutputs?(host: SshHost): readonly string[];
  notify(message: string): void;
}

/** Call it before the run starts, and after `run.onSettled` has been set. Gives a count of the tasks that did not succeed. */
export function watchResults(run: Run, options: ResultsOptions): () => number {
  const hosts = sshHostsOf(options.executors);
  let setbacks = 0;
  if (hosts.length === 0) return () => setbacks;
  const results = new Map(hosts.map((host): [unknown, HostResults] => [host, new HostResults(host, run, options)]));
  const byExecutor = new Map(options.executors.map(({ name, host }) => [name, results.get(host)]));
  const earlier = run.onSettled;
  run.onSettled = (settled, name, key): void => {
    const ours = settled.executor === undefined ? [...results.values()] : [byExecutor.get(settled.executor)];
    if (settled.attempts > 0) for (const one of ours) one?.add(settled, key);
    if (settled.attempts > 0 && settled.state !== "succeeded") setbacks++;
    earlier?.(settled, name, key);
  };
  return () => setbacks;
}

class HostResults {
  readonly #host: SshHost;
  readonly #run: Run;
  readonly #options: ResultsOptions;
  readonly #setbacks: (Output | undefined)[] = [];
  readonly #outputs: string[] = [];
  readonly #stdoutFiles: string[] = [];
  /** How many of the outputs have been asked for. */
  #asked = 0;
  #hasSuccess = false;
  #isFetching = false;

  constructor(host: SshHost, run: Run, options: ResultsOptions) {
    this.#host = host;
    this.#run = run;
    this.#options = options;
    host.lastDownload = (wasOwed): Promise<TransferRequest> => this.#lastDownload(wasOwed);
  }

  add({ state, output }: Settled, key: string | undefined): void {
    if (state !== "succeeded") return void this.#setbacks.push(output && { ...output, stdout: "", stderr: "" });
    this.#hasSuccess = true;
    if (!this.#host.downloads) return;
    if (output?.stdoutFile) this.#stdoutFiles.push(output.stdoutFile);
    const outputs = key === undefined ? undefined : this.#run.journal?.basis(key)?.basis.outputs;
    for (const path of outputs ?? []) this.#outputs.push(path);
    if (this.#host.options.copyDeclared && !this.#isFetching) void this.#fetch();
  }

  /** What it misses, as a file that the login node cannot see yet, the last download takes. */
  async #fetch(): Promise<void> {
    const { localDir, notify } = this.#options;
    const entries = this.#host.options.download.filter((entry) => entry.startsWith("!"));
    this.#isFetching = true;
    while (this.#asked < this.#outputs.length && !this.#run.isClosing && !this.#run.stopped.aborted) {
      const paths = this.#outputs.slice(this.#asked);
      this.#asked = this.#outputs.length;
      const beganMs = nowMs();
      try {
        await this.#host.transfers(localDir).download({ entries, paths, quiet: true });
      } catch (error) {
        if (!hasCode(error, "CANCELLED")) notify(`${messageOf(error)}. It is tried again as the run ends`);
      }
      await sleep(Math.min(LONGEST_PAUSE_MS, 2 * (nowMs() - beganMs)), undefined, { ref: false });
    }
    this.#isFetching = false;
  }

  async #lastDownload(wasDownloadOwed: boolean): Promise<TransferRequest> {
    const host = this.#host;
    const { localDir, allOutputs } = this.#options;
    const outputs = wasDownloadOwed ? [...this.#outputs, ...(allOutputs?.(host) ?? [])] : this.#outputs;
    const history = this.#run.journal?.history;
    const hasSetback = this.#setbacks.length > 0;
    // A task that this run has left out may have failed in an earlier one.
    const isDoubtful = hasSetback || history?.listedRows().some((row) => history.state(row) === "failed");
    const ofThisRun = hasSetback && !this.#hasSuccess ? "failed" : isDoubtful ? "unsure" : "good";
    // What an earlier run left may be anybody's.
    const others = wasDownloadOwed ? "unsure" : ofThisRun;
    const writers = { good: [...outputs, ...this.#stdoutFiles], setbacks: this.#setbacks, others } as const;
    const stateOf = sourceStates((await host.connect(localDir)).workDir, writers);
    const liveSinceMs = history && readSnapshot(history.runDir)?.coordinator.startedAtMs;
    return { paths: host.options.copyDeclared ? outputs : [], stateOf, liveSinceMs };
  }
}
