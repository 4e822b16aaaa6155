import { join } from "node:path";
import { invalidConfig } from "@blockyard/core";
import { type Command, Option } from "commander";
import { selectTasks, type TaskFilter } from "../runs/select.js";
import { commandFor, existingRunDir } from "../runs/target.js";
import { blockLog, coordinatorLog, taskLog } from "../view/logs.js";
import { print, printable, say } from "../view/text.js";
import { endedTasksCommand, targetAndTask } from "./options.js";

interface LogsOptions extends TaskFilter {
  readonly runDir?: string;
  readonly block?: string;
  readonly stdout?: boolean;
  readonly stderr?: boolean;
}

/** A pipe gets the bytes as the task wrote them. */
function* forStdout(parts: Iterable<string | Buffer>): Generator<string | Buffer> {
  for (const part of parts) yield process.stdout.isTTY ? printable(part.toString()) : part;
}

export function addLogsCommand(program: Command): void {
  endedTasksCommand(program, "logs", "print what tasks wrote, or with none chosen, the run's own log")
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
      const only = (["stdout", "stderr"] as const).find((stream) => options[stream]);
      if (task === undefined && !options.where && !options.failed && !only) {
        await print(forStdout(coordinatorLog(join(runDir, "coordinator.log"))));
        say(`For what tasks wrote, name one, or try: ${commandFor("logs", target, "--failed")}`);
        return;
      }
      const { history, rows } = selectTasks(runDir, { ...options, task });
      const workDir = history.starts.at(-1)?.work_dir ?? ".";
      function* parts(): Generator<string | Buffer> {
        for (const row of rows) yield* taskLog(history.entry(row), { workDir, runDir }, only);
      }
      await print(forStdout(parts()));
      history.close();
      if (rows.length === 0) say("No task that has ended matches.");
    });
}
