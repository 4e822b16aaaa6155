import type { Group, Join, Selection, TaskClass } from "@blockyard/campaign";
import { firstFew } from "@blockyard/core";
import type { Executor } from "@blockyard/core/engine";

/** Of chosen tasks that may not see the files of those that they need. Only a warning, since hosts may share files. */
export function warnOfHandOvers(executors: readonly Executor[], selection: Selection): string[] {
  if (executors.every(({ host }) => host === executors[0]?.host)) return [];
  const names = [...selection.groups.keys()]
    .filter((group) => group.joins.some((join) => crossesHosts(group, join, executors, selection)))
    .map(({ name }) => name);
  if (names.length === 0) return [];
  const problem = `${firstFew(names)} may run on another host than a needed task`;
  const risk = "Files do not pass between hosts, so unless these share a working directory, an old file may be read";
  return [`Warning: ${problem}. ${risk}. Give tasks that read each other's files an \`executor\` on one host.`];
}

/** With neither `outputs` nor a list of executors, tasks on two hosts are taken to pass only values. */
function crossesHosts(group: Group, join: Join, executors: readonly Executor[], { isChosen }: Selection): boolean {
  const { upstream, upstreamRows, downstreamRows, bucketCount } = join;
  const executorsOf = ({ classes, classOf }: Group, rows: Int32Array) =>
    Array.from(rows, (row) => (classes[classOf(row)] as TaskClass).options.executor);
  for (let bucket = 0; bucket < bucketCount; bucket++) {
    const makers = upstreamRows.rowsIn(bucket);
    const readers = downstreamRows.rowsIn(bucket).filter((row) => isChosen(group, row));
    if (makers.length === 0 || readers.length === 0) continue;
    const stated = [...new Set([...executorsOf(upstream, makers), ...executorsOf(group, readers)])];
    if (!upstream.hasOutputs && !stated.some(Array.isArray)) continue;
    const usable = executors.filter(({ name }) => stated.includes(undefined) || stated.flat().includes(name));
    if (usable.some(({ host }) => host !== usable[0]?.host)) return true;
  }
  return false;
}
