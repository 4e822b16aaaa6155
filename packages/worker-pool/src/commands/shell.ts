import type { Socket } from "node:net";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Attempt, CommandWork, Failure } from "@blockyard/core/protocol/messages";
import { nowMs } from "../clock.js";
import {
  type Death,
  describeDeath,
  doubtMs,
  killedForMemory,
  outcomeOfDeath,
  SIGNAL_SPREAD_MS,
} from "../workers/death.js";
import type { Placement } from "../workers/placement.js";
import type { Outcome, Runner, Turn } from "../workers/runner.js";
import type { Site } from "../workers/site.js";
import { makeFolders, type Paths, resolvePaths, taskVariables, withFiles } from "../workers/surroundings.js";
import { WarmProcess } from "../workers/warm-process.js";
import { DRIVER } from "./driver.js";
import { removeFiles, saveFiles } from "./files.js";
import { withShellFunctions } from "./init.js";
import { commandFields, encodeFields, type Variables, withOwnPid } from "./request.js";
import { wrap } from "./wrapper.js";

const SIGNAL_NAMES = new Map(
  Object.entries(constants.signals)
    .map(([name, number]): [number, string] => [number, name])
    .reverse(),
);

interface Answer {
  readonly status: number;
  readonly pid: number;
}

/** Runs commands from a warm bash, which forks several times faster than Node can. */
export class Shell implements Runner {
  readonly process: WarmProcess;
  readonly batchSize: number = 1;
  isTidying = false;

  readonly #site: Site;
  readonly #socket: Socket | undefined;
  /** The variables that the shell holds already. It reads a byte at a time, so they are not sent again. */
  #exported: Variables = {};
  readonly #init: string;
  #isWarm = false;
  #onAnswer: ((answer: Answer | undefined) => void) | undefined;

  constructor(init: string | undefined, placement: Placement, site: Site) {
    this.#init = init ?? "";
    this.#site = site;
    const argv = ["bash", "-c", DRIVER, "bash"];
    this.process = new WarmProcess({ argv, stdio: (out, err) => ["ignore", out, err, "pipe"] }, placement, site);
    this.#socket = this.process.child.stdio?.[3] as Socket | undefined;
    this.#listen();
    void this.process.died.then(() => this.#onAnswer?.(undefined));
  }

  isWarmFor(): boolean {
    return this.#isWarm;
  }

  async warm(): Promise<Outcome | undefined> {
    const answer = await this.#ask(encodeFields([`i${withShellFunctions(this.#init)}`]));
    if (answer) {
      this.#isWarm = true;
      this.process.appointLauncher(answer.pid);
      this.process.keepResidents();
      this.process.takeOutput();
      return undefined;
    }
    const outcome = await outcomeOfDeath(this.process, 0, this.#site);
    if (outcome.output?.exitCode === undefined) return outcome;
    const message = `The task's init exited with code ${outcome.output.exitCode}`;
    return { ...outcome, failure: { code: "COMMAND_FAILED", message } };
  }

  canBatch(): boolean {
    return false;
  }

  async run(
    turns: readonly Turn[],
    _: number,
    placement: Placement,
    report: (outcome: Outcome) => void,
  ): Promise<void> {
    this.isTidying = false;
    const { attempt } = turns[0] as Turn;
    const { surroundings = {}, files } = attempt.work as CommandWork;
    const paths = resolvePaths(surroundings, this.#site.workDir);
    const hasFiles = paths.stdout !== undefined || paths.stderr !== undefined;
    if (paths.cwd || hasFiles) await makeFolders(paths);
    const saved = files && (await saveFiles(files, this.#site));
    let outcome: Outcome;
    try {
      outcome = await this.#execute(
        attempt,
        saved ? { ...surroundings.env, ...saved } : surroundings.env,
        paths,
        placement,
      );
    } finally {
      if (saved) await removeFiles(saved);
    }
    if (!hasFiles || !outcome.output) report(outcome);
    else report({ ...outcome, output: await withFiles(outcome.output, paths, outcome.failure !== undefined) });
  }

  collect(): void {}

  close(): Promise<void> {
    return this.process.close();
  }

  async #execute(attempt: Attempt, env: Variables | undefined, paths: Paths, placement: Placement): Promise<Outcome> {
    const request = this.#requestFor(attempt, env, paths, placement);
    this.process.expectTask();
    const startedAtMs = nowMs();
    const answer = await this.#ask(request);
    const ms = nowMs() - startedAtMs;
    if (!answer) return outcomeOfDeath(this.process, ms, this.#site);
    this.isTidying = true;
    const ending = endingOf(answer.status);
    const failure = answer.status === 0 ? undefined : this.#failureOf(ending);
    if (this.process.hasStrays(answer.pid)) await this.process.endStrays(attempt.name);
    const holdMs = ending.signal === "SIGTERM" ? SIGNAL_SPREAD_MS : doubtMs(ms);
    if (holdMs > 0) await sleep(holdMs);
    if (this.process.death?.signal === "SIGTERM") return outcomeOfDeath(this.process, ms, this.#site);
    if (this.process.gone) await this.process.gone;
    const output = Object.assign(this.process.takeOutput(), ending);
    return failure ? { ms, output, failure } : { ms, output };
  }

  #failureOf(ending: Death): Failure {
    const message = `The command ${describeDeath(ending)}`;
    return killedForMemory(ending, this.#site.kernelKills) ?? { code: "COMMAND_FAILED", message };
  }

  #requestFor(attempt: Attempt, env: Variables | undefined, paths: Paths, placement: Placement): string {
    const work = attempt.work as CommandWork;
    const own = taskVariables(attempt.name, attempt.number, placement.memory);
    let command = withOwnPid(work);
    if (work.wrapper?.length) {
      const all = { ...placement.environment, BLOCKYARD_BLOCK: this.#site.block, ...own, ...env };
      const wrapped = wrap(work.wrapper, work.command, all);
      command = wrapped.command;
      env = { ...wrapped.env, ...env };
    }
    const fields = commandFields(command, env, paths, this.process.findsStraysByGroup);
    for (const name in own) if (own[name] !== this.#exported[name]) fields.unshift(`g${name}=${own[name]}`);
    const request = encodeFields(fields);
    this.#exported = own;
    return request;
  }

  /** Resolves to nothing if the shell dies first. */
  #ask(request: string): Promise<Answer | undefined> {
    if (this.process.gone) return Promise.resolve(undefined);
    this.#socket?.write(request);
    return new Promise((resolve) => {
      this.#onAnswer = resolve;
    });
  }

  #listen(): void {
    let line = "";
    this.#socket?.on("error", () => {});
    this.#socket?.on("data", (bytes: Buffer) => {
      line += bytes.toString("latin1");
      if (!line.endsWith("\n")) return;
      const [status, pid] = line.split(" ");
      line = "";
      this.#onAnswer?.({ status: Number(status), pid: Number(pid) });
    });
  }
}

/** A shell reports a signal as 128 plus its number, and cannot tell that from an exit with the same code. */
function endingOf(status: number): Death {
  const signal = SIGNAL_NAMES.get(status - 128);
  return signal ? { exitCode: status, signal } : { exitCode: status };
}
