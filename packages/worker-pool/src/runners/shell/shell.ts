import type { Socket } from "node:net";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError } from "@blockyard/core";
import type { Attempt, CommandWork, Failure } from "@blockyard/core/protocol";
import { passingVariables } from "@blockyard/core/resources";
import { nowMs } from "../../clock.js";
import { PROCESSES } from "../../probe/limits.js";
import type { ManagerContext } from "../../workers/context.js";
import {
  type Death,
  describeDeath,
  diedOfWarning,
  killedForMemory,
  lostToWarning,
  outcomeOfDeath,
  SIGNAL_SPREAD_MS,
  signalWaitMs,
} from "../../workers/death.js";
import { openPipe } from "../../workers/pipes.js";
import type { Placement } from "../../workers/placement.js";
import type { AttemptEnd, LiveAttempt, Runner, RunnerFactory } from "../../workers/runner.js";
import { makeFolders, type Paths, resolvePaths, taskVariables, withFiles } from "../../workers/surroundings.js";
import { type Launch, WarmProcess } from "../../workers/warm-process.js";
import { type Answer, Answers } from "./answers.js";
import { DRIVER, LACKS_FOLDER, PARENT } from "./driver.js";
import { removeFiles, saveFiles } from "./files.js";
import { withShellFunctions } from "./init.js";
import {
  asList,
  commandFields,
  encodeFields,
  lastingFields,
  redirectionsOf,
  type Variables,
  withOwnPid,
  withUnsetRemedy,
} from "./request.js";
import { withJsonValue } from "./value.js";

const SIGNAL_NAMES = new Map(
  Object.entries(constants.signals)
    .map(([name, number]): [number, string] => [number, name])
    .reverse(),
);

export const SHELL_RUNNERS: RunnerFactory<"command"> = {
  processes: PROCESSES.shell,
  warming: "its init to finish",
  keyOf: ({ init }) => init ?? "",
  create: ({ init }, placement, context) => new Shell(init, placement, context),
};

/** Runs commands from a warm bash, which forks several times faster than Node can. */
class Shell implements Runner {
  readonly process: WarmProcess;
  readonly batchSize: number = 1;
  isTidying = false;

  readonly #context: ManagerContext;
  readonly #requests: Socket | undefined;
  readonly #answers: Answers;
  /** The fields that the shell holds already. It reads a byte at a time, so they are not sent again. */
  #held: readonly string[] = [];
  readonly #init: string;
  #pid = 0;
  #isWarm = false;
  #onAnswer: ((answer: Answer | undefined) => void) | undefined;

  constructor(init: string | undefined, placement: Placement, context: ManagerContext) {
    this.#init = init ?? "";
    this.#context = context;
    this.#answers = new Answers(openPipe(), (answer) => this.#onAnswer?.(answer));
    const launch: Launch = {
      argv: shellCommand(),
      stdio: (out, err) => ["ignore", out, err, "pipe", this.#answers.writer],
    };
    try {
      this.process = new WarmProcess(launch, placement, context);
    } catch (error) {
      this.#answers.close();
      throw error;
    }
    this.#requests = this.process.child.stdio?.[3] as Socket | undefined;
    this.#requests?.on("error", () => {});
    void this.process.died.then(() => this.#onAnswer?.(undefined));
  }

  async start(): Promise<boolean> {
    this.#pid = (await this.#ask(""))?.pid ?? 0;
    return this.#pid > 0;
  }

  isWarmFor(): boolean {
    return this.#isWarm;
  }

  async warm(): Promise<AttemptEnd | undefined> {
    const answer = await this.#ask(encodeFields([`i${withShellFunctions(this.#init)}`]));
    if (answer) {
      this.#isWarm = true;
      this.process.appointLauncher(answer.pid, this.#pid);
      this.process.keepResidents();
      await this.process.takeOutput();
      return undefined;
    }
    const outcome = await outcomeOfDeath(this.process, 0, this.#context);
    if (outcome.output?.exitCode === undefined || outcome.failure?.code === "NODE_LOST") return outcome;
    const message = `The task's init exited with code ${outcome.output.exitCode}`;
    return { ...outcome, failure: { code: "COMMAND_FAILED", message } };
  }

  canBatch(): boolean {
    return false;
  }

  async run(
    attempts: readonly LiveAttempt[],
    _: number,
    placement: Placement,
    report: (outcome: AttemptEnd) => void,
  ): Promise<void> {
    this.isTidying = false;
    const { attempt } = attempts[0] as LiveAttempt;
    const { surroundings = {}, files, value } = attempt.work as CommandWork;
    const paths = resolvePaths(surroundings, this.#context.workDir);
    const hasFiles = paths.stdout !== undefined || paths.stderr !== undefined;
    const saved = files && (await saveFiles(files, this.#context));
    let outcome: AttemptEnd;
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
    if (hasFiles && outcome.output) {
      outcome = { ...outcome, output: await withFiles(outcome.output, paths, outcome.failure !== undefined) };
    }
    if (value) outcome = await withJsonValue(outcome, surroundings.appendAt);
    report(withUnsetRemedy(outcome));
  }

  collect(): void {}

  async close(): Promise<void> {
    await this.process.close();
    this.#answers.close();
  }

  async #execute(
    attempt: Attempt,
    env: Variables | undefined,
    paths: Paths,
    placement: Placement,
  ): Promise<AttemptEnd> {
    const request = this.#requestFor(attempt, env, paths, placement);
    this.process.expectTask();
    let startedAtMs = nowMs();
    let answer = await this.#ask(request);
    // Most folders are there already, and the shell can tell that far more cheaply than a `mkdir` can.
    if (answer?.status === LACKS_FOLDER) {
      await makeFolders(paths);
      startedAtMs = nowMs();
      answer = await this.#ask(request);
    }
    if (answer?.status === LACKS_FOLDER) {
      const problem = "The folder of its `cwd`, `stdout` or `stderr` was made, and then was not there";
      throw new BlockyardError("TASK_FAILED", `${problem}. Check that no other task removes it`);
    }
    const ms = nowMs() - startedAtMs;
    if (!answer) return outcomeOfDeath(this.process, ms, this.#context);
    this.isTidying = true;
    const ending = endingOf(answer.status);
    let failure = answer.status === 0 ? undefined : this.#failureOf(ending);
    if (this.process.hasStrays(answer.pid)) await this.process.endStrays(attempt.name);
    if (diedOfWarning(ending)) failure = (await lostToWarning(this.#context, startedAtMs)) ?? failure;
    const holdMs = ending.signal === "SIGTERM" ? SIGNAL_SPREAD_MS : signalWaitMs(ms);
    if (holdMs > 0) await sleep(holdMs);
    if (this.process.death?.signal === "SIGTERM") return outcomeOfDeath(this.process, ms, this.#context);
    if (this.process.gone) await this.process.gone;
    const isExact = attempt.work.kind === "command" && attempt.work.exactOutput;
    const output = Object.assign(await this.process.takeOutput(isExact), ending);
    return failure ? { ms, output, failure } : { ms, output };
  }

  #failureOf(ending: Death): Failure {
    const message = `The command ${describeDeath(ending)}`;
    return killedForMemory(ending, this.#context.kernelKills) ?? { code: "COMMAND_FAILED", message };
  }

  #requestFor(attempt: Attempt, env: Variables | undefined, paths: Paths, placement: Placement): string {
    const work = attempt.work as CommandWork;
    const own = taskVariables(attempt.name, attempt.number, placement.memory);
    let command = withOwnPid(work);
    if (work.wrapper?.length) {
      const all = { ...placement.environment, BLOCKYARD_BLOCK: this.#context.block, ...own, ...env };
      command = [...passingVariables(work.wrapper, Object.keys(all)), ...asList(work.command)];
    }
    const lasting = lastingFields(command, own, redirectionsOf(paths, work.surroundings?.appendAt !== undefined));
    const fields = lasting.concat(commandFields(command, env, paths, this.process.findsStraysByGroup));
    const request = encodeFields(fields, this.#held);
    this.#held = lasting;
    return request;
  }

  /** Resolves to nothing if the shell dies first. */
  #ask(request: string): Promise<Answer | undefined> {
    if (this.process.gone) return Promise.resolve(undefined);
    this.#requests?.write(request);
    return new Promise((resolve) => {
      this.#onAnswer = resolve;
    });
  }
}

function shellCommand(): string[] {
  const { BASH_ENV: file } = process.env;
  // The site's start-up file is for the warm shell alone, and is read once.
  const [hide, show] = file
    ? [
        ["env", "-u", "BASH_ENV"],
        ["env", `BASH_ENV=${file}`],
      ]
    : [[], []];
  return [...hide, "bash", "-c", PARENT, "bash", ...show, "bash", "-c", DRIVER, "bash"];
}

/** A shell reports a signal as 128 plus its number, and cannot tell that from an exit with the same code. */
function endingOf(status: number): Death {
  const signal = SIGNAL_NAMES.get(status - 128);
  return signal ? { exitCode: status, signal } : { exitCode: status };
}
