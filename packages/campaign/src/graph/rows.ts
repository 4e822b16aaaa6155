import { shorten } from "@blockyard/core";
import { type Factor, factorOf, type Part, type Stretch, within } from "./factors.js";

/** Text as typed, or a number from a range. */
export type Value = string | number;
export type Parameters = Record<string, Value>;

/** A table, one axis of a matrix, the matches of a pattern, or a list of commands. */
export interface Source {
  /** Names it in messages. */
  readonly label: string;
  readonly names: readonly string[];
  readonly count: number;
  /** The parameter that the source names itself (`file`, `command`), which means something else in another source. */
  readonly ownName?: string;
  value(index: number, column: number): Value;
  /** Where an entry was typed, as `file:line`. */
  origin?(index: number): string;
  /** For a placeholder, which stands for files that are not matched yet: the parameters that only they can give. */
  unknownAt?(index: number): readonly string[] | undefined;
}

/** What a placeholder has for a parameter that is not known yet. */
export const UNKNOWN = "*";
/** Positions are whole numbers, with room between them for the rows that are found later. */
const POSITIONS = 2 ** 50;

/** What one entry has of the run file's `params`. */
export interface EntryParams {
  /** Blockyard's own expansion, as in `stdout` or `resources`, may use any of them. */
  readonly all: ReadonlyMap<string, string>;
  /** Those that reach the command or the function. */
  readonly given: Readonly<Record<string, string>>;
  /** Those that are given only because its code might look for them. */
  readonly unnamed: readonly string[];
}

export const NO_PARAMS: EntryParams = { all: new Map(), given: {}, unnamed: [] };

/** Every combination of one entry from each source, the last varying fastest. A row is just its number. */
export class Rows implements Factor {
  readonly parts: readonly Part[];
  readonly sources: readonly Source[];
  /** Those that tell rows apart, which `params` do not. */
  readonly names: readonly string[];
  readonly params: EntryParams;
  readonly count: number;
  readonly #readers = new Map<string, (row: number) => Value>();
  readonly #origins: ((row: number) => string)[] = [];
  readonly #factors: readonly { readonly factor: Factor; readonly entryOf: (row: number) => number }[];
  /** Those whose sources may hold placeholders. */
  readonly #searched: readonly Part[];

  constructor(sources: readonly (Source | Factor)[], params: EntryParams = NO_PARAMS) {
    this.params = params;
    for (const [name, value] of params.all) this.#readers.set(name, () => value);
    const factors = sources.map((source) => ("parts" in source ? source : factorOf(source)));
    const countOf = (some: readonly Factor[]): number => some.reduce((count, factor) => count * factor.count, 1);
    this.count = countOf(factors);
    this.#factors = factors.map((factor, at) => {
      const stride = countOf(factors.slice(at + 1));
      return { factor, entryOf: (row) => Math.floor(row / stride) % factor.count };
    });
    this.parts = this.#factors.flatMap(({ factor, entryOf }) =>
      factors.length === 1
        ? factor.parts
        : factor.parts.map(({ source, indexOf }) => ({ source, indexOf: (row: number) => indexOf(entryOf(row)) })),
    );
    this.#searched = this.parts.filter(({ source }) => source.unknownAt);
    this.sources = this.parts.map(({ source }) => source);
    this.names = this.sources.flatMap((source) => source.names);
    for (const { source, indexOf } of this.parts) {
      for (const [column, name] of source.names.entries()) {
        this.#readers.set(name, (row) => source.value(indexOf(row), column));
      }
      const { origin } = source;
      if (origin) this.#origins.push((row) => origin(indexOf(row)));
    }
  }

  isPlaceholder(row: number): boolean {
    return this.#searched.some(({ source, indexOf }) => source.unknownAt?.(indexOf(row)) !== undefined);
  }

  *placeholders(): Generator<number> {
    for (let row = 0; row < this.count && this.#searched.length > 0; row++) if (this.isPlaceholder(row)) yield row;
  }

  /** Whether the row is a placeholder that has no value yet for one of `names`. */
  lacks(row: number, names: readonly string[]): boolean {
    return this.#searched.some(({ source, indexOf }) =>
      source.unknownAt?.(indexOf(row))?.some((name) => names.includes(name)),
    );
  }

  placeOf(row: number): Stretch {
    return this.#factors.reduce<Stretch>(
      (place, { factor, entryOf }) => within(place, factor.placeOf(entryOf(row))),
      [0, 1],
    );
  }

  /** Rises with the row, and stays as it is when other rows are found. */
  positionOf(row: number): number {
    return this.#searched.length > 0 ? Math.floor(this.placeOf(row)[0] * POSITIONS) : row;
  }

  has(name: string): boolean {
    return this.#readers.has(name);
  }

  reader(name: string): (row: number) => Value {
    const read = this.#readers.get(name);
    if (!read) throw new RangeError(`No parameter is named ${name}`);
    return read;
  }

  sourceOf(name: string): Source | undefined {
    return this.sources.find((source) => source.names.includes(name));
  }

  parameters(row: number): Parameters {
    const parameters: Parameters = {};
    for (const name of this.names) parameters[name] = this.reader(name)(row);
    return Object.assign(parameters, this.params.given);
  }

  /** For messages: `molecules.csv:7 (basis=sto-3g, molecule=h2o)`. */
  describe(row: number, names: readonly string[] = this.names): string {
    const origin = this.#origins.map((originOf) => originOf(row)).join(" and ");
    const values = names.map((name) => `${name}=${shorten(showValue(this.reader(name)(row)))}`).join(", ");
    return origin && values ? `${origin} (${values})` : origin || values;
  }

  /** Gives a text that two rows share only if they agree on `names`. No value holds a NUL. */
  joiner(names: readonly string[]): (row: number) => string {
    const [first, ...others] = names.map((name) => {
      const [read, alone] = [this.reader(name), [name]];
      // No part of a path is a slash, so a value that is not known agrees with no match.
      return this.sourceOf(name)?.unknownAt ? (row: number) => (this.lacks(row, alone) ? "/" : read(row)) : read;
    });
    return (row) => {
      let text = String(first?.(row));
      for (const read of others) text += `\0${read(row)}`;
      return text;
    };
  }

  /** Numbers each row by its values of `names`. Pass the same `ids` to number two sets of rows alike. */
  classify(names: readonly string[], ids: Map<string, number> = new Map()): Int32Array {
    const numbers = new Int32Array(this.count);
    const textOf = this.joiner(names);
    for (let row = 0; row < this.count; row++) {
      const text = textOf(row);
      let id = ids.get(text);
      if (id === undefined) {
        id = ids.size;
        ids.set(text, id);
      }
      numbers[row] = id;
    }
    return numbers;
  }
}

/** A value as it stands in a key: bare if plain, else in JSON's quotes. */
export function showValue(value: Value): string {
  const text = String(value);
  return /^[\w./+:@-]+$/.test(text) ? text : JSON.stringify(text);
}
