import { readFileSync } from "node:fs";
import { join } from "node:path";
import { taskSchema } from "@blockyard/campaign";
import { snakeCase } from "@blockyard/core/config";
import { expect, test } from "vitest";
import { root } from "../../../../tests/helpers.js";
import { createProgram } from "../../src/cli/program.js";
import { runFileSchema } from "../../src/run-file/schema.js";

function missingFrom(page: string, words: readonly string[]): string[] {
  const text = readFileSync(join(root, "docs", page), "utf8");
  return words.filter((word) => !text.includes(`\`${word}`));
}

test("docs/cli.md has every command and flag", async () => {
  const program = await createProgram();
  const listed = program.createHelp().visibleCommands(program);
  const words = program.commands
    .filter((command) => listed.includes(command))
    .flatMap((command) => [
      `blockyard ${command.name()}`,
      ...command.options.filter(({ hidden }) => !hidden).map(({ long = "" }) => long),
    ]);
  expect(words).toContain("--fail-fast");
  expect(missingFrom("cli.md", words)).toEqual([]);
});

test("docs/run-files.md has every key of the file and of its tasks", () => {
  const keys = [runFileSchema.shape, taskSchema.shape].flatMap(Object.keys);
  expect(missingFrom("run-files.md", keys.map(snakeCase))).toEqual([]);
});
