import { randomUUID } from "node:crypto";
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
import { CommandBatch } from "./batch.js";
import { DECLINED, DRIVER, LACKS_FOLDER, PARENT } from "./driver.js";
import { removeFiles, saveFiles } from "./files.js";
import { withShellFunctions } from "./init.js";
import { orphanList } from "./orphan-list.js";
import { Pace } from "./pace.js";
import {
  asList,
  commandFields,
  encodeBatch,
  encodeCall,
  encodeFields,
  isBareProgram,
  lastingFields,
  redirectionsOf,
  STOP_BATCH,
  type Variables,
  withOwnPid,
  withUnsetRemedy,
} from "./request.js";
import { giveUpSpawners, SPAWNER_START_MS, spawnerCommand } from "./spawner.js";
import { withJsonValue } from "./value.js";

const SIGNAL_NAMES = new Map(
  Object.entries(constants.signals)
    .map(([name, number]): [number, string] => [number, name])
    .reverse(),
);

/** The shell reads all of a batch before it starts on the first command. */
const FULL_BATCH_CHARACTERS = 2 ** 14;

export const SHELL_RUNNERS: RunnerFactory<"command"> = {
  processes: PROCESSES.shell,
  warming: "its init to finish",
  keyOf: ({ init }) => init ?? "",
  create: ({ init }, placement, context) => new Shell(init, placement, context),
};

type Finish = (attempt: Attempt, outcome: AttemptEnd) => Promise<void>;

/** Runs commands from a warm bash, which forks several times faster than Node can. */
class Shell implements Runner {
  readonly process: WarmProcess;
  isTidying = false;

  readonly #context: ManagerContext;
  readonly #requests: Socket | undefined;
  readonly #answers: Answers;
  /** The fields that the shell holds already. It reads a byte at a time, so they are not sent again. */
  #held: readonly string[] = [];
  readonly #init: string;
  #pid = 0;
  #hasRunInit = false;
  readonly #pace = new Pace();
  readonly #halfDivider: string = randomUUID();
  #batch: CommandBatch | undefined;
  /** Not after an init or a start-up file, whose work Python might not pass on, and a new shell would repeat. */
  #mayBecomeSpawner: boolean;
  #onAnswer: ((answer: Answer | undefined) => void) | undefined;

  constructor(init: string | undefined, placement: Placement, context: ManagerContext) {
    this.#init = init ?? "";
    this.#mayBecomeSpawner = !init && !process.env.BASH_ENV;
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

  get batchSize(): number {
    return this.#pace.batchSize;
  }

  async start(): Promise<boolean> {
    this.#pid = (await this.#ask(""))?.pid ?? 0;
    return this.#pid > 0;
  }

  isWarmFor(): boolean {
    return this.#hasRunInit && !this.#pace.wantsBatches && !(this.#pace.wantsSpawner && this.#mayBecomeSpawner);
  }

  /** First the init. Later on, the move to batches and then to the spawner. */
  async warm(): Promise<AttemptEnd | undefined> {
    this.isTidying = false;
    if (!this.#hasRunInit) return this.#runInit();
    if (this.#pace.wantsBatches) this.#pace.noteCanBatch(await this.#prepareForBatches());
    else await this.#becomeSpawner();
    return undefined;
  }

  canBatch({ attempt }: LiveAttempt): boolean {
    const { work, ranks } = attempt;
    if (this.batchSize === 1 || work.kind !== "command") return false;
    // A value in a file is read afterwards, by when a later command might have changed it.
    if (work.value && work.surroundings?.stdout) return false;
    return (work.init ?? "") === this.#init && !work.files && !ranks;
  }

  async run(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    placement: Placement,
    report: (outcome: AttemptEnd) => void,
  ): Promise<void> {
    this.isTidying = false;
    const finish: Finish = async (attempt, outcome) => {
      this.#pace.note(outcome);
      report(await this.#completed(attempt, outcome));
    };
    const { attempt } = attempts[0] as LiveAttempt;
    if (attempts.length > 1) await this.#runBatch(attempts, untilMs, placement, finish);
    else await this.#runAlone(attempt, placement, finish);
    this.isTidying = true;
    this.#pace.update();
  }

  collect(): boolean {
    // The word to stop counts only once it has left this process.
    return !this.#batch || (this.#batch.collect() && !this.#requests?.writableLength);
  }

  async close(): Promise<void> {
    await this.process.close();
    this.#answers.close();
  }

  async #runInit(): Promise<AttemptEnd | undefined> {
    const answer = await this.#ask(encodeFields([`i${withShellFunctions(this.#init)}`]));
    if (answer) {
      this.#hasRunInit = true;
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

  async #runAlone(attempt: Attempt, placement: Placement, finish: Finish): Promise<void> {
    const { files } = attempt.work as CommandWork;
    const saved = files && (await saveFiles(files, this.#context));
    let outcome: AttemptEnd | undefined;
    try {
      const request = this.#requestFor(attempt, placement, saved);
      this.process.expectTask();
      let startedAtMs = nowMs();
      let answer = await this.#ask(request);
      // Most folders are there already, and the shell can tell that far more cheaply than a `mkdir` can.
      if (answer?.status === LACKS_FOLDER) {
        await makeFolders(this.#pathsOf(attempt));
        startedAtMs = nowMs();
        answer = await this.#ask(request);
      }
      if (answer?.status === LACKS_FOLDER) {
        const problem = "The folder of its `cwd`, `stdout` or `stderr` was made, and then was not there";
        throw new BlockyardError("TASK_FAILED", `${problem}. Check that no other task removes it`);
      }
      outcome = await this.#outcomeOf(attempt, answer, startedAtMs);
    } finally {
      if (saved) await removeFiles(saved);
    }
    if (outcome) await finish(attempt, outcome);
  }

  /** Those that get no outcome have not started. */
  async #runBatch(
    offered: readonly LiveAttempt[],
    untilMs: number,
    placement: Placement,
    finish: Finish,
  ): Promise<void> {
    const attempts = offered.map(({ attempt }) => attempt);
    const requests = this.#requestsFor(attempts, placement);
    const batch = new CommandBatch(this.process, {
      divider: Buffer.from(this.#halfDivider.repeat(2)),
      isExact: (attempts[0]?.work as CommandWork | undefined)?.exactOutput,
      untilMs,
      stop: () => this.#requests?.write(STOP_BATCH),
      onSuccess: (index, outcome) => finish(attempts[index] as Attempt, outcome),
    });
    this.#batch = batch;
    const startedAtMs = nowMs();
    const answer = await this.#ask(encodeBatch(requests, Date.now() + 1 + untilMs - startedAtMs));
    const isEarly = nowMs() < untilMs;
    if (!answer) {
      // The launcher may outlive the process that has died, and end one more command.
      batch.collect();
      await this.process.gone;
    }
    await batch.end();
    this.#batch = undefined;
    if (batch.ended === requests.length) return;
    this.#held = [];
    const last = attempts[batch.ended] as Attempt;
    const outcome = await this.#outcomeOf(last, answer, startedAtMs + batch.endedMs);
    if (outcome) await finish(last, outcome);
    if (isEarly) this.#pace.noteCutShort();
  }

  /** For as many of the attempts as can share a batch. One that is refused gets its failure when it comes first. */
  #requestsFor(attempts: readonly Attempt[], placement: Placement): string[] {
    const requests: string[] = [];
    const isExact = ({ work }: Attempt): boolean => !!(work as CommandWork).exactOutput;
    let characters = 0;
    for (const attempt of attempts) {
      if (characters > FULL_BATCH_CHARACTERS || isExact(attempt) !== isExact(attempts[0] as Attempt)) break;
      try {
        requests.push(this.#requestFor(attempt, placement));
      } catch (error) {
        if (requests.length === 0) throw error;
        break;
      }
      characters += requests.at(-1)?.length ?? 0;
    }
    return requests;
  }

  async #prepareForBatches(): Promise<boolean> {
    const orphans = await orphanList();
    if (!orphans) return false;
    const words = [this.#halfDivider, orphans, this.process.stdout.path, this.process.stderr.path];
    return (await this.#ask(encodeCall("c", words)))?.status === 0;
  }

  async #becomeSpawner(): Promise<void> {
    this.#mayBecomeSpawner = false;
    const orphans = await orphanList();
    const words = orphans && (await spawnerCommand(this.#halfDivider, orphans));
    if (!words) return;
    this.#held = [];
    // The user's variables may stall or break a Python that passed its trial.
    const late = setTimeout(() => {
      giveUpSpawners();
      void this.process.end(0);
    }, SPAWNER_START_MS);
    // A cancel stops the process too, and is no fault of Python's.
    if (!(await this.#ask(encodeCall("x", words))) && !this.process.stopped) giveUpSpawners();
    clearTimeout(late);
  }

  /** Nothing if the command has not started, and so goes back to wait. */
  async #outcomeOf(attempt: Attempt, answer: Answer | undefined, startedAtMs: number): Promise<AttemptEnd | undefined> {
    const ms = Math.max(nowMs() - startedAtMs, 0);
    if (!answer) return outcomeOfDeath(this.process, ms, this.#context);
    this.isTidying = true;
    if (answer.status === DECLINED) {
      giveUpSpawners();
      // The worker then gets a new shell.
      await this.process.end(0);
    }
    if (answer.status < 0) return undefined;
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

  /** Adds what the task has left in its files, and its value. */
  async #completed(attempt: Attempt, ending: AttemptEnd): Promise<AttemptEnd> {
    const { surroundings = {}, value } = attempt.work as CommandWork;
    let outcome = ending;
    if ((surroundings.stdout ?? surroundings.stderr) !== undefined && outcome.output) {
      const output = await withFiles(outcome.output, this.#pathsOf(attempt), outcome.failure !== undefined);
      outcome = { ...outcome, output };
    }
    if (value) outcome = await withJsonValue(outcome, surroundings.appendAt);
    return withUnsetRemedy(outcome);
  }

  #pathsOf({ work }: Attempt): Paths {
    return resolvePaths(work.surroundings ?? {}, this.#context.workDir);
  }

  #failureOf(ending: Death): Failure {
    const message = `The command ${describeDeath(ending)}`;
    return killedForMemory(ending, this.#context.kernelKills) ?? { code: "COMMAND_FAILED", message };
  }

  /** `saved` are the variables that name its `files`. */
  #requestFor(attempt: Attempt, placement: Placement, saved?: Variables): string {
    const work = attempt.work as CommandWork;
    const env = saved ? { ...work.surroundings?.env, ...saved } : work.surroundings?.env;
    const paths = this.#pathsOf(attempt);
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
    this.#pace.noteRequest(isBareProgram(fields));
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
