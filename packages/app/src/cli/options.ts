// The arguments and flags that several commands share.

import { type Choice, nameOfHeading } from "@blockyard/campaign";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { FileFlags } from "../run-file/load.js";
import type { Overrides } from "../run-file/params.js";
import { namesRunFile, type Target } from "../runs/target.js";
import { parseCount } from "./count.js";

const RUN_DIR_HELP = "where the run's state is (default: .blockyard/<file's name> beside the file)";

export interface CampaignFlags extends Choice, FileFlags {
  readonly runDir?: string;
  readonly fresh?: boolean;
  readonly json?: boolean;
}

/** Adds a command that chooses among a run file's tasks. */
export function choosingCommand(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .argument("<file>", "the run file, in YAML or JSON")
    .option("--run-dir <dir>", RUN_DIR_HELP)
    .option(
      "--rerun <name>",
      "run the tasks of this name, or one by its key, again, and what depends on them (repeatable)",
      addName,
    )
    .option(
      "--accept [name]",
      "keep what is done, taking its files as they are now (a name or a key; repeatable)",
      addName,
    )
    .option("--where <column=value>", "only the tasks with this parameter value (repeatable)", addCondition)
    .option("--json", "print the result as JSON");
}

/** Adds a command that reads a run file as a run would start from it. `run` and `plan` choose alike. */
export function campaignCommand(program: Command, name: string, description: string): Command {
  return choosingCommand(program, name, description)
    .addOption(setOption())
    .addOption(executorsOption())
    .option("--fresh", "start over, with the old run set aside")
    .option("--limit <n>", "at most this many tasks of each name", parseCount);
}

/** For every command that makes a run file's tasks. */
export function setOption(): Option {
  const help = "use this value for one of the file's params (repeatable)";
  return new Option("--set <name=value>", help).argParser((text, earlier: Overrides = {}): Overrides => {
    const at = text.indexOf("=");
    if (at < 1) throw new InvalidArgumentError("Write it like reference=other.fa.");
    return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
  });
}

/** For every command that reads a run file's executors. */
export function executorsOption(): Option {
  return new Option("--executors <name|file>", "use these saved executors, or `local`, in place of the file's");
}

/** Adds a command that acts on an existing run. */
export function existingRunCommand(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .argument("[file]", "the run file, which --run-dir can stand in for")
    .option("--run-dir <dir>", RUN_DIR_HELP);
}

/** Adds a command that chooses among the tasks of an existing run. */
export function tasksCommand(program: Command, name: string, description: string): Command {
  return existingRunCommand(program, name, description)
    .argument("[task]", "a task's name, or the key of one task, such as 'energy[molecule=h2o]'")
    .option("--where <column=value>", "only the tasks with this parameter value (repeatable)", addCondition);
}

/** The same, where the tasks may have ended. */
export function endedTasksCommand(program: Command, name: string, description: string): Command {
  return tasksCommand(program, name, description).option("--failed", "only the tasks that failed");
}

/** With `--run-dir` the run file may be left out, so a lone word that does not look like one is the task. */
export function targetAndTask(
  first: string | undefined,
  second: string | undefined,
  runDir: string | undefined,
): { target: Target; task?: string } {
  const isLoneTask = runDir !== undefined && first !== undefined && second === undefined && !namesRunFile(first);
  return isLoneTask ? { target: { runDir }, task: first } : { target: { file: first, runDir }, task: second };
}

/** A flag without its name has already named them all. */
function addName(name: string, earlier: readonly string[] | true = []): string[] | true {
  return earlier === true || [...earlier, name];
}

function addCondition(text: string, earlier: Choice["where"]): Choice["where"] {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Write it like molecule=h2o.");
  const typed = text.slice(0, at);
  const name = /^[a-z][a-z0-9_]*$/.test(typed) ? typed : nameOfHeading(typed);
  return new Map(earlier).set(name, new Set(earlier?.get(name)).add(text.slice(at + 1)));
}
