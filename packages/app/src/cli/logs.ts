import { setMaxListeners } from "node:events";
import { join } from "node:path";
import { formatCount, hasCode, invalidConfig } from "@blockyard/core";
import { STREAMS, type StreamName } from "@blockyard/core/protocol";
import { type ControlClient, connectToRun, type LiveTask, liveTasks } from "@blockyard/runtime";
import { type Command, Option } from "commander";
import { inspectRun } from "../runs/inspect.js";
import { selectTasks, type TaskFilter } from "../runs/select.js";
import { commandFor, existingRunDir } from "../runs/target.js";
import { LiveLogs } from "../view/live-logs.js";
import { blockLog, coordinatorLog, placesOf, taskLog } from "../view/logs.js";
import { oneLine, print, printable, say } from "../view/text.js";
import { endedTasksCommand, targetAndTask } from "./options.js";

const MOST_FOLLOWED = 100;
const NO_MATCH = "No task that has ended matches.";

interface LogsOptions extends TaskFilter {
  readonly runDir?: string;
  readonly block?: string;
  readonly stdout?: boolean;
  readonly stderr?: boolean;
  readonly follow?: boolean;
}

/** A pipe gets the bytes as the task wrote them. */
function* forStdout(parts: Iterable<string | Buffer>): Generator<string | Buffer> {
  for (const part of parts) yield process.stdout.isTTY ? printable(part.toString()) : part;
}

export function addLogsCommand(program: Command): void {
  endedTasksCommand(program, "logs", "print what tasks wrote, or with none chosen, the run's own log")
    .addOption(new Option("-f, --follow", "go on printing until the tasks end").conflicts(["failed", "block"]))
    .addOption(new Option("--stdout", "only the tasks' stdout, with no headings").conflicts("stderr"))
    .option("--stderr", "only the tasks' stderr, with no headings")
    .addOption(
      new Option("--block <id>", "the output of one block's job").conflicts(["where", "failed", "stdout", "stderr"]),
    )
    .action(async (first: string | undefined, second: string | undefined, options: LogsOptions): Promise<void> => {
      const { target, task } = targetAndTask(first, second, options.runDir);
      const runDir = existingRunDir(target);
      if (options.block !== undefined) {
        if (task !== undefined) throw invalidConfig("Give a task or --block, not both");
        return print(forStdout([await blockLog(runDir, options.block)]));
      }
      const only = STREAMS.find((stream) => options[stream]);
      if (task === undefined && !options.where && !options.failed && !only && !options.follow) {
        await print(forStdout(coordinatorLog(join(runDir, "coordinator.log"))));
        say(`For what tasks wrote, name one, or try: ${commandFor("logs", target, "--failed")}`);
        return;
      }
      const client = options.failed ? undefined : await connect(runDir, options.follow);
      try {
        await printLogs(runDir, client, { ...options, task }, only);
      } finally {
        client?.close();
      }
    });
}

/** The logs of ended tasks need no coordinator. */
function connect(runDir: string, isNeeded: boolean | undefined): Promise<ControlClient | undefined> {
  return connectToRun(runDir, say).catch((error: unknown) => {
    if (isNeeded || !hasCode(error, "RUN_LOCKED")) throw error;
    return void sayUnreachable(error);
  });
}

function sayUnreachable({ message }: Error): void {
  say(`${message}. Only the tasks that have ended are shown.`);
}

async function printLogs(
  runDir: string,
  client: ControlClient | undefined,
  filter: LogsOptions,
  only: StreamName | undefined,
): Promise<void> {
  const { task, where, follow } = filter;
  const live = await (client && liveTasks(client, { task, where }))?.catch((error: unknown) => {
    if (hasCode(error, "RUN_LOCKED") && !follow) return void sayUnreachable(error);
    // It has just ended, so the journal has everything.
    if (!hasCode(error, "CLOSED") || inspectRun(runDir).state !== "finished") throw error;
    return undefined;
  });
  const unended = [...(live?.values() ?? [])];
  const running = unended.filter(({ state }) => state === "running");
  const waiting = unended.filter(({ state }) => state === "waiting");
  const shown = follow ? [...running, ...waiting].slice(0, MOST_FOLLOWED) : running;
  const keys = new Set(shown.map(({ key }) => key));

  // Following a whole run does not begin with all that it has ever written.
  const skipsEnded = follow && task === undefined && !where && shown.length > 0;
  const ended = skipsEnded ? 0 : await printEnded(runDir, filter, live, only, (key) => !keys.has(key));
  if (follow && unended.length > shown.length) {
    say(`Following ${shown.length} of ${formatCount(unended.length)} tasks. Choose others by key, or with --where.`);
  }
  const missed = client ? await printUnended(new LiveLogs(client, only), shown, follow) : new Set();
  if (missed.size > 0) await printEnded(runDir, filter, live, only, (key) => missed.has(key));
  if (ended + shown.length > 0) return;
  const [first] = waiting;
  say(first ? oneLine(`${first.key} is waiting: ${first.reason}. Add --follow to wait for it.`, 1000) : NO_MATCH);
}

/** Gives how many there were. */
async function printEnded(
  runDir: string,
  filter: TaskFilter,
  live: ReadonlyMap<string, LiveTask> | undefined,
  only: StreamName | undefined,
  isWanted: (key: string) => boolean,
): Promise<number> {
  const { history, rows } = selectTasks(runDir, filter, live);
  const places = placesOf(history);
  function* parts(): Generator<string | Buffer> {
    for (const row of rows) {
      const entry = history.entry(row);
      if (isWanted(entry.key)) yield* taskLog(entry, places, only);
    }
  }
  await print(forStdout(parts()));
  history.close();
  return rows.length;
}

/** Gives the keys of those that ended before they could be asked. */
async function printUnended(logs: LiveLogs, tasks: readonly LiveTask[], follow?: boolean): Promise<Set<string>> {
  const missed = new Set<string>();
  if (!follow) {
    for (const task of tasks) if (!(await logs.soFar(task))) missed.add(task.key);
    return missed;
  }
  const unread = new AbortController();
  setMaxListeners(0, unread.signal);
  // A reader such as `head` has seen enough.
  process.stdout.once("error", () => unread.abort());
  const following = tasks.map(async (task) => {
    if (!(await logs.follow(task, tasks.length === 1, unread.signal))) missed.add(task.key);
  });
  await Promise.all(following).catch((error: unknown) => unread.signal.aborted || Promise.reject(error));
  return missed;
}
