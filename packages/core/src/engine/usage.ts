// Keeps what managers have measured, and adds up the hosts of an MPI task.

import type { LiveUsage, NodePart, RankWatch, Usage, UsageMessage } from "../protocol/usage.js";
import { shortName } from "../resources/hostname.js";
import type { Held } from "../tasks/types.js";
import type { Grant, LiveAttempt, Manager } from "./model/grant.js";
import { type State, send } from "./state.js";

/** The part of a rank's tag before its host. */
export function rankTagOf({ id, grant }: LiveAttempt): string {
  return `${grant.manager.id}.${id}`;
}

/** Has one manager on each of the task's other hosts measure the ranks there. Gives what the launcher's is to do. */
export function watchRanks(state: State, attempt: LiveAttempt): RankWatch {
  const { manager, slots } = attempt.grant;
  const tagOn = ({ spec }: Manager): string => `${rankTagOf(attempt)}@${shortName(spec.hostname)}`;
  const others = new Map(slots.flatMap(({ node }) => state.nodes.get(node) ?? []).map((one) => [tagOn(one), one]));
  others.delete(tagOn(manager));
  attempt.ranks = [...others].map(([tag, watcher]) => {
    const part = { tag, watcher };
    watcher.watched ??= new Map();
    watcher.watched.set(tag, part);
    sendWatched(state, watcher);
    return part;
  });
  return { tag: tagOn(manager), otherHosts: others.size };
}

export function unwatchRanks(state: State, { ranks = [] }: LiveAttempt): void {
  for (const { tag, watcher } of ranks) {
    watcher.watched?.delete(tag);
    sendWatched(state, watcher);
  }
}

/** The whole list each time, as in a welcome, so that a message lost with its socket is made good. */
function sendWatched(state: State, manager: Manager): void {
  if (manager.watched) send(state, manager, { type: "watch", tags: [...manager.watched.keys()] });
}

export function onUsage(manager: Manager, message: UsageMessage): void {
  if (message.type === "ranks") {
    const part = manager.watched?.get(message.tag);
    if (part) part.usage = message.usage;
    return;
  }
  manager.busyCores = message.busyCores;
  for (const [id, usage] of message.attempts) {
    const attempt = manager.attempts.get(id);
    if (attempt) attempt.usage = usage;
  }
}

/** A part is never passed off as the whole: without the figures of every host, there are none. */
function partsOf<Figures extends Usage>(own: NodePart<Figures>, attempt?: LiveAttempt): (Figures | LiveUsage)[] {
  const others = attempt?.ranks?.flatMap(({ watcher, usage }) => (watcher.up && usage ? usage : [])) ?? [];
  return others.length === own.otherHosts ? [own, ...others] : [];
}

function sum(figures: readonly (number | undefined)[]): number | undefined {
  if (figures.includes(undefined)) return undefined;
  return Math.round((figures as number[]).reduce((total, figure) => total + figure, 0) * 100) / 100;
}

export function wholeUsage(own: NodePart<Usage> | undefined, attempt?: LiveAttempt): Usage | undefined {
  if (own?.otherHosts === undefined) return own;
  const parts = partsOf(own, attempt);
  if (parts.length === 0) return undefined;
  return {
    cpuSeconds: sum(parts.map((part) => part.cpuSeconds)) as number,
    peakMemoryMb: sum(parts.map((part) => part.peakMemoryMb)),
    largestProcessMb: parts.reduce((most, part) => Math.max(most, part.largestProcessMb ?? 0), 0),
  };
}

export function liveUsageOf(attempt: LiveAttempt): LiveUsage | undefined {
  const own = attempt.usage;
  if (own?.otherHosts === undefined) return own;
  const [whole, parts] = [wholeUsage(own, attempt), partsOf(own, attempt)];
  const busyCores = sum(parts.map((part) => part.busyCores)) as number;
  return whole && { ...whole, memoryMb: sum(parts.map((part) => part.memoryMb)), busyCores };
}

export function busyCoresOf(state: State): number | undefined {
  const reported = [...state.managers.values()].flatMap(({ up, busyCores }) => (up ? (busyCores ?? []) : []));
  return reported.length > 0 ? sum(reported) : undefined;
}

export function heldBy({ slots, lane, manager }: Grant): Held {
  return {
    memoryMb: slots.reduce((total, slot) => total + slot.memoryMb, 0),
    processes: lane.mpi ? slots.length : undefined,
    threadsPerCore: manager.spec.cores[0]?.cpus.length ?? 1,
  };
}
