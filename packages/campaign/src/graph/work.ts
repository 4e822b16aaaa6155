import { withShellOptions } from "@blockyard/core/config";
import { encodeArguments, type Stamp, type Work } from "@blockyard/core/protocol";
import type { Group } from "./types.js";
import { needsArguments, needsText, type ReadEntry, upstreamResults } from "./upstream.js";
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
  const lines = perBucket(group, (row) => needsText(upstreamResults(group, row, read)));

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
    const files = passed.length > 0 ? { BLOCKYARD_NEEDS: lines(row) } : undefined;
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
