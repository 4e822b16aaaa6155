// What rows are the product of: sources, other rows, and selections from those.
import type { Rows, Source } from "./rows.js";

/** A source, and which of its entries each of a factor's entries takes. */
export interface Part {
  readonly source: Source;
  indexOf(entry: number): number;
}

/** A stretch of the line from 0 to 1. Entries that are found later divide their stretch, and move no other. */
export type Stretch = readonly [start: number, width: number];

export interface Factor {
  readonly count: number;
  readonly parts: readonly Part[];
  placeOf(entry: number): Stretch;
}

export function factorOf(source: Source): Factor {
  const { count } = source;
  return { count, parts: [{ source, indexOf: (entry) => entry }], placeOf: (entry) => [entry / count, 1 / count] };
}

export function within([start, width]: Stretch, [innerStart, innerWidth]: Stretch): Stretch {
  return [start + width * innerStart, width * innerWidth];
}

/** The listed rows, which may repeat, with only the parameters that `keeps` passes. */
export function pick(rows: Rows, picks: ArrayLike<number>, keeps: (name: string) => boolean): Factor {
  const parts = rows.parts
    .filter(({ source }) => source.names.some(keeps))
    .map(({ source, indexOf }) => ({
      source: source.names.every(keeps) ? source : withOnly(source, source.names.filter(keeps)),
      indexOf: (entry: number) => indexOf(picks[entry] as number),
    }));
  return { count: picks.length, parts, placeOf: (entry) => rows.placeOf(picks[entry] as number) };
}

function withOnly(source: Source, names: readonly string[]): Source {
  const columns = names.map((name) => source.names.indexOf(name));
  const { ownName, unknownAt } = source;
  return {
    ...source,
    names,
    ownName: ownName !== undefined && names.includes(ownName) ? ownName : undefined,
    value: (index, column) => source.value(index, columns[column] as number),
    unknownAt:
      unknownAt &&
      ((index) => {
        const unknown = unknownAt(index)?.filter((name) => names.includes(name));
        return unknown?.length ? unknown : undefined;
      }),
  };
}

/** The first row for each value of `names`, with only those parameters. */
export function distinct(rows: Rows, names: readonly string[]): Factor {
  const firsts: number[] = [];
  rows.classify(names).forEach((id, row) => {
    firsts[id] ??= row;
  });
  return pick(rows, firsts, (name) => names.includes(name));
}
