import { shorten } from "@blockyard/core";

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
}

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
export class Rows {
  readonly sources: readonly Source[];
  /** Those that tell rows apart, which `params` do not. */
  readonly names: readonly string[];
  readonly params: EntryParams;
  readonly count: number;
  readonly #readers = new Map<string, (row: number) => Value>();
  readonly #origins: ((row: number) => string)[] = [];

  constructor(sources: readonly Source[], params: EntryParams = NO_PARAMS) {
    this.params = params;
    for (const [name, value] of params.all) this.#readers.set(name, () => value);
    this.sources = sources;
    this.names = sources.flatMap((source) => source.names);
    let count = 1;
    for (const source of sources.toReversed()) {
      const stride = count;
      const indexOf = (row: number): number => Math.floor(row / stride) % source.count;
      for (const [column, name] of source.names.entries()) {
        this.#readers.set(name, (row) => source.value(indexOf(row), column));
      }
      const { origin } = source;
      if (origin) this.#origins.unshift((row) => origin(indexOf(row)));
      count *= source.count;
    }
    this.count = count;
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
    const [first, ...others] = names.map((name) => this.reader(name));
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
