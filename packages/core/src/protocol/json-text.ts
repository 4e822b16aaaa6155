// A value's nearest thing in JSON, written in parts and without recursion, so that neither its size nor its depth
// matters. What JSON has no word for becomes text, never `null`.

const PART_CHARACTERS = 2 ** 16;

type Numbers = Uint8Array | Float64Array | BigInt64Array;
type Scalar = string | number | boolean | null;
export type Plain = Scalar | Numbers | readonly unknown[] | Record<string, unknown>;

/** A list or an object that has been begun. */
interface Open {
  readonly source: unknown;
  readonly keys: readonly string[] | undefined;
  readonly items: readonly unknown[];
  next: number;
}

/** Converts only the outermost level of a structured clone. */
export function plainTop(value: unknown): Plain {
  if (value === undefined || value === null) return null;
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (typeof value !== "object" || Array.isArray(value)) return value as Plain;
  if (value instanceof Date) return value.toJSON();
  if (value instanceof RegExp) return String(value);
  if (value instanceof Error) return { name: value.name, message: value.message };
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (value instanceof DataView) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if (value instanceof Map && [...value.keys()].every((key) => typeof key === "string")) {
    return Object.fromEntries(value);
  }
  if (value instanceof Map || value instanceof Set) return [...value];
  const unboxed: unknown = typeof value.valueOf === "function" ? value.valueOf() : value;
  return typeof unboxed === "object" ? (value as Plain) : plainTop(unboxed);
}

/** No slice ends inside a character. */
export function* slicesOf(text: string): Generator<string> {
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = start + PART_CHARACTERS;
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    yield text.slice(start, end);
  }
}

/** Typed arrays are left as they are, so that they can be measured without being written. */
function* pieces(root: unknown, within: unknown): Generator<string | Numbers> {
  const stack: Open[] = [];
  const parents = new Set<unknown>(within === undefined ? [] : [within]);
  let text = "";
  for (let source = root; ; ) {
    const value = typeof source === "object" && parents.has(source) ? "[circular]" : plainTop(source);
    if (typeof value === "string" && value.length > PART_CHARACTERS) {
      yield `${text}"`;
      for (const slice of slicesOf(value)) yield JSON.stringify(slice).slice(1, -1);
      text = '"';
    } else if (typeof value !== "object" || value === null) text += JSON.stringify(value);
    else if (ArrayBuffer.isView(value)) {
      yield `${text}[`;
      yield value;
      text = "]";
    } else {
      const keys = Array.isArray(value) ? undefined : Object.keys(value);
      stack.push({ source, keys, items: keys ? Object.values(value) : (value as unknown[]), next: 0 });
      parents.add(source);
      text += keys ? "{" : "[";
    }

    let open = stack.at(-1);
    for (; open && open.next === open.items.length; open = stack.at(-1)) {
      text += open.keys ? "}" : "]";
      parents.delete(stack.pop()?.source);
    }
    if (!open || text.length >= PART_CHARACTERS) {
      yield text;
      text = "";
    }
    if (!open) return;
    if (open.next > 0) text += ",";
    if (open.keys) text += `${JSON.stringify(open.keys[open.next])}:`;
    source = open.items[open.next++];
  }
}

/** `within` is the value that this one is a field of. */
export function* jsonParts(value: unknown, within?: unknown): Generator<string> {
  for (const piece of pieces(value, within)) {
    if (typeof piece === "string") {
      yield piece;
      continue;
    }
    for (let at = 0; at < piece.length; at += PART_CHARACTERS) {
      const slice = piece.subarray(at, at + PART_CHARACTERS);
      const list = slice instanceof Uint8Array ? slice.join() : JSON.stringify([...slice].map(plainTop)).slice(1, -1);
      yield at > 0 ? `,${list}` : list;
    }
  }
}

/** At least how long the text is. It stops counting at `most`, since a value that refers to itself may have no end in sight. */
export function jsonLength(value: unknown, most: number): number {
  let length = 0;
  for (const piece of pieces(value, undefined)) {
    length += piece.length;
    if (length > most) break;
  }
  return length;
}

/** One line of JSON Lines. Of the record's own fields, those that are undefined are left out, except `value`. */
export function* jsonLine(record: { readonly value?: unknown }): Generator<string> {
  const { value } = record;
  if (typeof value !== "object" && (typeof value !== "string" || value.length <= PART_CHARACTERS)) {
    yield `${JSON.stringify({ ...record, value: plainTop(value) })}\n`;
    return;
  }
  const fields = Object.entries(record).filter(([, field]) => field !== undefined);
  yield* jsonParts(Object.fromEntries(fields));
  yield "\n";
}
