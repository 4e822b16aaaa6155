// Executors that are given as text: a file's path, or the name that they were saved under.
import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { LIMITS, parseDocument, readText } from "@blockyard/campaign";
import { invalidConfig } from "@blockyard/core";
import { type ConfigSource, configError, isMapping, likelyName, parseConfig } from "@blockyard/core/config";
import type * as z from "zod";
import { executorSchema, runOptionsFields } from "./executors.js";

const THIS_MACHINE = "local";
const SUFFIX = ".yaml";

export interface SavedExecutors {
  /** As a run file would have them. */
  readonly typed: unknown;
  readonly parsed: z.output<typeof runOptionsFields.executors>;
}

function savedFolder(): string {
  // The XDG specification says to ignore a relative path.
  const stated = process.env.XDG_CONFIG_HOME ?? "";
  return join(isAbsolute(stated) ? stated : join(homedir(), ".config"), "blockyard");
}

function isPath(text: string): boolean {
  return text.includes("/") || /\.(ya?ml|json)$/i.test(text);
}

/** Where `init` writes the executors that `text` then stands for. */
export function pathToSave(text: string): string {
  if (text === THIS_MACHINE) throw invalidConfig(`\`${THIS_MACHINE}\` is always this machine. Choose another name`);
  if (text.trim() === "") throw invalidConfig("The name for the executors is empty. Give one, such as the cluster's");
  return isPath(text) ? text : join(savedFolder(), text + SUFFIX);
}

/** A path starts at `dir`. The file's own `executors` may be text in turn. Throws `INVALID_CONFIG`. */
export function readExecutors(text: string, dir: string, through: readonly string[] = []): SavedExecutors {
  if (text === THIS_MACHINE) return parsedFrom({ [THIS_MACHINE]: {} }, { keys: "snake" });
  const path = isPath(text) ? resolve(dir, text.replace(/^~(?=\/)/, homedir)) : pathOfName(text);
  const file = isPath(text) ? text : path;
  if (through.includes(path)) throw invalidConfig(`The \`executors\` of ${file} lead back to it. Write them out there`);
  const { value, lineOf } = parseDocument(readText(path, file, LIMITS.runFileBytes), file);
  const source: ConfigSource = { keys: "snake", file, lineOf };
  if (!isMapping(value))
    throw invalidConfig(`${file} holds no executors. \`blockyard init --executors NAME\` writes some`);
  if (!("executors" in value || "tasks" in value)) return parsedFrom(value, source);

  const stray = Object.keys(value).find((key) => key !== "executors" && isPartOfExecutor(key, value[key]));
  if (stray)
    throw configError([{ path: [stray], message: "this would be ignored. Indent it under `executors`" }], source);
  const executors = value.executors ?? THIS_MACHINE;
  if (typeof executors === "string") return readExecutors(executors, dirname(path), [...through, path]);
  return parsedFrom(executors, { ...source, at: ["executors"] });
}

function parsedFrom(typed: unknown, source: ConfigSource): SavedExecutors {
  return { typed, parsed: parseConfig(runOptionsFields.executors, typed, source) };
}

function isPartOfExecutor(key: string, value: unknown): boolean {
  return Object.hasOwn(executorSchema.shape, key) || (key !== "tasks" && isMapping(value) && isMapping(value.provider));
}

function pathOfName(name: string): string {
  const folder = savedFolder();
  const path = join(folder, name + SUFFIX);
  if (existsSync(path)) return path;
  const files = existsSync(folder) ? readdirSync(folder) : [];
  const names = files.filter((file) => file.endsWith(SUFFIX)).map((file) => file.slice(0, -SUFFIX.length));
  const likely = likelyName(name, [...names, THIS_MACHINE]);
  throw invalidConfig(
    [
      `No executors are saved as ${JSON.stringify(name)} in ${folder}.${likely ? ` Did you mean ${likely}?` : ""}`,
      `The names are: ${[...names.sort(), `${THIS_MACHINE} (this machine)`].join(", ")}.`,
      "To save some: blockyard init --executors NAME",
    ].join("\n"),
  );
}
