import { randomUUID } from "node:crypto";
import {
  closeSync,
  fstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError } from "@blockyard/core";
import { codeOf, sleepSync } from "@blockyard/hosts/system";
import { closeQuietly, isDiskFull, journalFiles, unlessMissingSync } from "./files.js";
import { fateOf, type Holder, thisProcess } from "./holder.js";
import { retrying } from "./retry.js";

// File locks are not to be trusted between the nodes of a cluster, but creating a file exclusively is. So the lock is
// a series of numbered terms: whoever creates `N.held` for the next N holds the run, and any earlier holder that turns
// out to be alive sees the higher number and stops. Nothing has to be deleted first, so two takers cannot both win.

export const BEAT_MS = 1000;
/** A holder on another machine is taken for dead after this long without a beat. */
export const SILENCE_MS = 20_000;
/** Clocks differ between machines, so however old a lock looks, it is watched for a few beats. */
const WATCH_MS = 3 * BEAT_MS;
const POLL_MS = 100;

export interface LockOptions {
  readonly silenceMs?: number;
  /** Takes the run even from a live holder, which then stops. */
  readonly force?: boolean;
  readonly onWait?: (message: string) => void;
}

/** The latest term, as found on disk. */
export interface Term {
  readonly number: number;
  readonly held: boolean;
  readonly holder?: Holder;
  /** Changes with each beat. */
  readonly text?: string;
  /** Since the last beat, trusting the clocks. */
  readonly ageMs: number;
}

function termFile(runDir: string, number: number, kind: "held" | "free" | "cancel"): string {
  return join(journalFiles.lock(runDir), `${number}.${kind}`);
}

/** Listing a folder makes NFS ask the server, where looking for one name may be answered from a cache. */
function listTerms(runDir: string): string[] {
  const names = unlessMissingSync(() => readdirSync(journalFiles.lock(runDir))) ?? [];
  return names.filter((name) => /^\d+\.(held|free|cancel)$/.test(name));
}

function latestNumber(names: readonly string[]): number {
  return Math.max(0, ...names.map((name) => Number.parseInt(name, 10)));
}

export function readTerm(runDir: string): Term {
  return retrying(() => readTermOnce(runDir));
}

function readTermOnce(runDir: string): Term {
  for (;;) {
    const names = listTerms(runDir);
    const number = latestNumber(names);
    if (!names.includes(`${number}.held`)) return { number, held: false, ageMs: 0 };
    const fd = unlessMissingSync(() => openSync(termFile(runDir, number, "held"), "r"));
    if (fd === undefined) {
      if (listTerms(runDir).includes(`${number}.held`)) return { number, held: true, ageMs: 0 };
      continue;
    }
    try {
      const text = readFileSync(fd, "utf8");
      return { number, held: true, text, holder: parseHolder(text), ageMs: Date.now() - fstatSync(fd).mtimeMs };
    } finally {
      closeSync(fd);
    }
  }
}

function parseHolder(text: string): Holder | undefined {
  try {
    const holder = JSON.parse(text);
    return Number.isInteger(holder.pid) && holder.pid > 0 ? holder : undefined;
  } catch {
    return undefined;
  }
}

/** Whether a term's holder lives. Where only its beats can tell, it waits for one, or for the silence to be long. */
async function isAlive(runDir: string, term: Term, { silenceMs = SILENCE_MS, onWait }: LockOptions): Promise<boolean> {
  const fate = term.holder ? fateOf(term.holder) : "unknown";
  if (fate !== "unknown") return fate !== "dead";
  const waitMs = Math.min(silenceMs, Math.max(WATCH_MS, silenceMs - term.ageMs));
  const where = term.holder ? ` on ${term.holder.host}` : "";
  onWait?.(`Waiting up to ${Math.ceil(waitMs / 1000)}s to see whether the last coordinator${where} is still alive`);
  for (const until = performance.now() + waitMs; performance.now() < until; ) {
    await sleep(POLL_MS);
    const now = readTerm(runDir);
    if (now.number !== term.number || !now.held) return false;
    if (now.text !== term.text) return true;
  }
  return false;
}

/** The time since the holder's last beat. Where the clocks say that it is long, or to come, one is watched for. */
export function silenceOf(runDir: string, term: Term): number {
  if (Math.abs(term.ageMs) < SILENCE_MS) return term.ageMs;
  for (const until = performance.now() + WATCH_MS; performance.now() < until; sleepSync(POLL_MS)) {
    if (readTerm(runDir).text !== term.text) return 0;
  }
  return Math.abs(term.ageMs);
}

export async function isLocked(runDir: string, options: LockOptions = {}): Promise<boolean> {
  const term = readTerm(runDir);
  if (!term.held) return false;
  return (
    (await isAlive(runDir, term, options)) || (readTerm(runDir).number !== term.number && isLocked(runDir, options))
  );
}

/** Asks the holder to end its run. It finds the request at its next beat, whichever machine it is on. */
export function requestCancel(runDir: string, term: Term): void {
  retrying(() => writeFileSync(termFile(runDir, term.number, "cancel"), ""));
}

function lockedError(runDir: string, holder: Holder | undefined): BlockyardError {
  const who = holder ? `Process ${holder.pid} on ${holder.host}` : "Another coordinator";
  const paused = holder && fateOf(holder) === "paused" ? " It is suspended: resume it with `fg` or `kill -CONT`." : "";
  return new BlockyardError(
    "RUN_LOCKED",
    `${who} is already running ${runDir}.${paused} Have it take up your edits with \`blockyard reload\`, watch it with \`blockyard status\`, or end it with \`blockyard cancel\``,
  );
}

export class RunLock {
  readonly #self: Holder = thisProcess();
  readonly #token: string = randomUUID();
  #beats = 0;

  private constructor(
    readonly runDir: string,
    readonly number: number,
    /** The last holder neither let go nor is known to be dead. */
    readonly seized: boolean,
  ) {}

  /** Throws `RUN_LOCKED` if a live coordinator holds the run. */
  static async take(runDir: string, options: LockOptions = {}): Promise<RunLock> {
    retrying(() => mkdirSync(journalFiles.lock(runDir), { recursive: true }));
    for (;;) {
      const term = readTerm(runDir);
      if (term.held && !options.force && (await isAlive(runDir, term, options))) {
        throw lockedError(runDir, readTerm(runDir).holder ?? term.holder);
      }
      const lock = new RunLock(runDir, term.number + 1, term.held && !(term.holder && fateOf(term.holder) === "dead"));
      if (lock.#claim()) return lock;
    }
  }

  /** Shows that the holder lives, and tells it what others have done meanwhile. Throws if the file system fails. */
  check(): "held" | "cancel" | "lost" {
    let unwritten: unknown;
    try {
      // In place, so that it needs no room on a full disk, and cannot bring back a file that a successor has removed.
      writeFileSync(this.#path, this.#text(), { flag: "r+" });
    } catch (error) {
      unwritten = error;
    }
    let names = listTerms(this.runDir);
    // A folder that is being mounted again may seem for a moment to be gone.
    if (names.length === 0) {
      sleepSync(POLL_MS);
      names = listTerms(this.runDir);
    }
    if (!this.#leads(names)) return "lost";
    if (unwritten && !isDiskFull(unwritten)) throw unwritten;
    return names.includes(`${this.number}.cancel`) ? "cancel" : "held";
  }

  /** As `check`, for a holder that is not about to write. */
  beat(): "held" | "cancel" | "lost" | "unknown" {
    try {
      return this.check();
    } catch {
      return "unknown";
    }
  }

  release(): void {
    try {
      retrying(() => unlessMissingSync(() => renameSync(this.#path, termFile(this.runDir, this.number, "free"))));
    } catch {
      // The next coordinator finds that this one is gone.
    }
  }

  get #path(): string {
    return termFile(this.runDir, this.number, "held");
  }

  #text(): string {
    return `${JSON.stringify({ ...this.#self, token: this.#token, beat: this.#beats++ })}\n`;
  }

  #leads(names: readonly string[]): boolean {
    const { number } = this;
    return latestNumber(names) === number && names.includes(`${number}.held`) && !names.includes(`${number}.free`);
  }

  #claim(): boolean {
    if (!retrying(() => this.#create())) return false;
    try {
      retrying(() => writeFileSync(this.#path, this.#text(), { flag: "r+" }));
      // A slow taker can create a number that has been used and cleared away since it looked.
      const names = retrying(() => listTerms(this.runDir));
      const won = this.#leads(names);
      const spent = won ? names.filter((name) => Number.parseInt(name, 10) < this.number) : [`${this.number}.held`];
      for (const name of spent) retrying(() => rmSync(join(journalFiles.lock(this.runDir), name), { force: true }));
      return won;
    } catch (error) {
      // A later term's holder has cleared this one away.
      if (codeOf(error) === "ENOENT") return false;
      this.release();
      throw error;
    }
  }

  #create(): boolean {
    try {
      closeQuietly(openSync(this.#path, "wx"));
      return true;
    } catch (error) {
      if (codeOf(error) === "EEXIST") return false;
      throw error;
    }
  }
}
