import type { Command } from "commander";
import { runFileJsonSchema } from "../run-file/json-schema.js";
import { printJson } from "../view/text.js";

export function addSchemaCommand(program: Command): void {
  program
    .command("schema")
    .description("print the JSON Schema of run files, for editors")
    .action(() => printJson(runFileJsonSchema()));
}
