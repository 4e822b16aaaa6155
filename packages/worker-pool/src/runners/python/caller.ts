import { hostname } from "node:os";
import { type Interpreter, sharedOf } from "@blockyard/core/protocol";
import { type BatchEnd, BatchRunner, CHANNEL_FD, LOG_FD } from "../../workers/batch-runner.js";
import type { ManagerContext } from "../../workers/context.js";
import { outcomeOfDeath } from "../../workers/death.js";
import type { Placement } from "../../workers/placement.js";
import type { AttemptEnd, LiveAttempt } from "../../workers/runner.js";
import { withShellFunctions } from "../shell/init.js";
import { AnswerDecoder, encodeRequest, type PythonAnswer, type PythonRequest, workOf } from "./messages.js";
import { stageWorker, workerCommand } from "./stage.js";

const EMPTY_ANSWER = String.raw`printf '\2\0\0\0\0\0\0\0{}' >&${CHANNEL_FD}`;

/**
 * Runs the init in `$1`, and becomes the rest of its arguments. It answers before the init and after it, and waits for
 * a line in between, by when the worker's file is there. It is one line, so that the init's line numbers hold.
 */
const LAUNCH = [
  "trap : USR1 USR2",
  EMPTY_ANSWER,
  `TMOUT= read -r -u ${CHANNEL_FD} || exit`,
  '__by_init=$1 __by_home=$PWD; shift; __by_argv=("$@"); set --',
  "set -eo pipefail",
  `eval "$__by_init" ${CHANNEL_FD}>&- ${LOG_FD}>&-`,
  "set +aeuxv",
  'builtin cd -- "$__by_home"',
  EMPTY_ANSWER,
  // Fortran would keep what it prints until the worker ends.
  "export GFORTRAN_UNBUFFERED_PRECONNECTED=${GFORTRAN_UNBUFFERED_PRECONNECTED-y}",
  'exec -- "${__by_argv[@]}"',
].join("; ");

/** The manager's side of a Python process that runs calls. */
export class PythonCaller extends BatchRunner<PythonAnswer> {
  readonly #interpreter: Interpreter;
  /** Of the tasks that have had their imports. A program may make a new closure for every call. */
  readonly #warmNames = new Set<string>();
  #hasPython = false;

  constructor(interpreter: Interpreter, placement: Placement, context: ManagerContext) {
    const init = withShellFunctions(interpreter.init ?? "");
    super(["bash", "-c", LAUNCH, "bash", init, ...workerCommand(interpreter, context.runDir)], placement, context);
    this.#interpreter = interpreter;
    const decoder = new AnswerDecoder();
    this.socket?.on("error", () => {}).on("close", () => this.onSocketClosed());
    this.socket?.on("data", (bytes: Buffer) => {
      try {
        const answer = decoder.push(bytes);
        if (answer) this.onAnswer(answer);
      } catch {
        this.socket?.destroy();
      }
    });
  }

  async start(): Promise<boolean> {
    return (await this.ask(() => {})) !== undefined;
  }

  isWarmFor({ attempt }: LiveAttempt): boolean {
    return this.#warmNames.has(attempt.name);
  }

  async warm(live: LiveAttempt): Promise<AttemptEnd | undefined> {
    this.isTidying = false;
    const isFirst = !this.#hasPython;
    if (isFirst) {
      await stageWorker(this.#interpreter, this.context);
      if (!(await this.ask(() => this.socket?.write("\n")))) return this.#outcomeOfInit();
      this.#hasPython = true;
    }
    await this.context.shared.writing(sharedOf(workOf(live)));
    const loaded = await this.#ask({ type: "load", attempts: [live] });
    if (!loaded) return this.#outcomeOfLoad(isFirst);
    if (loaded.last) {
      await this.process.end(0);
      return loaded.last;
    }
    this.#warmNames.add(live.attempt.name);
    this.process.keepResidents();
    await this.process.takeOutput();
    return undefined;
  }

  override run(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    placement: Placement,
    report: (outcome: AttemptEnd) => void,
  ): Promise<void> {
    return super.run(attempts, untilMs, placement, (outcome) => report(withoutOwnFrames(outcome)));
  }

  protected takes(live: LiveAttempt): boolean {
    const { work } = live.attempt;
    if (work.kind !== "python" || work.launch) return false;
    const [one, other] = [work.interpreter, this.#interpreter];
    const isSame = one.program === other.program && one.init === other.init && one.version === other.version;
    return isSame && one.modules?.id === other.modules?.id;
  }

  protected async askToRun(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    { memory, limitMb }: Placement,
  ): Promise<BatchEnd | undefined> {
    const stage = { workDir: this.context.workDir, memory };
    const answer = await this.#ask({ type: "batch", attempts, untilMs, limitMb, stage });
    return answer?.helpers ? { ...answer, spawned: true } : answer;
  }

  #ask(request: Omit<PythonRequest, "source">): Promise<PythonAnswer | undefined> {
    const parts = encodeRequest({ ...request, source: (value) => this.context.shared.source(value) });
    return this.ask(() => {
      // Many small parts cost less as one, and a large one is better not copied.
      const isSmall = parts.every(({ length }) => length <= 2 ** 16);
      for (const part of isSmall ? [Buffer.concat(parts)] : parts) this.socket?.write(part);
    });
  }

  async #outcomeOfInit(): Promise<AttemptEnd> {
    const outcome = await outcomeOfDeath(this.process, 0, this.context);
    if (outcome.output?.exitCode === undefined || outcome.failure?.code === "NODE_LOST") return outcome;
    const message = `The task's init exited with code ${outcome.output.exitCode}`;
    return { ...outcome, failure: { code: "COMMAND_FAILED", message } };
  }

  async #outcomeOfLoad(isFirst: boolean): Promise<AttemptEnd> {
    const outcome = await outcomeOfDeath(this.process, 0, this.context);
    return withoutOwnFrames(isFirst ? withInterpreterRemedy(outcome, this.#interpreter) : outcome);
  }
}

/** A crash prints the stack with the user's line first, and a summary shows only the end of stderr. */
export function withoutOwnFrames(outcome: AttemptEnd): AttemptEnd {
  const { failure, output } = outcome;
  if (!failure || !output) return outcome;
  const stderr = output.stderr.replace(/^ {2}File "(?:.*\/blockyard_worker\.py|<frozen .*)", line \d+ in .*\n/gm, "");
  return { ...outcome, output: { ...output, stderr } };
}

/** Says so if a worker that never answered has ended for want of a Python that it can run on. */
export function withInterpreterRemedy(outcome: AttemptEnd, { program = "python3" }: Interpreter): AttemptEnd {
  const { exitCode, stderr = "" } = outcome.output ?? {};
  if (exitCode === undefined || outcome.failure?.code === "NODE_LOST") return outcome;
  const isTooOld = /blockyard_worker\.py/.test(stderr) && /^(?:Syntax|Import|Type)Error/m.test(stderr);
  if (!isTooOld && exitCode !== 126 && exitCode !== 127) return outcome;
  const problem = isTooOld ? `${program} on ${hostname()} is older than 3.9` : `${hostname()} cannot run ${program}`;
  const remedy = "Load a Python of 3.9 or later in `init`, or name one in `python`";
  return { ...outcome, failure: { code: "LOAD_FAILED", message: `${problem}. ${remedy}` } };
}
