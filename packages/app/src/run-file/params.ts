// `params`, and what `--set` makes of them.
import { type Params, paramsRemedy, showValue, type TaskSpec } from "@blockyard/campaign";
import { invalidConfig, shellJoin } from "@blockyard/core";
import { readSnapshot } from "@blockyard/journal";
import { commandFor, repeatFlags, setFlags, type Target } from "../runs/target.js";
import type { RunFile } from "./load.js";

/** The values of `--set`, by name. */
export type Overrides = Readonly<Record<string, string>>;

interface Forgotten {
  readonly before: Overrides;
  /** The file's values of the same names. */
  readonly now: Overrides;
  readonly finished: boolean;
}

export function withOverrides(params: Overrides, set: Overrides): Params {
  const unknown = Object.keys(set).find((name) => !Object.hasOwn(params, name));
  if (unknown === undefined) return new Map(Object.entries({ ...params, ...set }));
  throw invalidConfig(`--set: the file's \`params\` has no ${unknown}. ${paramsRemedy(unknown, Object.keys(params))}`);
}

/** Fills `params` into the paths that an entry's rows come from. Any other dollar sign there stands for itself. */
export function withSourcePaths(spec: TaskSpec, params: Params): TaskSpec {
  const fill = (path: string): string =>
    path.replace(/\$(\w+)|\$\{(\w+)\}/g, (text, bare, braced) => params.get(bare ?? braced) ?? text);
  const { table, commands, files } = spec;
  return {
    ...spec,
    ...(typeof table === "string" && { table: fill(table) }),
    ...(typeof table === "object" && "file" in table && { table: { ...table, file: fill(table.file) } }),
    ...(commands !== undefined && { commands: fill(commands) }),
    ...(files !== undefined && { files: fill(files) }),
  };
}

/** `--set` lasts for one command, and is easily forgotten. Gives those of the last run that this one would undo. */
function forgottenOverrides({ params, set }: RunFile, runDir: string): Forgotten | undefined {
  const last = params.size > 0 ? readSnapshot(runDir) : undefined;
  const before = Object.entries(last?.set ?? {}).filter(
    ([name, value]) => !Object.hasOwn(set, name) && params.has(name) && params.get(name) !== value,
  );
  if (before.length === 0) return undefined;
  const now = Object.fromEntries(before.map(([name]) => [name, params.get(name) as string]));
  return { before: Object.fromEntries(before), now, finished: last?.end?.outcome === "succeeded" };
}

export function noteForgottenOverrides(runFile: RunFile, runDir: string): string[] {
  const forgotten = forgottenOverrides(runFile, runDir);
  if (!forgotten) return [];
  const values = Object.entries(forgotten.now)
    .map(([name, value]) => `${name}=${showValue(value)}`)
    .join(", ");
  const had = `The last run had ${shellJoin(setFlags(forgotten.before))}`;
  return [`${had}. This one has the file's ${values}, so the tasks that depend on that run again.`];
}

/** Without its `--executors`, the rest of a run could start on the login node. */
function refuseForgottenExecutors({ flags, set }: RunFile, runDir: string, target: Target): void {
  const last = flags.executors === undefined ? readSnapshot(runDir) : undefined;
  const named = last?.end?.outcome === "succeeded" ? undefined : last?.savedExecutors;
  if (named === undefined || named === target.file) return;
  const runWith = (savedExecutors?: string): string =>
    commandFor("run", target, ...repeatFlags({ set, savedExecutors }));
  throw invalidConfig(
    [
      `The last run had ${shellJoin(["--executors", named])}, and did not succeed. Say which is meant:`,
      `  To go on with those: ${runWith(named)}`,
      `  To use the file's:   ${runWith(target.file)}`,
    ].join("\n"),
  );
}

/** Gives the same note. But if the last run is unfinished, this is more likely meant to resume it, and is refused. */
export function checkForgottenOverrides(runFile: RunFile, runDir: string, target: Target): string[] {
  refuseForgottenExecutors(runFile, runDir, target);
  const forgotten = forgottenOverrides(runFile, runDir);
  if (!forgotten || forgotten.finished) return noteForgottenOverrides(runFile, runDir);
  const runWith = (values: Overrides): string => commandFor("run", target, ...setFlags({ ...runFile.set, ...values }));
  throw invalidConfig(
    [
      `The last run had ${shellJoin(setFlags(forgotten.before))}, and did not succeed. Say which is meant:`,
      `  To go on with that:  ${runWith(forgotten.before)}`,
      `  To use the file's:   ${runWith(forgotten.now)}`,
    ].join("\n"),
  );
}
