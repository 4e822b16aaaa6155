import { messageOf } from "../errors.js";
import { parseCpuList } from "./cpu-list.js";
import type { Workers } from "./workers.js";

/** The two settings that give each worker an entry of its own. */
type Lists = Pick<Workers, "availableAccelerators" | "cpuAffinity" | "gpusPerWorker">;

export interface ListProblem {
  readonly key: keyof Lists;
  readonly message: string;
}

/** More devices than any node has. It keeps a mistyped count from filling memory. */
const MAX_DEVICES = 1024;

/** The device names in each entry of `availableAccelerators`. A count stands for that many positions. */
export function acceleratorEntries({ availableAccelerators: given }: Lists): string[][] | undefined {
  if (given === undefined) return undefined;
  if (typeof given === "number") return Array.from({ length: given }, (_, position) => [String(position)]);
  // Unquoted, the tiles 0.0, 0.1 and 1.0 arrive as the numbers 0, 0.1 and 1.
  const tiles = given.some((entry) => typeof entry === "number" && !Number.isInteger(entry));
  return given.map((entry) =>
    typeof entry === "number" ? [tiles ? entry.toFixed(1) : String(entry)] : entry.split(",").map((id) => id.trim()),
  );
}

/** Each listed device once, in the order given, which keeps a group's devices next to each other. */
export function listedDevices(workers: Lists): string[] | undefined {
  const entries = acceleratorEntries(workers);
  return entries && [...new Set(entries.flat())];
}

/** A whole number is a position in the grant; any other name is an id. */
export function positionOf(name: string): number | undefined {
  return /^\d+$/.test(name) ? Number(name) : undefined;
}

export function cpuEntries({ cpuAffinity }: Lists): number[][] | undefined {
  return typeof cpuAffinity === "string" ? undefined : cpuAffinity.map(parseCpuList);
}

/** What a schema cannot say about the lists: all workers must come out alike, since they share one default request. */
export function listProblems(workers: Lists): ListProblem[] {
  const problems = { cpuAffinity: cpuListProblem(workers), availableAccelerators: acceleratorProblem(workers) };
  return Object.entries(problems).flatMap(([key, message]) => (message ? [{ key: key as keyof Lists, message }] : []));
}

function cpuListProblem(workers: Lists): string | undefined {
  let entries: number[][] | undefined;
  try {
    entries = cpuEntries(workers);
  } catch (error) {
    return messageOf(error);
  }
  if (entries === undefined) return undefined;
  if (entries.some((cpus) => cpus.length === 0)) return "has an empty entry. Give each worker its CPUs, like 0-7";
  if (!allEqual(entries.map((cpus) => cpus.length))) {
    return "has entries of different sizes. Make them equal, and give larger tasks `resources` of their own";
  }
  const repeated = [...tally(entries.flat())].find(([, times]) => times > 1);
  return repeated && `names CPU ${repeated[0]} twice. To share cores, make \`coresPerWorker\` a fraction`;
}

function acceleratorProblem(workers: Lists): string | undefined {
  const tooMany = `goes beyond ${MAX_DEVICES} devices. It describes one node`;
  if (typeof workers.availableAccelerators === "number" && workers.availableAccelerators > MAX_DEVICES) return tooMany;
  const entries = acceleratorEntries(workers);
  if (entries === undefined) return undefined;
  const names = entries.flat();
  const odd = names.find((name) => !/^\w\S*$/.test(name) || /^\d+-\d+$/.test(name));
  if (odd !== undefined) return `"${odd}" is not a device. Write entries like "0", "0,1" or "0.1"`;
  if (names.some((name) => (positionOf(name) ?? 0) >= MAX_DEVICES)) return tooMany;
  if (!allEqual(entries.map((entry) => entry.length))) {
    return "has groups of different sizes. Make them equal, and give other tasks `resources` of their own";
  }
  const times = [...tally(names).values()];
  const grouped = names.length > entries.length;
  const shared = names.length > times.length;
  if (shared && (grouped || !allEqual(times))) {
    return "shares devices unevenly or between groups. List each device once, and set `gpusPerWorker` to a fraction";
  }
  if ((grouped || shared) && workers.gpusPerWorker !== undefined) {
    return "already says how many devices a worker gets. Remove `gpusPerWorker`, or list each device on its own";
  }
  return undefined;
}

function allEqual(numbers: readonly number[]): boolean {
  return numbers.every((number) => number === numbers[0]);
}

export function tally<T>(items: Iterable<T>): Map<T, number> {
  const counts = new Map<T, number>();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return counts;
}
