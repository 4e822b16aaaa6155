import { Command } from "commander";
import manifest from "../../../../package.json" with { type: "json" };
import { addInitCommand } from "./init.js";
import { addPlanCommand } from "./plan.js";
import { addProbeCommand } from "./probe.js";
import { addRunCommand } from "./run.js";
import { addSchemaCommand } from "./schema.js";

/** The commands, in the order that `--help` lists them. A usage error is thrown, after it has been printed. */
export function createProgram(): Command {
  const program = new Command("blockyard")
    .description(manifest.description)
    .version(manifest.version)
    .showHelpAfterError("Add --help to see how it is used.")
    .exitOverride();
  addInitCommand(program);
  addPlanCommand(program);
  addRunCommand(program);
  addProbeCommand(program);
  addSchemaCommand(program);
  return program;
}
