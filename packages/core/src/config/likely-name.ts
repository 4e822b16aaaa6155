import { distance } from "fastest-levenshtein";

const MOST_COMPARED_CHARACTERS = 60;
/** Anything shorter is a part of too many names. */
const SHORTEST_PART = 3;

/** What other tools call our keys. Spelling alone would answer `cpus` with `gpus`. */
const SYNONYMS: readonly (readonly string[])[] = [
  ["cores", "cpus", "cpu", "ncpus", "threads"],
  ["corespernode", "cpuspernode"],
  ["coresperworker", "cpusperworker", "cpus", "cpu"],
  ["run", "command", "cmd", "script", "shell"],
  ["walltime", "time", "timeout", "timelimit"],
  ["partition", "queue"],
  ["processes", "ranks", "ntasks"],
  ["needs", "dependson", "after"],
];

/** The name that `typed` most likely stands for: a synonym, else a slip of the fingers, else a part of a name. */
export function likelyName(typed: string, names: readonly string[]): string | undefined {
  const wanted = plain(typed.slice(0, MOST_COMPARED_CHARACTERS));
  for (const word of [wanted, ...SYNONYMS.filter((group) => group.includes(wanted)).flat()]) {
    const meant = names.find((name) => plain(name) === word);
    if (meant) return meant;
  }

  const ranked = names
    .map((name) => ({ name, word: plain(name), edits: distance(wanted, plain(name)) }))
    .sort((one, other) => one.edits - other.edits);
  const mostEdits = Math.max(wanted.length > 3 ? 2 : 1, Math.floor(wanted.length / 3));
  const part = wanted.replace("memory", "mem");
  const longEnough = ranked.filter(({ name }) => Math.min(part.length, name.length) >= SHORTEST_PART);
  const best =
    ranked.find(({ edits }) => edits <= mostEdits) ??
    longEnough.find(({ word }) => word.startsWith(part) || part.startsWith(word)) ??
    longEnough.find(({ word }) => word.includes(part) || part.includes(word));
  return best?.name;
}

function plain(name: string): string {
  return name.toLowerCase().replace(/[^a-z0-9]/g, "");
}
