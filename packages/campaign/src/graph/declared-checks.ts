// Refuses the `inputs` and `outputs` under which a result would depend on which task happened to run first.
import { posix } from "node:path";
import { isPattern, STREAMS } from "@blockyard/core/protocol";
import picomatch from "picomatch";
import { findAtOrAbove } from "./declared.js";
import { clashRemedy, isDevice, matchedFiles, nameOf, normalizerFor } from "./outputs.js";
import type { Group, Refuse, Task } from "./types.js";

/** A pattern for each row, among an output for each row, could take the square of the rows. Past this, none is tried. */
const MOST_COMPARISONS = 2_000_000;
const PATTERN_START = /[*?[{\\]/;

interface Maker extends Task {
  readonly key: "outputs" | "stdout" | "stderr";
}

/** Who writes each file or folder. */
class Makers {
  readonly byPath = new Map<string, Maker>();
  /** Those that hold what is written. */
  readonly folders = new Set<string>();
  #sorted: string[] | undefined;
  #comparisons = 0;

  add(path: string, maker: Maker): void {
    this.byPath.set(path, maker);
    for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) {
      const folder = path.slice(0, end);
      if (this.folders.has(folder)) return;
      this.folders.add(folder);
    }
  }

  /** The written paths that an input is, lies in, holds or matches. */
  readBy(input: string): string[] {
    // Most inputs lie in a top folder that nothing is written in, and that is far quicker to look up.
    const top = input.slice(0, Math.max(0, input.indexOf("/")));
    if (top && !this.folders.has(top) && !this.byPath.has(top) && !PATTERN_START.test(top)) return [];
    const around = findAtOrAbove(input, (path) => this.byPath.has(path));
    if (around !== undefined) return [around];
    if (input === ".") return this.#startingWith("").filter((path) => !/^(\.\.)?\//.test(path));
    if (this.folders.has(input)) return this.#startingWith(`${input}/`);
    if (!isPattern(input)) return [];
    const candidates = this.#startingWith(input.slice(0, input.search(PATTERN_START)));
    if (candidates.length === 0) return [];
    const matches = picomatch(input.replace(/(?<!\\)[()|]/g, "\\$&"), { nonegate: true });
    return candidates.filter((path) => findAtOrAbove(path, (part) => matches(part)) !== undefined);
  }

  #startingWith(prefix: string): string[] {
    if (this.#comparisons > MOST_COMPARISONS) return [];
    this.#sorted ??= [...this.byPath.keys()].sort();
    const sorted = this.#sorted;
    let from = 0;
    for (let high = sorted.length; from < high; ) {
      const middle = (from + high) >>> 1;
      if ((sorted[middle] as string) < prefix) from = middle + 1;
      else high = middle;
    }
    let to = from;
    while (sorted[to]?.startsWith(prefix)) to++;
    this.#comparisons += to - from;
    return sorted.slice(from, to);
  }
}

export function checkDeclared(
  groups: readonly Group[],
  { workDir, inputs }: { workDir: string; inputs: readonly string[] },
  refuseFor: (name: string) => Refuse,
): void {
  if (!groups.some(({ declare }) => declare)) return;
  const normalize = normalizerFor(workDir);
  const refuse = ({ group }: Task, key: string, message: string): never => refuseFor(group.name)([key], message);
  const makers = new Makers();

  const add = (maker: Maker, typed: string): void => {
    if (isDevice(typed)) return;
    const path = normalize(typed);
    if (/^[./]*$/.test(path) || typed === "/") {
      refuse(maker, maker.key, `${typed} holds the whole run. Name the files that ${nameOf(maker)} makes`);
    }
    const first = makers.byPath.get(path);
    if (!first) makers.add(path, maker);
    else if (!isSame(first, maker)) {
      const both = `${nameOf(first)}, and ${nameOf(maker)}`;
      refuse(maker, maker.key, `two tasks would write ${typed}: ${both}. ${clashRemedy(first, maker)}`);
    }
  };
  for (const group of groups.filter(({ rows }) => rows.count > 0)) {
    const streams = STREAMS.filter((key) => group.define(0)[key] !== undefined);
    for (let row = 0; row < group.rows.count && (group.declare || streams.length > 0); row++) {
      if (group.rows.isPlaceholder(row)) continue;
      for (const path of group.declare?.(row, "outputs").outputs ?? []) add({ group, row, key: "outputs" }, path);
      for (const key of streams) add({ group, row, key }, group.define(row)[key] as string);
    }
  }

  const makerAround = (path: string): [string, Maker] | undefined => {
    const around = findAtOrAbove(path, (part) => makers.byPath.has(part));
    return around === undefined ? undefined : [around, makers.byPath.get(around) as Maker];
  };
  const refuseOwnInput = (input: string, output: string, maker: Maker): never => {
    const which = input === output ? `${output} is an input` : `${output} holds the input ${input}`;
    const remedy = "Write the result elsewhere, or leave it out of `outputs`";
    return refuse(maker, maker.key, `${which}, and each attempt of ${nameOf(maker)} makes it anew. ${remedy}`);
  };
  const nests = [...makers.folders].some((folder) => makers.byPath.has(folder));
  for (const [path, maker] of nests ? makers.byPath : []) {
    const [folder, owner] = makerAround(posix.dirname(path)) ?? [];
    if (!owner || isSame(owner, maker)) continue;
    const problem = `${nameOf(maker)} would write ${path} inside ${folder}, which is an output of ${nameOf(owner)}`;
    refuse(maker, maker.key, `${problem}. Write it elsewhere, or have ${owner.group.name} name its files`);
  }
  for (const input of inputs.map(normalize)) {
    const found = makerAround(input);
    if (found) refuseOwnInput(input, ...found);
  }

  for (const group of groups) {
    if (!group.declare) continue;
    for (const file of matchedFiles(group).map(normalize)) {
      const found = makerAround(file);
      if (found?.[1].group === group) refuseOwnInput(file, ...found);
    }
    // Rows that name the same input and wait for the same tasks need one look between them.
    const cleared = new Set<string>();
    for (let row = 0; row < group.rows.count; row++) {
      if (group.rows.isPlaceholder(row)) continue;
      const reader = { group, row };
      for (const input of group.declare(row, "inputs").inputs.map((path) => normalize(path) || ".")) {
        const isWide = input === "." || makers.folders.has(input) || isPattern(input);
        const look = isWide && `${input}\0${group.joins.map((join) => join.downstreamRows.bucketOf(row))}`;
        if (look && cleared.has(look)) continue;
        if (look) cleared.add(look);
        for (const path of makers.readBy(input)) {
          const maker = makers.byPath.get(path) as Maker;
          const isAround = input === path || input.startsWith(`${path}/`);
          if (isSame(maker, reader)) {
            if (isAround) refuseOwnInput(input, path, maker);
          } else if (!needs(reader, maker)) refuse(reader, "inputs", unneeded(input, path, reader, maker, isAround));
        }
      }
    }
  }
}

function isSame(one: Task, other: Task): boolean {
  return one.group === other.group && one.row === other.row;
}

function needs(reader: Task, maker: Task): boolean {
  const join = reader.group.joins.find(({ upstream }) => upstream === maker.group);
  return join !== undefined && join.downstreamRows.bucketOf(reader.row) === join.upstreamRows.bucketOf(maker.row);
}

function unneeded(input: string, path: string, reader: Task, maker: Task, isAround: boolean): string {
  const { name } = maker.group;
  const what = input === path ? path : `${input}, ${isAround ? "in" : "which takes in"} ${path}`;
  const problem = `${nameOf(reader)} reads ${what}, an output of ${nameOf(maker)}, but does not wait for that task`;
  if (maker.group === reader.group) return `${problem}. Tasks of one name cannot wait for each other: name other files`;
  const remedy = reader.group.joins.some(({ upstream }) => upstream === maker.group)
    ? `Say which parameters must agree, if any: needs: [{ task: ${name}, on: [] }]`
    : `Add ${name} to \`needs\``;
  return `${problem}. ${remedy}${isAround ? "" : ", or name the input more narrowly"}`;
}
