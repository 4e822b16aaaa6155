import { AsyncLocalStorage } from "node:async_hooks";
import { readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { nextTick } from "node:process";
import {
  type Code,
  decodePayload,
  encodeValue,
  type Failure,
  MAX_PAYLOAD_BYTES,
  type Payload,
  payloadBytes,
} from "@blockyard/core/protocol";
import { Connection } from "@blockyard/runtime/connection";
import { nowMs } from "../../clock.js";
import { CHANNEL_FD, LOG_FD } from "../../workers/batch-runner.js";
import { readInto } from "../../workers/pipes.js";
import { appendResult } from "../../workers/result-log.js";
import type { AttemptEnd } from "../../workers/runner.js";
import {
  describe,
  failureOfCall,
  failureOfClone,
  failureOfLoad,
  failureOfSize,
  failureOfUncaught,
  NEVER_SETTLES,
} from "./failures.js";
import { Garbage } from "./garbage.js";
import { type Callable, type Loaded, loadFunction, loadModule } from "./load.js";
import type { Batch, Calls, FromWorker, ToWorker } from "./messages.js";
import { Stage } from "./stage.js";
import { type Traces, watchTraces } from "./traces.js";

const READ_BYTES = 2 ** 16;

/** One call. It follows the timers and promises that the call makes, which may outlive it. */
interface Invocation {
  readonly name: string;
  ended: boolean;
}

/** The program of a process that runs calls, one at a time. */
export class CallWorker {
  readonly #socket: Socket;
  readonly #channel: Connection<ToWorker, FromWorker>;
  readonly #codes = new Map<number, Loaded>();
  readonly #garbage: Garbage = new Garbage();
  readonly #stage: Stage = new Stage();
  readonly #traces: Traces = watchTraces();
  readonly #invocations = new AsyncLocalStorage<Invocation>();
  /** Gives up on the promise that is being waited for. */
  #abandon: ((failure: Failure) => void) | undefined;
  #retire = false;

  constructor() {
    // A scheduler's warning, as from `sbatch --signal`, is for the calls that listen for it.
    process.on("SIGUSR2", () => {});
    // A call that signals its parent must reach its own worker, and not the manager of every task on the node.
    const kill = process.kill.bind(process);
    process.kill = (pid, signal): true => kill(Number(pid) === process.ppid ? process.pid : pid, signal);
    const exit = process.exit.bind(process);
    const buffer = Buffer.allocUnsafeSlow(READ_BYTES);
    this.#socket = readInto(CHANNEL_FD, buffer, (length) => this.#channel.receive(buffer.subarray(0, length)));
    this.#channel = new Connection(this.#socket, {
      onMessage: (message: ToWorker) => void (message.type === "load" ? this.#load(message) : this.#run(message)),
      onClose: () => exit(1),
    });
    process.exit = (code): never => {
      // What an earlier call has left behind must not end the one that is running now.
      if (this.#invocations.getStore()?.ended) throw new Error(`process.exit(${code ?? ""}) was called`);
      return exit(code);
    };
    process.on("uncaughtException", (error) => this.#onUncaught(error));
    process.on("unhandledRejection", (error) => this.#onUncaught(error));
    process.on("beforeExit", () => this.#abandon?.(NEVER_SETTLES));
  }

  async #load({ id, code }: ToWorker & { type: "load" }): Promise<void> {
    const { workDir } = this.#stage;
    if (code.type === "inline") this.#codes.set(id, loadFunction(code.source, workDir));
    else {
      this.#stage.reset();
      const failed = (failure: Failure): Loaded => ({ code, error: failure.message });
      this.#codes.set(id, await this.#wait(loadModule(code, workDir), failed));
    }
    this.#channel.send({ type: "loaded" });
  }

  async #run(batch: Batch): Promise<void> {
    for (const [id, source] of batch.sources) this.#codes.set(id, loadFunction(source, this.#stage.workDir));
    this.#garbage.beforeBatch();
    const last = await this.#runUntilNews(batch);
    // A stream that the call has corked writes on the next tick, and that output is still the call's.
    nextTick(() => this.#end(batch, last));
  }

  #end({ limitMb }: Batch, last: AttemptEnd | undefined): void {
    // Measuring memory opens a file, and libuv aborts if that gets a descriptor below 3, which a call has closed.
    if (!this.#retire) this.#garbage.afterBatch();
    // Garbage would count against the share of the next task.
    const bloated = !this.#retire && limitMb !== undefined && process.memoryUsage.rss() / 2 ** 20 > 50 + limitMb / 3;
    const { spawned } = this.#traces;
    this.#channel.send({ type: "end", last, spawned, retire: this.#retire || bloated });
  }

  /** Logs outcomes for as long as they are plain and there is time. Gives the one that it did not log. */
  async #runUntilNews(batch: Batch): Promise<AttemptEnd | undefined> {
    const { calls, untilMs } = batch;
    const traces = this.#traces;
    let left = calls.reduce((count, { args }) => count + args.length, 0);
    let startedAtMs = nowMs();
    for (const alike of calls) {
      for (const args of alike.args) {
        traces.wrote = traces.spawned = false;
        const pending = this.#call(alike, args, batch);
        const ending = pending instanceof Promise ? await pending : pending;
        traces.restoreStreams();
        this.#retire ||= traces.closed;
        const endedAtMs = nowMs();
        const ms = endedAtMs - startedAtMs;
        const isNews =
          this.#retire || this.#garbage.hasPiledUp(endedAtMs) || ending.failure || traces.wrote || traces.spawned;
        if (--left === 0 || isNews || endedAtMs >= untilMs || !appendResult(LOG_FD, ms, ending.value)) {
          return { ms, ...ending };
        }
        // The clock is read after the log is written. So once the time is up, the log shows what can have started.
        startedAtMs = nowMs();
        if (startedAtMs >= untilMs) return undefined;
      }
    }
    return undefined;
  }

  #call(calls: Calls, args: Payload, { memory, values }: Batch): Ending | Promise<Ending> {
    const loaded = this.#codes.get(calls.code) as Loaded;
    if (!loaded.call) {
      // Node remembers a failed import, so only a new process can try again.
      this.#retire ||= loaded.code.type === "module";
      return { failure: failureOfLoad(loaded.error, loaded.code) };
    }
    const invocation = { name: calls.name, ended: false };
    try {
      this.#stage.set(calls, memory);
      const value = this.#invocations.run(invocation, invoke, loaded.call, argumentsOf(args, calls, values));
      if (value instanceof Promise) return this.#finish(value, invocation, loaded.code);
      invocation.ended = true;
      return endingOf(value);
    } catch (error) {
      invocation.ended = true;
      return { failure: failureOfCall(error, loaded.code) };
    }
  }

  async #finish(value: Promise<unknown>, invocation: Invocation, code: Code): Promise<Ending> {
    const settled = value.then(endingOf, (error: unknown) => ({ failure: failureOfCall(error, code) }));
    const ending = await this.#wait<Ending>(settled, (failure) => ({ failure }));
    invocation.ended = true;
    return ending;
  }

  /** Meanwhile the socket does not keep the process alive, so that Node says if nothing else does. */
  async #wait<T>(promise: Promise<T>, failed: (failure: Failure) => T): Promise<T> {
    this.#socket.unref();
    const result = await new Promise<T>((resolve) => {
      this.#abandon = (failure) => resolve(failed(failure));
      void promise.then(resolve);
    });
    this.#abandon = undefined;
    this.#socket.ref();
    return result;
  }

  #onUncaught(error: unknown): void {
    const invocation = this.#invocations.getStore();
    this.#retire = true;
    if (this.#abandon && !invocation?.ended) {
      this.#abandon(failureOfUncaught(error));
      return;
    }
    const source = invocation ? `A task of "${invocation.name}"` : "A task";
    const message = `${source} left work behind that failed after the task had ended: ${describe(error)}`;
    this.#channel.send({ type: "notice", message });
  }
}

type Ending = Pick<AttemptEnd, "value" | "failure">;

/** Shared values are read anew for each call, so that none sees what another has done to them. */
function argumentsOf(payload: Payload, { joinsLast }: Calls, values: Batch["values"]): unknown[] {
  if (!values) return decodePayload(payload, "An argument") as unknown[];
  const resolve = (id: string): unknown => {
    const source = values[id];
    if (source === undefined) throw new Error("it holds a copy of what `share` gave. Pass that itself");
    return decodePayload(typeof source === "string" ? readFileSync(source) : source, "A shared value", resolve);
  };
  const args = decodePayload(payload, "An argument", resolve) as unknown[];
  return joinsLast ? args.with(-1, (args.at(-1) as unknown[]).flat()) : args;
}

function invoke(call: Callable, args: unknown[]): unknown {
  const value = call(...args);
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function" ? Promise.resolve(value) : value;
}

function endingOf(result: unknown): Ending {
  try {
    const value = encodeValue(result);
    return payloadBytes(value) > MAX_PAYLOAD_BYTES ? { failure: failureOfSize(payloadBytes(value)) } : { value };
  } catch (error) {
    return { failure: failureOfClone(error) };
  }
}
