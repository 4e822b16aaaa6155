/** Enough for the blocks of a large cluster to be asked for at once, and for most inputs to be counted. */
const MOST_ROWS = 100_000;
const MOST_CHARACTERS = 2 ** 24;

export interface ReadRow {
  readonly cells: readonly string[];
  /** Tells its key from those of equal rows. */
  readonly suffix: string;
  readonly position: number;
}

/** The rows that have been read and not yet submitted, in order. */
export class ReadAhead {
  readonly #rows = new Map<number, ReadRow>();
  #next = 0;
  #characters = 0;

  get size(): number {
    return this.#rows.size;
  }

  get isFull(): boolean {
    return this.size >= MOST_ROWS || this.#characters >= MOST_CHARACTERS;
  }

  push(row: ReadRow): void {
    this.#rows.set(row.position, row);
    this.#characters += charactersOf(row);
  }

  /** It must not be empty. */
  shift(): ReadRow {
    while (!this.#rows.has(this.#next)) this.#next++;
    const row = this.#rows.get(this.#next) as ReadRow;
    this.remove(row);
    return row;
  }

  remove(row: ReadRow): boolean {
    const wasThere = this.#rows.delete(row.position);
    if (wasThere) this.#characters -= charactersOf(row);
    return wasThere;
  }

  rows(): ReadRow[] {
    return [...this.#rows.values()];
  }
}

function charactersOf({ cells }: ReadRow): number {
  return cells.reduce((sum, cell) => sum + cell.length, 0);
}
