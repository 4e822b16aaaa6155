import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { BlockyardError, firstFew, hasCode, invalidConfig, plural } from "@blockyard/core";
import { type SshOptions, staysInside } from "@blockyard/core/providers";
import type { GatewayClient } from "../gateway/client.js";
import {
  type CopyOptions,
  type CopyPlan,
  type CopyReport,
  copyChanged,
  FAILED_FOLDER,
  planCopy,
} from "../transfer/copy.js";
import { Folder } from "../transfer/folder.js";
import { type CopyHistory, readHistory, type Side, writeHistory } from "../transfer/history.js";
import { formatBytes, TransferMeter, type WatchTransfer } from "../transfer/meter.js";
import { selectionOf } from "../transfer/selection.js";
import type { FileTree } from "../transfer/tree.js";
import { historyPathOf, notesOf, readNote } from "./downloaded.js";

/** How often a transfer is tried again after a lost link without having got any further. */
const FRUITLESS_TRIES = 5;

export interface TransferRequest extends Pick<CopyOptions, "stateOf" | "liveSinceMs"> {
  /** As under `upload` and `download`, which are the default. */
  readonly entries?: readonly string[];
  /** More files or folders, none of them a pattern. Those that are missing are passed over. */
  readonly paths?: readonly string[];
  /** The outputs that this run's tasks are still writing are not fetched. By default it is the one that is open here. */
  readonly runId?: string;
  /** Does not announce itself. */
  readonly quiet?: boolean;
  readonly signal?: AbortSignal;
}

export interface TransferWiring {
  readonly options: SshOptions;
  readonly localDir: string;
  readonly onTransfer?: WatchTransfer;
  /** Logs in, once, and gives the `workdir` there. */
  connect(): Promise<string>;
  openRunId(): string | undefined;
  /** Waits for a lost link first. */
  use<T>(action: (gateway: GatewayClient) => Promise<T>, signal?: AbortSignal): Promise<T>;
  notify(message: string): void;
}

/** Finds a mistyped input before anyone is asked for a password. */
export async function checkUploads({ upload, exclude }: SshOptions, localDir: string): Promise<void> {
  const { unmatched } = await new Folder(localDir).scan(selectionOf(upload, exclude));
  if (unmatched.length === 0) return;
  const problem = `\`upload\` names ${firstFew(unmatched)}, but nothing in ${localDir} matches, or it is excluded`;
  throw invalidConfig(`${problem}. Correct the entry, or remove it`);
}

export function stillThere(host: string, workDir: string): string {
  return `The results are still in ${host}:${workDir}, and \`blockyard download\` fetches what is missing`;
}

/** The transfers between one folder here and one `workdir`. They take turns, since they share a history. */
export class Transfers {
  /** By note, whether it was there before this process touched it. */
  readonly #wasNoted = new Map<string, boolean>();
  readonly #notes: ReturnType<typeof notesOf>;
  readonly #wiring: TransferWiring;
  readonly #meters = new Set<TransferMeter>();
  /** By the side that they were from, whether all transfers so far have gone through. */
  readonly #isWhole = new Map<Side, boolean>();
  #last: Promise<unknown> = Promise.resolve();

  constructor(wiring: TransferWiring) {
    this.#wiring = wiring;
    this.#notes = notesOf(wiring.options, wiring.localDir);
  }

  async upload(request: TransferRequest = {}): Promise<CopyReport> {
    const { options, notify } = this.#wiring;
    const report = await this.#inTurn("local", request);
    if (report.kept.length > 0) {
      const remedy = "To send a file again, touch it here";
      notify(`Changed on ${options.host} but not here, and so not uploaded: ${firstFew(report.kept)}. ${remedy}`);
    }
    if (report.problems.length === 0) return report;
    const problem = `Could not upload ${plural(report.problems.length, "file")} to ${options.host}: ${firstFew(report.problems)}`;
    throw new BlockyardError(
      "STAGING_FAILED",
      `${problem}. Check permissions and your disk quota, or \`exclude\` them`,
    );
  }

  async download(request: TransferRequest = {}): Promise<CopyReport> {
    const { options, localDir, notify, connect } = this.#wiring;
    const report = await this.#inTurn("remote", request);
    const { unmatched, kept, diverted, unfinished, problems } = report;
    const workDir = await connect();
    if (unmatched.length > 0) notify(`Nothing in ${options.host}:${workDir} matches ${firstFew(unmatched)}`);
    if (kept.length > 0) {
      const remedy = "To fetch a file again, remove it here";
      notify(`Changed here but not on ${options.host}, and so not downloaded: ${firstFew(kept)}. ${remedy}`);
    }
    if (diverted.length > 0) {
      const where = join(localDir, FAILED_FOLDER);
      notify(`Kept your copy of ${firstFew(diverted)}. What a task left that did not succeed is in ${where}`);
    }
    if (unfinished.length > 0) notify(`Not finished by its task, and so not downloaded: ${firstFew(unfinished)}`);
    if (problems.length === 0) return report;
    const problem = `Could not download ${plural(problems.length, "file")}: ${firstFew(problems)}`;
    throw new BlockyardError("STAGING_FAILED", `${problem}. ${stillThere(options.host, workDir)}`);
  }

  /** What `upload` would send. */
  async planUpload(request: TransferRequest): Promise<CopyPlan> {
    const workDir = await this.#wiring.connect();
    const history = await readHistory(this.#historyPath(workDir));
    return this.#wiring.use((gateway) => planCopy(this.#copyOptions("local", request, gateway.tree(workDir), history)));
  }

  /** The same without a login, taking the host's files to be as they were after the last copy. */
  async guessUpload(request: TransferRequest): Promise<CopyPlan> {
    const history = await readHistory(historyPathOf(this.#wiring.localDir, readNote(this.#notes.place)));
    const stamps: FileTree["stamps"] = async (paths) => paths.map((path) => history.get(path)?.remote ?? null);
    return planCopy(this.#copyOptions("local", request, { stamps } as FileTree, history));
  }

  /** Those under way or waiting reject with `CANCELLED`. Later ones are not affected. */
  stop(): void {
    for (const meter of this.#meters) meter.stop();
  }

  /** Whether an earlier run, or download, ended before all of its results had been fetched. */
  wasDownloadOwed(runDir: string): boolean {
    const notes = this.#owedNotes(runDir);
    for (const path of notes) if (!this.#wasNoted.has(path)) this.#wasNoted.set(path, existsSync(path));
    return notes.some((path) => this.#wasNoted.get(path));
  }

  async setDownloadOwed(runDir: string, isOwed: boolean): Promise<void> {
    this.wasDownloadOwed(runDir);
    // In a folder that cannot be written to, the download itself says so.
    if (isOwed) await mkdir(dirname(this.#notes.owed), { recursive: true }).catch(() => {});
    for (const path of this.#owedNotes(runDir)) {
      await (isOwed ? writeFile(path, "") : rm(path, { force: true })).catch(() => {});
    }
  }

  /** The project's outlasts a run that is set aside or removed. The run's own outlasts another run's download. */
  #owedNotes(runDir: string): string[] {
    return [this.#notes.owed, join(runDir, basename(this.#notes.owed))];
  }

  /** Removes what earlier transfers left of files that are no longer wanted, unless one of ours may yet need its own. */
  async sweep(): Promise<void> {
    await this.#last;
    const { localDir, connect, use } = this.#wiring;
    if (this.#isWhole.get("remote")) await new Folder(localDir).sweep();
    if (!this.#isWhole.get("local")) return;
    // It is not worth waiting for a lost link.
    await use(async (gateway) => gateway.call("sweep", await connect()), AbortSignal.abort()).catch(() => {});
  }

  #historyPath(workDir: string): string {
    return historyPathOf(this.#wiring.localDir, `${this.#wiring.options.host}:${workDir}`);
  }

  #copyOptions(from: Side, request: TransferRequest, remote: FileTree, history: CopyHistory): CopyOptions {
    const { options, localDir } = this.#wiring;
    const { entries = from === "local" ? options.upload : options.download, paths, stateOf, liveSinceMs } = request;
    const selection = { ...selectionOf(entries, options.exclude), paths: paths?.filter(staysInside) };
    return { trees: { local: new Folder(localDir), remote }, from, history, stateOf, liveSinceMs, selection };
  }

  async #inTurn(from: Side, request: TransferRequest): Promise<CopyReport> {
    const { options, onTransfer } = this.#wiring;
    const meter = new TransferMeter(
      `${from === "local" ? "Uploading to" : "Downloading from"} ${options.host}`,
      onTransfer,
    );
    const stop = (): void => meter.stop();
    if (request.signal?.aborted) stop();
    request.signal?.addEventListener("abort", stop);
    this.#meters.add(meter);
    if (!this.#isWhole.has(from)) this.#isWhole.set(from, true);
    const turn = this.#last.then(() => this.#copy(from, request, meter));
    this.#last = turn.catch(() => this.#isWhole.set(from, false));
    try {
      return await turn;
    } finally {
      request.signal?.removeEventListener("abort", stop);
      this.#meters.delete(meter);
      meter.end();
    }
  }

  async #copy(from: Side, request: TransferRequest, meter: TransferMeter): Promise<CopyReport> {
    const { options, localDir, notify, connect, openRunId, use } = this.#wiring;
    meter.signal.throwIfAborted();
    const workDir = await connect();
    const history = await readHistory(this.#historyPath(workDir));
    const [verb, way] = from === "local" ? ["Uploading", "to"] : ["Downloading", "from"];
    const folder = `.blockyard/replaced/${new Date().toISOString().replaceAll(":", "")}`;
    const saved = new Set<string>();
    const backUps = { folder, onSaved: (path: string) => saved.add(path) };
    let [tries, leastLeft] = [0, Number.POSITIVE_INFINITY];
    const onStart = (files: number, bytes: number): void => {
      if (!meter.hasBegun && !request.quiet) {
        notify(`${verb} ${plural(files, "file")} (${formatBytes(bytes)}) ${way} ${options.host}:${workDir}`);
      }
      if (files + bytes < leastLeft) [tries, leastLeft] = [0, files + bytes];
    };
    const attempt = async (gateway: GatewayClient): Promise<CopyReport | undefined> => {
      try {
        return await copyChanged({
          ...this.#copyOptions(from, request, gateway.tree(workDir, request.runId ?? openRunId()), history),
          backUps,
          meter,
          onStart,
        });
      } catch (error) {
        if (!hasCode(error, "HOST_UNREACHABLE") || ++tries >= FRUITLESS_TRIES) throw error;
        return undefined;
      }
    };
    try {
      for (;;) {
        const report = await use(attempt, meter.signal);
        if (report) return report;
      }
    } catch (error) {
      meter.signal.throwIfAborted();
      throw error;
    } finally {
      if (saved.size > 0) {
        const where = from === "local" ? `${options.host}:${workDir}/${folder}` : join(localDir, folder);
        notify(`${verb} replaced other versions of ${firstFew([...saved])}. They are saved in ${where}`);
      }
      // Inputs may lie in a folder that cannot be written to.
      if (history.size > 0) {
        await writeHistory(this.#historyPath(workDir), history)
          .then(() => writeFile(this.#notes.place, `${options.host}:${workDir}`))
          .catch(() => {});
      }
    }
  }
}
