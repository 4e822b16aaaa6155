import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { BlockyardError, formatMemory, messageOf, shellJoin } from "@blockyard/core";
import { joinPickles, MAX_PAYLOAD_BYTES, runFiles, sharedOf, type Work } from "@blockyard/core/protocol";
import type { ManagerContext } from "../../workers/context.js";
import type { Placement } from "../../workers/placement.js";
import type { AttemptEnd, LiveAttempt, Runner } from "../../workers/runner.js";
import type { WarmProcess } from "../../workers/warm-process.js";
import { SHELL_RUNNERS } from "../shell/shell.js";
import { withInterpreterRemedy, withoutOwnFrames } from "./caller.js";
import { AnswerDecoder, encodeRequest, type PythonAnswer, workOf } from "./messages.js";
import { stageWorker, workerCommand } from "./stage.js";

type RankLaunch = NonNullable<Work<"python">["launch"]>;

/**
 * Runs a call on every rank, as a command of a warm shell. MPI cannot start twice in a process, so each call has new
 * ones. They find the call, and leave their answers, in a folder that the block's nodes share.
 */
export class PythonRanks implements Runner {
  readonly process: WarmProcess;
  readonly batchSize: number = 1;

  readonly #shell: Runner;
  readonly #context: ManagerContext;
  #removing: Promise<void> = Promise.resolve();

  constructor(init: string | undefined, placement: Placement, context: ManagerContext) {
    this.#shell = SHELL_RUNNERS.create({ kind: "command", command: "", init }, placement, context);
    this.#context = context;
    this.process = this.#shell.process;
  }

  get isTidying(): boolean {
    return this.#shell.isTidying;
  }

  start(): Promise<boolean> {
    return this.#shell.start();
  }

  isWarmFor(live: LiveAttempt): boolean {
    return this.#shell.isWarmFor(live);
  }

  warm(live: LiveAttempt): Promise<AttemptEnd | undefined> {
    return this.#shell.warm(live);
  }

  canBatch(): boolean {
    return false;
  }

  async run(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    placement: Placement,
    report: (outcome: AttemptEnd) => void,
  ): Promise<void> {
    const live = attempts[0] as LiveAttempt;
    const { interpreter, launch } = workOf(live);
    const { work: launcher, ranks } = launch as RankLaunch;
    const { runDir, block, uniqueName } = this.#context;
    const folder = join(runFiles.block(runDir, block), "files", uniqueName());
    try {
      await stageWorker(interpreter, this.#context);
      await this.#saveRequest(live, folder);
      const command = `${launcher.command} ${shellJoin([...workerCommand(interpreter, runDir), folder])}`;
      const attempt = { ...live.attempt, work: { ...launcher, kind: "command", command } as const };
      let launched: AttemptEnd = { ms: 0 };
      await this.#shell.run([{ ...live, attempt }], untilMs, placement, (outcome) => {
        launched = withoutOwnFrames(outcome);
      });
      const answers = await readAnswers(folder);
      report(
        outcomeOfRanks(answers.size > 0 ? launched : withInterpreterRemedy(launched, interpreter), answers, ranks),
      );
    } finally {
      // A shared file system is slow, and neither the outcome nor the next task need wait for it.
      this.#removing = this.#removing.then(() => rm(folder, { recursive: true, force: true })).catch(() => {});
    }
  }

  collect(): boolean {
    return true;
  }

  async close(): Promise<void> {
    await Promise.all([this.#shell.close(), this.#removing]);
  }

  async #saveRequest(live: LiveAttempt, folder: string): Promise<void> {
    const { shared } = this.#context;
    const values = new Map<string, Uint8Array>();
    for (const value of sharedOf(workOf(live))) values.set(value.id, await shared.read(value));
    const parts = encodeRequest({ type: "batch", attempts: [live], source: ({ id }) => values.get(id) as Uint8Array });
    try {
      await mkdir(folder, { recursive: true });
      await writeFile(join(folder, "request"), parts);
    } catch (error) {
      throw new BlockyardError("TASK_FAILED", `Could not save the task's arguments in ${folder}: ${messageOf(error)}`);
    }
  }
}

/** By rank. */
async function readAnswers(folder: string): Promise<Map<number, PythonAnswer>> {
  const answers = new Map<number, PythonAnswer>();
  let bytes = 0;
  for (const name of await readdir(folder)) {
    if (!/^\d+$/.test(name)) continue;
    const file = await readFile(join(folder, name));
    bytes += file.length;
    if (bytes > MAX_PAYLOAD_BYTES) {
      const problem = `The ranks' values take over ${formatMemory(Math.floor(MAX_PAYLOAD_BYTES / 2 ** 20))} together`;
      throw new BlockyardError("PAYLOAD_TOO_LARGE", `${problem}. Return the bulk from one rank, or write it to a file`);
    }
    const answer = new AnswerDecoder().push(file);
    if (answer) answers.set(Number(name), answer);
  }
  return answers;
}

function outcomeOfRanks(launched: AttemptEnd, answers: ReadonlyMap<number, PythonAnswer>, ranks: number): AttemptEnd {
  if (launched.failure?.code === "NODE_LOST") return launched;
  // The first to fail is the cause, and the others have often only lost it.
  const [first] = [...answers]
    .filter(([, { last }]) => last?.failure)
    .sort(([, a], [, b]) => (a.at ?? 0) - (b.at ?? 0));
  const raised = first?.[1].last?.failure;
  if (raised) return { ...launched, failure: { ...raised, message: `${raised.message} (rank ${first[0]})` } };
  if (launched.failure) return launched;
  const values = Array.from({ length: ranks }, (_, rank) => answers.get(rank)?.last?.value);
  if (!values.includes(undefined)) return { ...launched, value: joinPickles(values as Uint8Array[]) };
  const remedy = "It must return from the function, and its node must see the run directory";
  const message = `Rank ${values.indexOf(undefined)} ended without a value. ${remedy}`;
  return { ...launched, failure: { code: "WORKER_CRASHED", message } };
}
