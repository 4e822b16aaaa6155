import { plural } from "@blockyard/core";
import { readSnapshot } from "@blockyard/journal";
import { type Command, Option } from "commander";
import { EXIT } from "../runs/exit-codes.js";
import { csvLines, jsonLines, type Result, resultOf } from "../runs/export.js";
import { selectTasks, type TaskFilter } from "../runs/select.js";
import { existingRunDir } from "../runs/target.js";
import { print, say } from "../view/text.js";
import { endedTasksCommand, targetAndTask } from "./options.js";

interface ResultsOptions extends TaskFilter {
  readonly runDir?: string;
  readonly format: "jsonl" | "csv";
  readonly stdout?: boolean;
  readonly bom?: boolean;
}

export function addResultsCommand(program: Command): void {
  endedTasksCommand(program, "results", "print each ended task's parameters, state and value")
    .addOption(new Option("--format <format>", "JSON Lines or CSV").choices(["jsonl", "csv"]).default("jsonl"))
    .addOption(new Option("--csv", "short for --format csv").implies({ format: "csv" }))
    .addOption(new Option("--json", "short for --format jsonl").conflicts("csv"))
    .addOption(new Option("--bom", "CSV with the mark that tells Excel that it is UTF-8").implies({ format: "csv" }))
    .option("--stdout", "add each task's captured stdout")
    .action(async (first: string | undefined, second: string | undefined, options: ResultsOptions): Promise<void> => {
      const { target, task } = targetAndTask(first, second, options.runDir);
      const runDir = existingRunDir(target);
      const { history, rows } = selectTasks(runDir, { ...options, task });
      const withStdout = options.stdout === true;
      const valueless = new Map<string, string>();
      function* results(): Generator<Result> {
        for (const row of rows) {
          const entry = history.entry(row, withStdout);
          const result = resultOf(entry, withStdout);
          if (result.error && !entry.error) valueless.set(entry.key, result.error.message);
          yield result;
        }
      }
      if (options.bom && options.format === "csv") await print(["\uFEFF"]);
      await print(options.format === "csv" ? csvLines(results, withStdout) : jsonLines(results()));
      history.close();
      const [example] = valueless;
      if (example) {
        say(`error: The value is missing from ${plural(valueless.size, "row")}, as from ${example.join(": ")}`);
        process.exitCode = EXIT.failed;
      }

      const { waiting = 0, running = 0, cancelled = 0 } = readSnapshot(runDir)?.tasks ?? {};
      const left = waiting + running + cancelled;
      if (left > 0) say(`The run has not got to the end of ${plural(left, "task")}.`);
    });
}
