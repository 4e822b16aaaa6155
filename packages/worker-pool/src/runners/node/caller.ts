import { type FileHandle, open } from "node:fs/promises";
import type { Socket } from "node:net";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, messageOf } from "@blockyard/core";
import { type CallWork, type Code, payloadBytes } from "@blockyard/core/protocol";
import { Connection } from "@blockyard/runtime/connection";
import { nodeForCalls } from "../../call-node.js";
import { nowMs } from "../../clock.js";
import { PROCESSES } from "../../probe/limits.js";
import type { ManagerContext } from "../../workers/context.js";
import { outcomeOfDeath, signalWaitMs } from "../../workers/death.js";
import { openScratchFile } from "../../workers/pipes.js";
import type { Placement } from "../../workers/placement.js";
import type { AttemptEnd, LiveAttempt, Runner, RunnerFactory } from "../../workers/runner.js";
import { makeFolders, resolvePaths, withFiles } from "../../workers/surroundings.js";
import { type Launch, STOP_GRACE_MS, WarmProcess } from "../../workers/warm-process.js";
import { type BatchEnd, type Calls, CHANNEL_FD, type FromWorker, type ToWorker } from "./messages.js";
import { ResultLog } from "./result-log.js";

const LARGEST_BATCH = 512;
const LARGEST_BATCHED_ARGUMENTS = 2 ** 16;

export const NODE_RUNNERS: RunnerFactory<"call"> = {
  processes: PROCESSES.node,
  warming: "its code to load",
  keyOf: (_, { heapMb }) => String(heapMb),
  create: (_, placement, context) => new Caller(placement, context),
};

/** The manager's side of a Node process that runs calls. */
class Caller implements Runner {
  readonly process: WarmProcess;
  /** Follows how many calls fit before a batch's deadline, so that few are sent twice. */
  batchSize = 8;
  isTidying = false;

  readonly #context: ManagerContext;
  readonly #log: ResultLog = new ResultLog(openScratchFile());
  readonly #channel: Connection<FromWorker, ToWorker> | undefined;
  /** The numbers by which the worker knows code. */
  readonly #codes = new WeakMap<Code, number>();
  #lastCode = 0;
  #onAnswer: ((answer: FromWorker | undefined) => void) | undefined;
  /** Present while a batch of several is running. */
  #report: ((outcome: AttemptEnd) => void) | undefined;

  constructor(placement: Placement, context: ManagerContext) {
    this.#context = context;
    const heap = placement.heapMb ? [`--max-old-space-size=${Math.ceil(placement.heapMb)}`] : [];
    const launch: Launch = {
      argv: [...nodeForCalls(), ...heap, context.managerPath, "--worker"],
      stdio: (out, err) => ["ignore", out, err, "pipe", this.#log.descriptor],
    };
    try {
      this.process = new WarmProcess(launch, placement, context);
    } catch (error) {
      this.#log.close();
      throw error;
    }
    const socket = this.process.child.stdio?.[CHANNEL_FD] as Socket | undefined;
    this.#channel = socket && this.#connect(socket);
    // What the worker said before it died is read first.
    void this.process.died.then(() => setImmediate(() => this.#onAnswer?.(undefined)));
  }

  isWarmFor({ code }: LiveAttempt): boolean {
    return code !== undefined && this.#lastCode > 0 && (code.type === "inline" || this.#codes.has(code));
  }

  async start(): Promise<boolean> {
    // Any answer shows that Node is up, and no call has the number 0.
    return (await this.#ask({ type: "load", id: 0, code: { type: "inline", source: "() => {}" } })) !== undefined;
  }

  async warm({ code }: LiveAttempt): Promise<AttemptEnd | undefined> {
    if (!code) throw new BlockyardError("LOAD_FAILED", "The coordinator did not send the code of this call");
    this.isTidying = false;
    const loaded = await this.#ask({ type: "load", id: this.#number(code), code });
    if (!loaded) return outcomeOfDeath(this.process, 0, this.#context);
    if (code.type === "module") this.process.keepResidents();
    await this.process.takeOutput();
    return undefined;
  }

  canBatch(live: LiveAttempt): boolean {
    const { work } = live.attempt;
    if (work.kind !== "call" || payloadBytes(work.args) > LARGEST_BATCHED_ARGUMENTS) return false;
    return !work.surroundings?.stdout && !work.surroundings?.stderr && this.isWarmFor(live);
  }

  async run(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    placement: Placement,
    report: (outcome: AttemptEnd) => void,
  ): Promise<void> {
    this.isTidying = false;
    const { surroundings } = (attempts[0] as LiveAttempt).attempt.work;
    if (!surroundings?.stdout && !surroundings?.stderr) return this.#runBatch(attempts, untilMs, placement, report);
    const paths = resolvePaths(surroundings, this.#context.workDir);
    await makeFolders(paths);
    const files = new Map<string | undefined, FileHandle>();
    let outcome: AttemptEnd = { ms: 0 };
    let problem: string | undefined;
    try {
      for (const path of new Set([paths.stdout, paths.stderr])) if (path) files.set(path, await openOutput(path));
      this.process.stdout.redirect(files.get(paths.stdout)?.fd);
      this.process.stderr.redirect(files.get(paths.stderr)?.fd);
      await this.#runBatch(attempts, untilMs, placement, (only) => {
        outcome = only;
      });
    } finally {
      // NFS may report a full quota only now.
      for (const file of files.values()) await file.close().catch((error: unknown) => (problem = messageOf(error)));
    }
    problem ??= this.process.stdout.redirectProblem ?? this.process.stderr.redirectProblem;
    if (problem && !outcome.failure) {
      const message = `Could not write the task's output file: ${problem}`;
      outcome = { ms: outcome.ms, output: outcome.output, failure: { code: "TASK_FAILED", message } };
    }
    const { output = { stdout: "", stderr: "" }, failure } = outcome;
    report({ ...outcome, output: await withFiles(output, paths, failure !== undefined) });
  }

  collect(): void {
    if (this.#report) this.#log.read(this.#report);
  }

  async close(): Promise<void> {
    await this.process.close();
    this.#log.close();
  }

  async #runBatch(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    { memory, limitMb }: Placement,
    report: (outcome: AttemptEnd) => void,
  ): Promise<void> {
    let finished = 0;
    let finishedMs = 0;
    const reportLogged = (outcome: AttemptEnd): void => {
      finished += 1;
      finishedMs += outcome.ms;
      report(outcome);
    };
    this.#report = attempts.length > 1 ? reportLogged : undefined;
    const { sources, calls } = this.#pack(attempts);
    const startedAtMs = nowMs();
    const end = (await this.#ask({ type: "batch", sources, calls, untilMs, memory, limitMb })) as BatchEnd | undefined;
    this.collect();
    this.#report = undefined;
    if (!end) return report(await outcomeOfDeath(this.process, nowMs() - startedAtMs - finishedMs, this.#context));
    this.isTidying = true;
    this.#log.tidy();
    if (finished + 1 < attempts.length) this.batchSize = finished + 2;
    else if (attempts.length >= this.batchSize) this.batchSize = Math.min(this.batchSize * 2, LARGEST_BATCH);

    // A module may think that it still has the process that was ended, so its worker goes too.
    const hasStrays = end.spawned && this.process.hasStrays();
    const retire = (hasStrays && (await this.process.endStrays(attempts[finished]?.attempt.name ?? ""))) || end.retire;
    if (end.last && signalWaitMs(end.last.ms) > 0) await sleep(signalWaitMs(end.last.ms));
    if (retire && !this.process.gone) this.process.end(STOP_GRACE_MS);
    if (this.process.gone) await this.process.gone;
    if (!end.last) return;
    const output = await this.process.takeOutput();
    report(output.stdout || output.stderr ? { ...end.last, output } : end.last);
  }

  #pack(attempts: readonly LiveAttempt[]): { sources: [number, string][]; calls: Calls[] } {
    const sources: [number, string][] = [];
    const calls: Calls[] = [];
    let previous: LiveAttempt | undefined;
    for (const live of attempts) {
      const { name, number, work } = live.attempt;
      if (!previous || !areAlike(previous, live)) {
        const code = live.code as Code;
        if (code.type === "inline" && !this.#codes.has(code)) sources.push([this.#number(code), code.source]);
        const cwd = work.surroundings?.cwd && resolve(this.#context.workDir, work.surroundings.cwd);
        calls.push({ code: this.#number(code), name, number, cwd, env: work.surroundings?.env, args: [] });
      }
      calls.at(-1)?.args.push((work as CallWork).args);
      previous = live;
    }
    return { sources, calls };
  }

  #number(code: Code): number {
    if (!this.#codes.has(code)) this.#codes.set(code, ++this.#lastCode);
    return this.#codes.get(code) as number;
  }

  /** Resolves to nothing if the worker dies first. */
  #ask(message: ToWorker): Promise<FromWorker | undefined> {
    if (this.process.gone) return Promise.resolve(undefined);
    this.#channel?.send(message);
    return new Promise((answer) => {
      this.#onAnswer = answer;
    });
  }

  #connect(socket: Socket): Connection<FromWorker, ToWorker> {
    return new Connection(socket, {
      onMessage: (message: FromWorker) =>
        message.type === "notice" ? this.#context.notify(message.message) : this.#onAnswer?.(message),
      // Usually it is dying. If instead a task has spoilt the socket, nothing more would ever be heard.
      onClose: () => setTimeout(() => this.process.gone ?? this.process.end(0), STOP_GRACE_MS).unref(),
    });
  }
}

function areAlike({ code, attempt: a }: LiveAttempt, { code: other, attempt: b }: LiveAttempt): boolean {
  return code === other && a.name === b.name && a.number === b.number && a.work.surroundings === b.work.surroundings;
}

function openOutput(path: string): Promise<FileHandle> {
  return open(path, "w").catch((error: unknown) => {
    throw new BlockyardError("TASK_FAILED", `Could not open the task's output file: ${messageOf(error)}`);
  });
}
