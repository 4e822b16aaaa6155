import { Command } from "commander";
import manifest from "../../../../package.json" with { type: "json" };
import { addCancelCommand } from "./cancel.js";
import { addDownloadCommand } from "./download.js";
import { addInitCommand } from "./init.js";
import { addLogsCommand } from "./logs.js";
import { addPlanCommand } from "./plan.js";
import { addProbeCommand } from "./probe.js";
import { reachRemoteRun } from "./remote-hook.js";
import { addReportCommand } from "./report.js";
import { addResultsCommand } from "./results.js";
import { addRunCommand } from "./run.js";
import { addSchemaCommand } from "./schema.js";
import { addSimulateCommand } from "./simulate.js";
import { addStatusCommand } from "./status.js";
import { addTasksCommand } from "./tasks.js";

/** Habits from other tools. Going by spelling alone, `--dry-run` would be answered with `--rerun`. */
const HABITS: readonly (readonly [error: RegExp, advice: string])[] = [
  [/unknown option '--dry-?run'/, "To see what would run: blockyard plan FILE"],
  [/unknown command '(?:submit|start|resume|.*\.(?:ya?ml|json))'/, "To start or resume a run: blockyard run FILE"],
  [/unknown command '(?:stop|kill)'/, "To end a run and its jobs: blockyard cancel FILE"],
];

/** The commands, in the order that `--help` lists them. A usage error is thrown, after it has been printed. */
export function createProgram(): Command {
  const program = new Command("blockyard")
    .description(manifest.description)
    .version(manifest.version)
    .showHelpAfterError("Add --help to see how it is used.")
    .configureOutput({ outputError: (text, write) => write(withAdvice(text)) })
    .exitOverride();
  addInitCommand(program);
  addPlanCommand(program);
  addSimulateCommand(program);
  addRunCommand(program);
  addStatusCommand(program);
  addTasksCommand(program);
  addLogsCommand(program);
  addResultsCommand(program);
  addReportCommand(program);
  addDownloadCommand(program);
  addCancelCommand(program);
  addProbeCommand(program);
  addSchemaCommand(program);
  program.hook("preAction", (_, command) => reachRemoteRun(command));
  return program;
}

function withAdvice(usageError: string): string {
  const [, advice] = HABITS.find(([error]) => error.test(usageError)) ?? [];
  return advice ? `${usageError.split("\n")[0]}\n${advice}\n` : usageError;
}
