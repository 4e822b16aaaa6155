import { resolve } from "node:path";
import { BlockyardError } from "@blockyard/core";
import type { CallWork, Code } from "@blockyard/core/protocol";
import { Connection } from "@blockyard/runtime/connection";
import { nodeForCalls } from "../../call-node.js";
import { PROCESSES } from "../../probe/limits.js";
import { type BatchEnd, BatchRunner } from "../../workers/batch-runner.js";
import type { ManagerContext } from "../../workers/context.js";
import { outcomeOfDeath } from "../../workers/death.js";
import type { Placement } from "../../workers/placement.js";
import type { AttemptEnd, LiveAttempt, RunnerFactory } from "../../workers/runner.js";
import type { Batch, Calls, FromWorker, ToWorker } from "./messages.js";

export const NODE_RUNNERS: RunnerFactory<"call"> = {
  processes: PROCESSES.node,
  warming: "its code to load",
  keyOf: (_, placement) => String(heapMbOf(placement)),
  create: (_, placement, context) => new Caller(placement, context),
};

/**
 * A heap's size is fixed when Node starts, so sizes are rounded up to a power of two: tasks that each ask for a
 * different amount then share a few workers. An enforced share is not rounded, since garbage would outgrow it.
 */
function heapMbOf({ heapMb, limitMb }: Placement): number | undefined {
  return limitMb ?? (heapMb && 2 ** Math.ceil(Math.log2(heapMb)));
}

/** The manager's side of a Node process that runs calls. */
class Caller extends BatchRunner<FromWorker> {
  readonly #channel: Connection<FromWorker, ToWorker> | undefined;
  /** The numbers by which the worker knows code. */
  readonly #codes = new WeakMap<Code, number>();
  #lastCode = 0;

  constructor(placement: Placement, context: ManagerContext) {
    const heap = placement.heapMb ? [`--max-old-space-size=${Math.ceil(heapMbOf(placement) as number)}`] : [];
    super([...nodeForCalls(), ...heap, context.managerPath, "--worker"], placement, context);
    this.#channel =
      this.socket &&
      new Connection(this.socket, {
        onMessage: (message: FromWorker) =>
          message.type === "notice" ? context.notify(message.message) : this.onAnswer(message),
        onClose: () => this.onSocketClosed(),
      });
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
    if (!loaded) return outcomeOfDeath(this.process, 0, this.context);
    if (code.type === "module") this.process.keepResidents();
    await this.process.takeOutput();
    return undefined;
  }

  protected takes({ attempt }: LiveAttempt): boolean {
    return attempt.work.kind === "call";
  }

  protected askToRun(
    attempts: readonly LiveAttempt[],
    untilMs: number,
    { memory, limitMb }: Placement,
  ): Promise<BatchEnd | undefined> {
    const { sources, calls, values } = this.#pack(attempts);
    const end = this.#ask({ type: "batch", sources, calls, values, untilMs, memory, limitMb });
    return end as Promise<BatchEnd | undefined>;
  }

  #pack(attempts: readonly LiveAttempt[]): Pick<Batch, "sources" | "calls" | "values"> {
    const sources: [number, string][] = [];
    const calls: Calls[] = [];
    let values: Batch["values"];
    let previous: LiveAttempt | undefined;
    for (const live of attempts) {
      const { name, number, work } = live.attempt;
      const { args, shared = [], joinsLast, surroundings } = work as CallWork;
      if (!previous || !areAlike(previous, live)) {
        const code = live.code as Code;
        if (code.type === "inline" && !this.#codes.has(code)) sources.push([this.#number(code), code.source]);
        const cwd = surroundings?.cwd && resolve(this.context.workDir, surroundings.cwd);
        calls.push({ code: this.#number(code), name, number, cwd, env: surroundings?.env, joinsLast, args: [] });
      }
      for (const value of shared) {
        values ??= {};
        values[value.id] = this.context.shared.source(value);
      }
      calls.at(-1)?.args.push(args);
      previous = live;
    }
    return { sources, calls, values };
  }

  #number(code: Code): number {
    if (!this.#codes.has(code)) this.#codes.set(code, ++this.#lastCode);
    return this.#codes.get(code) as number;
  }

  #ask(message: ToWorker): Promise<FromWorker | undefined> {
    return this.ask(() => this.#channel?.send(message));
  }
}

function areAlike({ code, attempt: a }: LiveAttempt, { code: other, attempt: b }: LiveAttempt): boolean {
  if ((a.work as CallWork).joinsLast !== (b.work as CallWork).joinsLast) return false;
  return code === other && a.name === b.name && a.number === b.number && a.work.surroundings === b.work.surroundings;
}
