import * as blockyard from "blockyard";
import type { Command } from "commander";
import { expect, test } from "vitest";
import { createProgram } from "../packages/app/src/cli/program.js";
import { errorCodes, type JsonSchema, read, runFileSchema } from "./built-names.js";
import { tempDir } from "./helpers.js";
import { startIn } from "./library-yards.js";

/** These files are the project's promise to its users: a line may be added, but none removed or changed. */
function pin(name: string, lines: readonly string[]): Promise<void> {
  return expect(`${[...new Set(lines)].sort().join("\n")}\n`).toMatchFileSnapshot(`public-names/${name}.txt`);
}

/** Each key's path, and each word that it takes. */
function keysOf(schema: JsonSchema | boolean | undefined, path = ""): string[] {
  if (typeof schema !== "object") return [];
  const tagged = (form: JsonSchema): string => (form.properties?.type?.const ? `(${form.properties.type.const})` : "");
  return [
    ...(schema.enum ?? []).map((word) => `${path} = ${word}`),
    ...(schema.anyOf ?? schema.oneOf ?? []).flatMap((form) => keysOf(form, path + tagged(form))),
    ...Object.entries(schema.properties ?? {}).flatMap(([key, inner]) => {
      const below = path ? `${path}.${key}` : key;
      return [below, ...keysOf(inner, below)];
    }),
    ...keysOf(schema.additionalProperties, `${path}.*`),
    ...keysOf(schema.items, `${path}[]`),
  ];
}

/** The members of the interfaces in a declaration file. */
function membersOf(file: string): string[] {
  const interfaces = read(`dist/types/${file}.d.ts`).matchAll(/^export interface (\w+).*\{\n((?: .*\n)*)\}/gm);
  return [...interfaces].flatMap(([, name, body = ""]) =>
    [...body.matchAll(/^ {4}(?:readonly )?(\w+)/gm)].map(([, member]) => `${name}.${member}`),
  );
}

test("the library's exports, methods, options and error codes", async () => {
  const exported = [...read("dist/types/app/src/index.d.ts").matchAll(/\{([^}]+)\}/g)].flatMap(
    ([, names = ""]) => names.match(/\b(?!type\b)\w+/g) ?? [],
  );
  const declared = [
    "app/src/library/types",
    "app/src/config/options",
    "core/src/providers/provider",
    "core/src/providers/host",
    "core/src/executors/status",
    "core/src/resources/types",
    "app/src/scheduling/yard",
    "app/src/scheduling/slots",
    "app/src/scheduling/nodes",
    "app/src/scheduling/combine",
    "app/src/scheduling/discover",
    "hosts/src/ssh/prompt",
    "core/src/errors",
  ];
  // These have no exported name, but their members are reached through those that do.
  const reached = ["CommandOptions", "CommandResult", "ErrorDetails", "NodeShape", "RunStatus", "TaskCounts"];
  const promised = [...exported, ...reached];
  const methods = Object.getOwnPropertyNames(blockyard.NodeList.prototype).filter((name) => name !== "constructor");
  await pin("library", [
    ...exported.map((name) => (name in blockyard ? `export ${name}` : `export type ${name}`)),
    ...Reflect.ownKeys(await startIn(tempDir())).map((key) =>
      typeof key === "string" ? `Yard.${key}` : "Yard is disposable",
    ),
    ...methods.map((name) => `NodeList.${name}`),
    ...declared.flatMap(membersOf).filter((member) => promised.includes(member.split(".")[0] ?? "")),
    ...errorCodes.map((code) => `code ${code}`),
  ]);
});

test("the CLI's commands and flags", async () => {
  const namesOf = (command: Command, above: string): string[] => {
    const name = `${above}${command.name()}`;
    const operands = command.registeredArguments.map((operand) =>
      operand.required ? ` <${operand.name()}>` : ` [${operand.name()}]`,
    );
    return [
      name + operands.join(""),
      ...command.options.filter(({ hidden }) => !hidden).map(({ flags }) => `${name} ${flags}`),
      ...command.commands
        .filter((inner) => command.createHelp().visibleCommands(command).includes(inner))
        .flatMap((inner) => namesOf(inner, `${name} `)),
    ];
  };
  await pin("cli", namesOf(await createProgram(), ""));
});

test("a run file's keys", async () => {
  await pin("run-file", keysOf(runFileSchema));
});
