import { withShellOptions } from "@blockyard/core/config";
import { type CommandWork, encodeArguments, type Stamp, type Work } from "@blockyard/core/protocol";
import type { Group } from "./types.js";
import { neededFiles, needsArguments, needsText, type ReadEntry, upstreamResults } from "./upstream.js";
import { taskFilesOf } from "./watched.js";

/** Gives the function that makes a row's work. `code` is the group's function, if it is a `call`. */
export function workFor(
  group: Group,
  code: number | undefined,
  read: ReadEntry,
  stamps?: ReadonlyMap<string, Stamp>,
): (row: number) => Work {
  const passed = group.joins.filter((join) => !join.orderOnly);
  const results = perBucket(group, (row) => upstreamResults(group, row, read));
  const listsFiles = passed.some(({ upstream }) => upstream.hasOutputs);
  const needsFiles = perBucket(group, (row): CommandWork["files"] => {
    const needed = upstreamResults(group, row, read);
    if (!listsFiles) return { BLOCKYARD_NEEDS: needsText(needed) };
    const paths = neededFiles(needed);
    // Declared paths start at the working directory, which only the node can spell out.
    const list = group.define(row).cwd === undefined ? paths.map((path) => `${path}\n`).join("") : { paths };
    return { BLOCKYARD_NEEDS: needsText(needed), BLOCKYARD_NEEDED_FILES: list };
  });

  return (row) => {
    const { run = "", init, wrapper, env, cwd, stdout, stderr, shellOptions, params, value } = group.define(row);
    const parameters = group.rows.parameters(row);
    const taskFiles = taskFilesOf(group, row, stamps);
    if (code !== undefined) {
      const args = passed.length > 0 ? needsArguments(parameters, results(row)) : encodeArguments([parameters]);
      const surroundings = (env ?? cwd ?? stdout ?? stderr) ? { cwd, env, stdout, stderr } : undefined;
      return { kind: "call", code, args, surroundings, taskFiles };
    }
    const variables = { ...env, ...params };
    for (const name of group.rows.names) variables[name] = String(parameters[name]);
    const files = passed.length > 0 ? needsFiles(row) : undefined;
    const command = withShellOptions(run, shellOptions);
    return {
      kind: "command",
      command,
      init,
      wrapper,
      files,
      taskFiles,
      value,
      surroundings: { cwd, env: variables, stdout, stderr },
    };
  };
}

/** Tasks that need the same upstream tasks become ready together, so remembering the last is enough. */
function perBucket<T>({ joins }: Group, make: (row: number) => T): (row: number) => T {
  let last: { buckets: string; made: T } | undefined;
  return (row) => {
    const buckets = joins.map((join) => (join.orderOnly ? "" : join.downstreamRows.bucketOf(row))).join();
    if (last?.buckets !== buckets) last = { buckets, made: make(row) };
    return last.made;
  };
}
