import type { Command } from "commander";
import { runFileJsonSchema } from "../run-file/json-schema.js";

export function addSchemaCommand(program: Command): void {
  program
    .command("schema")
    .description("print the JSON Schema of run files, for editors")
    .action(() => void process.stdout.write(`${JSON.stringify(runFileJsonSchema(), null, 2)}\n`));
}
