// A dashboard here, of a run on an SSH host. Our command line there answers each line of JSON with another.
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, formatDuration, messageOf } from "@blockyard/core";
import { nowMs } from "@blockyard/hosts/system";
import type { TaskQuery } from "../report/common/find-tasks.js";
import type { Report, Reporter } from "../report/reporter.js";
import type { Target } from "../runs/target.js";
import { print } from "../view/text.js";
import type { Pointer } from "./pointer.js";
import { hostOf, RemoteRun } from "./remote-run.js";

const DEADLINE_MS = 100_000;
/** A page asks every second, which is too often to start a program on a login node. */
const RESTART_MS = 5000;

type Answer = { readonly report: Report } | { readonly problem: string };

/** The host's end. It stops when the link does. */
export async function answerQueries(reporter: Reporter): Promise<void> {
  for await (const line of createInterface({ input: process.stdin })) {
    const answer = await reporter.report(JSON.parse(line)).then(
      (report): Answer => ({ report }),
      (error: unknown): Answer => ({ problem: messageOf(error) }),
    );
    await print([`${JSON.stringify(answer)}\n`]);
  }
}

interface Session {
  readonly startedAtMs: number;
  readonly queries: PassThrough;
  readonly answers: AsyncIterator<string>;
  /** Why it gives no more answers. */
  failure?: unknown;
}

/** It logs in once, and the link mends itself. Only data comes from the host: the page and its script are ours. */
export class RemoteReporter implements Reporter {
  readonly #run: RemoteRun;
  readonly #target: Target;
  #session: Session | undefined;

  constructor(pointer: Pointer, target: Target) {
    this.#run = new RemoteRun(hostOf(pointer), pointer);
    this.#target = target;
  }

  async report(query: TaskQuery): Promise<Report> {
    // A login may wait for its user, so the deadline starts after it.
    await this.#run.host.connect(this.#run.pointer.localDir);
    const last = this.#session;
    const session = last && (!last.failure || nowMs() < last.startedAtMs + RESTART_MS) ? last : this.#start();
    if (session.failure) throw session.failure;
    session.queries.write(`${JSON.stringify(query)}\n`);
    const answered = new AbortController();
    const timeout = sleep(DEADLINE_MS, undefined, { signal: answered.signal }).catch(() => undefined);
    const line = await Promise.race([session.answers.next(), timeout]);
    answered.abort();
    if (!line || line.done) {
      session.queries.end();
      session.failure ??= this.#unreachable(`did not answer within ${formatDuration(DEADLINE_MS)}`);
      throw session.failure;
    }
    const answer: Answer = JSON.parse(line.value);
    if ("problem" in answer) throw new BlockyardError("JOURNAL_FAILED", `On ${this.#run.host.name}: ${answer.problem}`);
    return answer.report;
  }

  close(): Promise<void> {
    this.#session?.queries.end();
    return this.#run.host.close();
  }

  #start(): Session {
    const [queries, output] = [new PassThrough(), new PassThrough()];
    const answers = createInterface({ input: output })[Symbol.asyncIterator]();
    const session: Session = { startedAtMs: nowMs(), queries, answers };
    void this.#run
      .command(["dashboard", "--answer-queries"], { target: this.#target, input: queries, output })
      .then(
        (code) => this.#unreachable(`stopped answering: Blockyard there exited with ${code}`),
        (error: unknown) => error,
      )
      .then((failure) => {
        session.failure ??= failure;
        output.end();
      });
    this.#session = session;
    return session;
  }

  #unreachable(what: string): BlockyardError {
    return new BlockyardError("HOST_UNREACHABLE", `${this.#run.host.name} ${what}`);
  }
}
