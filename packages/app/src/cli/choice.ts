import { type Command, InvalidArgumentError } from "commander";
import { nameOfHeading } from "../campaign/names.js";
import type { Choice } from "../campaign/selection.js";

export interface CampaignFlags extends Choice {
  readonly runDir?: string;
  readonly fresh?: boolean;
  readonly json?: boolean;
}

/** Adds a command that reads a run file and chooses among its tasks. `run` and `plan` choose alike. */
export function campaignCommand(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .argument("<file>", "the run file, in YAML or JSON")
    .option("--run-dir <dir>", "where the run's state is (default: .blockyard/<file's name> beside the file)")
    .option("--fresh", "start over, with the old run set aside")
    .option("--rerun <name>", "run this task again where it is done, and what depends on it (repeatable)", addName)
    .option("--where <column=value>", "only the tasks with this parameter value (repeatable)", addCondition)
    .option("--limit <n>", "at most this many tasks of each name", parseLimit)
    .option("--json", "print the result as JSON");
}

function addName(name: string, earlier: readonly string[] = []): string[] {
  return [...earlier, name];
}

function addCondition(text: string, earlier: Choice["where"]): Choice["where"] {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Write it like molecule=h2o.");
  const typed = text.slice(0, at);
  const name = /^[a-z][a-z0-9_]*$/.test(typed) ? typed : nameOfHeading(typed);
  return new Map(earlier).set(name, new Set(earlier?.get(name)).add(text.slice(at + 1)));
}

function parseLimit(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number, 1 or more.");
  return Number(text);
}
