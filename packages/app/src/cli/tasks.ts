import { hasCode, plural } from "@blockyard/core";
import { liveTasks } from "@blockyard/runtime";
import type { Command } from "commander";
import { EXIT } from "../runs/exit-codes.js";
import { inspectRun } from "../runs/inspect.js";
import type { TaskFilter } from "../runs/select.js";
import { commandFor, existingRunDir, type Target } from "../runs/target.js";
import { allTasks, type ListedTask, listedLive } from "../runs/task-list.js";
import { taskLines, taskTable } from "../view/tasks.js";
import { print, say } from "../view/text.js";
import { withLiveRun } from "./ask.js";
import { endedTasksCommand, targetAndTask } from "./options.js";

interface TasksOptions extends TaskFilter {
  readonly runDir?: string;
  readonly running?: boolean;
  readonly waiting?: boolean;
  readonly json?: boolean;
}

export function addTasksCommand(program: Command): void {
  endedTasksCommand(program, "tasks", "list tasks with their state, node, time, CPU and memory")
    .option("--running", "only the tasks that are running")
    .option("--waiting", "only the tasks that wait, with why")
    .option("--json", "print JSON Lines")
    .action(async (first: string | undefined, second: string | undefined, options: TasksOptions): Promise<void> => {
      const { target, task } = targetAndTask(first, second, options.runDir);
      const runDir = existingRunDir(target);
      const states: string[] = (["running", "waiting", "failed"] as const).filter((state) => options[state]);
      const choice = { task, where: options.where };
      const state = states.join() === "running" ? "running" : undefined;
      const live = await withLiveRun(runDir, (client) => liveTasks(client, { ...choice, state })).catch((error) => {
        if (!hasCode(error, "RUN_LOCKED") && !hasCode(error, "CLOSED")) throw error;
        if (error.code === "CLOSED" && inspectRun(runDir).state === "finished") return undefined;
        say(`error: ${error.message}\nOnly the tasks that have ended can be listed.`);
        process.exitCode = EXIT.failed;
        return undefined;
      });

      // Seeing what is running does not wait for a long journal to be read.
      const running = state && live?.size ? [...live.values()].map(listedLive) : undefined;
      // Of the tasks that have ended, a choice of states can match only the failed.
      const failed = states.length > 0;
      const tasks = running?.sort((a, b) => (b.ms ?? 0) - (a.ms ?? 0)) ?? allTasks(runDir, { ...choice, failed }, live);
      let count = 0;
      function* chosen(): Generator<ListedTask> {
        for (const one of tasks) if ((states.length === 0 || states.includes(one.state)) && ++count) yield one;
      }
      await print((options.json ? taskLines : taskTable)(chosen()));
      if (count === 0) say(`No ${states.length > 0 ? `${states.join(" or ")} ` : ""}task matches.`);
      if (!live && !process.exitCode && states.join() !== "failed") sayUnlisted(runDir, target);
    });
}

/** Only a live coordinator knows the tasks that have not ended by name. */
function sayUnlisted(runDir: string, target: Target): void {
  const { waiting = 0, running = 0, cancelled = 0 } = inspectRun(runDir).snapshot?.tasks ?? {};
  const left = waiting + running + cancelled;
  if (left === 0 || target.file === undefined) return;
  say(`The run is not live, and left ${plural(left, "task")} unfinished. See: ${commandFor("plan", target)}`);
}
