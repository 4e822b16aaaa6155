// Writes the generated parts of the manual with `--update`, and otherwise checks that they are current.

import { expect, test } from "vitest";
import { createProgram } from "../packages/app/src/cli/program.js";
import { errorCodes, type JsonSchema, read, runFileSchema } from "./built-names.js";

const MARK = "<!-- The rest is generated. -->";

function generate(page: string, parts: readonly string[]): Promise<void> {
  const [written] = read(page).split(MARK);
  return expect(`${written}${[MARK, ...parts].join("\n\n")}\n`).toMatchFileSnapshot(`../${page}`);
}

const code = (word: string): string => `\`${word}\``;
const sentence = (text: string): string => `${text.replace(/^./, (first) => first.toUpperCase())}.`;

/** A schema, with each form that it may take, and what it holds as a list or a mapping. */
function formsOf(schema: JsonSchema | boolean | undefined): JsonSchema[] {
  if (typeof schema !== "object") return [];
  const inner = [...(schema.anyOf ?? schema.oneOf ?? []), schema.items, schema.additionalProperties];
  return [schema, ...inner.flatMap(formsOf)];
}

const keysOf = (schema: JsonSchema | undefined): Record<string, JsonSchema> =>
  Object.assign({}, ...formsOf(schema).map(({ properties }) => properties));

function entry(key: string, schema: JsonSchema, indent = ""): string {
  const words = formsOf(schema).flatMap((form) => form.enum ?? form.const ?? []);
  const hasDefault = schema.default !== undefined && typeof schema.default !== "object" && schema.default !== false;
  const name = words.length > 0 ? `${key}: ${words.join("|")}` : key;
  const about = [schema.description, hasDefault && `Default ${code(String(schema.default))}`].filter(Boolean);
  const line = `${indent}- ${code(name)}${about.length > 0 ? `: ${about.join(". ")}.` : ""}`;
  return [line, ...Object.entries(keysOf(schema)).map((inner) => entry(...inner, `${indent}  `))].join("\n");
}

function section(title: string, keys: Record<string, JsonSchema>): string {
  return [`## ${title}\n`, ...Object.entries(keys).map((each) => entry(...each))].join("\n");
}

/** Each key stands once, under the types of provider that share it. */
function providerSections(provider: JsonSchema | undefined): string[] {
  const forms = formsOf(provider).filter(({ properties }) => properties?.type);
  const typesByEntry = new Map<string, string[]>();
  for (const { properties: { type, ...keys } = {} } of forms) {
    for (const text of Object.entries(keys).map((each) => entry(...each))) {
      typesByEntry.set(text, [...(typesByEntry.get(text) ?? []), code(String(type?.const))]);
    }
  }
  const sections = new Map<string, string>();
  for (const [text, types] of [...typesByEntry].sort(([, a], [, b]) => b.length - a.length)) {
    const title = types.length === forms.length ? "Every `provider`" : types.join(", ");
    sections.set(title, `${sections.get(title) ?? `## ${title}\n`}\n${text}`);
  }
  return [...sections.values()];
}

test("docs/keys.md has every key of a run file", async () => {
  const { tasks, executors, $schema: _, ...others } = keysOf(runFileSchema);
  const { provider, workers, scaling } = keysOf(executors);
  await generate("docs/keys.md", [
    section("Beside `tasks` and `executors`", others),
    section("A task", keysOf(tasks)),
    ...providerSections(provider),
    section("`workers`", keysOf(workers)),
    section("`scaling`", keysOf(scaling)),
  ]);
});

test("docs/cli.md has every command and flag", async () => {
  const program = await createProgram();
  const help = program.createHelp();
  const explained = new Set<string>();
  const commands = program.commands.filter((command) => help.visibleCommands(program).includes(command));
  const parts = commands.flatMap((command) => {
    const lines: string[] = [];
    const repeated: string[] = [];
    for (const option of command.options.filter(({ hidden }) => !hidden)) {
      const line = `- ${code(option.flags)}: ${sentence(help.optionDescription(option))}`;
      if (explained.has(line)) repeated.push(code(option.long ?? option.flags));
      else lines.push(line);
      explained.add(line);
    }
    const shared = repeated.length > 10 ? "the flags above" : `${repeated.join(", ")}`;
    return [
      `## ${code(`${command.name()} ${command.usage().replace("[options]", "").trim()}`.trim())}`,
      sentence(command.description()) +
        (repeated.length > 0 ? ` It takes ${shared}${lines.length ? ", and:" : "."}` : ""),
      lines.join("\n"),
    ].filter(Boolean);
  });
  await generate("docs/cli.md", parts);
});

test("docs/api.md has every error code", () => {
  expect(errorCodes).toContain("CANCELLED");
  expect(errorCodes.filter((name) => !read("docs/api.md").includes(code(name)))).toEqual([]);
});
