import { BlockyardError, invalidTask, messageOf } from "@blockyard/core";
import { parseConfig } from "@blockyard/core/config";
import type { RunningAttempt, Settled, TaskHandle } from "@blockyard/core/engine";
import { onExit } from "@blockyard/hosts/system";
import type { RunOutcome } from "@blockyard/journal";
import { neverRan, type Run } from "@blockyard/runtime";
import * as z from "zod";
import { schedulingMethods } from "../scheduling/yard.js";
import { stopTransfers } from "../transfers/hosts.js";
import { watchResults } from "../transfers/results.js";
import { Callees } from "./callees.js";
import type { Events } from "./events.js";
import { checkItems, Mapping } from "./map.js";
import { keepWholeValue } from "./python.js";
import { errorOf, readAnyOutput, readOutput, readValue, withCause } from "./results.js";
import type { RunFolder } from "./run-folder.js";
import { Handle } from "./shared.js";
import { type ExitCause, isEnding, releaseOnExit } from "./shutdown.js";
import { Submissions } from "./submissions.js";
import { TaskPromise, Unobserved } from "./task-promise.js";
import { Templates } from "./templates.js";
import { transferMethods } from "./transfers.js";
import type { CloseOptions, ExecOptions, ExecResult, MapOptions, TaskOptions, Yard } from "./types.js";
import { callWork, checkArguments, checkCommand, commandWork } from "./work.js";

const closeSchema = z.strictObject({ cancel: z.boolean().optional() });

/** A yard, with the parts through which a client in another language submits work of its own making. */
export interface OpenYard {
  readonly yard: Yard;
  readonly run: Run;
  readonly callees: Callees;
  readonly templates: Templates;
  readonly submissions: Submissions;
  /** Throws `CLOSED`. */
  readonly checkOpen: () => void;
  /** Reads a command whose exit code is not to fail the run. */
  readonly readAnyExit: (settled: Settled) => ExecResult;
  /** Cancels every task for this reason, and releases every block. */
  readonly interrupt: (reason: string) => Promise<void>;
}

export function openYard(run: Run, folder: RunFolder, events: Events): OpenYard {
  const { coordinator } = run;
  const callees = new Callees(coordinator);
  const templates = new Templates(coordinator);
  const submissions = new Submissions(run);
  const unobserved = new Unobserved();
  let outcome: RunOutcome = "succeeded";
  /** Less those that the caller took for results. */
  let failures = 0;
  let closing = false;
  let isInterrupted = false;
  let unreadMaps = 0;
  let released: Promise<void> | undefined;

  coordinator.on("block", (block) => events.emit("block", block));
  coordinator.on("scaling", (decision) => events.emit("scaling", decision));
  coordinator.on("notice", (notice) => {
    folder.keepIfNamed(notice);
    events.notify(notice);
  });
  const withdrawRelease = releaseOnExit((cause) => interrupt(describeExit(cause)).catch(warn));
  const withdrawAbandon = onExit(() => folder.abandon());
  run.onSettled = observe;
  const { executors, workDir: localDir } = run.places;
  const countSetbacks = watchResults(run, { executors, localDir, notify: (message) => events.notify({ message }) });
  run.onLost = (error) => void release(error).catch(reportLater);
  const onStopped = (): void => void interrupt("`blockyard cancel` ended the run").catch(reportLater);
  if (run.stopped.aborted) onStopped();
  else run.stopped.addEventListener("abort", onStopped);

  function observe(settled: Settled, name: string, key: string | undefined): void {
    if (isEnding()) return;
    submissions.checkDrained();
    const { state, output, attempts, ms, executor, block, node } = settled;
    const error = errorOf(settled);
    if (output) folder.keepIfNamed(output);
    if (error) folder.keepIfNamed(error);
    if (state === "failed" && error?.code !== "LIMIT_REACHED") failures++;
    else if (state === "failed" && failures === 0 && outcome === "succeeded") outcome = "limit";
    if (!events.isHeard("task")) return;
    if (error) withCause(error);
    const { cpuSeconds, peakMemoryMb } = settled.usage ?? {};
    events.emit("task", { name, key, state, error, attempts, ms, executor, block, node, cpuSeconds, peakMemoryMb });
  }

  function announce({ prepared, identity }: TaskHandle, { attempt, executor, block, node }: RunningAttempt): void {
    events.emit("start", { name: prepared.options.name, key: identity?.key, attempt, executor, block, node });
  }

  /** Managers say when attempts start only while someone listens. */
  function askForStarts(): void {
    coordinator.off("start", announce);
    if (events.isHeard("start")) coordinator.on("start", announce);
  }

  function checkOpen(): void {
    if (closing) throw closed();
  }

  function submit(fn: unknown, args: readonly unknown[] = [], options?: TaskOptions): Promise<unknown> {
    const promise = new TaskPromise(unobserved, readCallValue);
    try {
      checkOpen();
      checkArguments(args);
      const template = templates.of("submit", callees.ofFunction(fn), options);
      submissions.submit(template, callWork(template, args), options?.key, promise);
    } catch (error) {
      promise.settle(neverRan(error));
    }
    return promise;
  }

  function exec(command: unknown, options?: ExecOptions): Promise<ExecResult> {
    const promise = new TaskPromise(unobserved, options?.reject === false ? readAnyExit : readOutput);
    try {
      checkOpen();
      checkCommand(command, options);
      const template = templates.of("exec", callees.ofCommand(command), options);
      submissions.submit(template, commandWork(template, command), options?.key, promise);
    } catch (error) {
      promise.settle(neverRan(error));
    }
    return promise;
  }

  function readAnyExit(settled: Settled): ExecResult {
    const result = readAnyOutput(settled);
    if (settled.state === "failed") failures--;
    return result;
  }

  function map(fn: unknown, items: unknown, options?: MapOptions<unknown>): AsyncGenerator<unknown, void> {
    unreadMaps++;
    return readMap(fn, items, options);
  }

  async function* readMap(fn: unknown, items: unknown, options?: MapOptions<unknown>): AsyncGenerator<unknown, void> {
    unreadMaps--;
    checkOpen();
    const template = templates.of("map", callees.ofFunction(fn), options);
    checkItems(items);
    const mapping = new Mapping(run, submissions, template, { ...options });
    try {
      mapping.start(items);
      while (mapping.hasNext() || (await mapping.waitForNext())) yield mapping.takeNext();
    } finally {
      mapping.leave();
    }
  }

  async function load(module: string | URL, options?: unknown): Promise<object> {
    checkOpen();
    return callees.load(module, options, submit);
  }

  function share(value: unknown): unknown {
    checkOpen();
    return new Handle(value, coordinator);
  }

  function interrupt(reason: string): Promise<void> {
    const { running, waiting } = run.status().tasks;
    if (running + waiting > 0) outcome = "interrupted";
    // A second call must not stop the download that the first has led to.
    if (!isInterrupted) stopTransfers(executors, localDir);
    isInterrupted = true;
    return release(new BlockyardError("CANCELLED", `${reason}, so the task was cancelled`));
  }

  function release(reason: BlockyardError): Promise<void> {
    closing = true;
    released ??= (async () => {
      try {
        submissions.stopSources(reason);
        await run.close(reason);
        await folder.removeUnlessKept();
      } finally {
        withdrawRelease();
        withdrawAbandon();
        run.end({ outcome: outcome === "succeeded" && failures > 0 ? "failed" : outcome });
      }
    })();
    return released;
  }

  async function close(options: CloseOptions = {}): Promise<void> {
    const { cancel } = parseConfig(closeSchema, options, { keys: "camel" });
    closing = true;
    if (cancel) await interrupt("The yard was closed");
    else await submissions.drained();
    await release(closed());
    unobserved.throwIfAny();
    if (!cancel && unreadMaps > 0) {
      const remedy = "Loop over it: for await (const result of yard.map(…))";
      throw invalidTask(`A \`map\` was never iterated, so none of its tasks ran. ${remedy}`);
    }
  }

  const yard: Yard = {
    ...schedulingMethods(coordinator, submissions.holdings),
    ...transferMethods(executors, localDir, checkOpen, countSetbacks),
    submit: submit as Yard["submit"],
    map: map as Yard["map"],
    load: load as Yard["load"],
    exec,
    share: share as Yard["share"],
    status() {
      const { tasks, ...status } = run.status();
      const { skipped: _, ...counts } = tasks;
      return { tasks: counts, ...status };
    },
    on(event, listener) {
      events.on(event, listener);
      askForStarts();
      return yard;
    },
    off(event, listener) {
      events.off(event, listener);
      askForStarts();
      return yard;
    },
    close,
    [Symbol.asyncDispose]: () => close({ cancel: true }),
  };
  return { yard, run, callees, templates, submissions, checkOpen, readAnyExit, interrupt };
}

function readCallValue(settled: Settled, promise: object): unknown {
  keepWholeValue(promise, settled);
  return readValue(settled);
}

function closed(): BlockyardError {
  return new BlockyardError("CLOSED", "The yard is closed. Finish with it before `close`, or `start` another");
}

function describeExit(cause: ExitCause): string {
  if (cause === "idle") return "The program ended";
  return `The process got ${cause === "exception" ? "an uncaught exception" : cause}`;
}

/** The one thing that the library prints: jobs may be left, and on the way out there is no caller to reject to. */
function warn(error: unknown): void {
  process.stderr.write(`blockyard: ${messageOf(error)}\n`);
}

/** `close` rejects with the same error. */
function reportLater(): void {}
