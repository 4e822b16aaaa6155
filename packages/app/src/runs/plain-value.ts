/** The nearest thing in JSON to a structured clone. What JSON has no word for becomes text, never `null`. */
export function plainValue(value: unknown, parents: Set<unknown> = new Set()): unknown {
  if (value === undefined || value === null) return null;
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (typeof value !== "object") return value;
  if (parents.has(value)) return "[circular]";
  if (value instanceof Date) return value.toJSON();
  if (value instanceof RegExp) return String(value);
  if (value instanceof Error) return { name: value.name, message: value.message };
  if (value instanceof ArrayBuffer) return [...new Uint8Array(value)];
  if (value instanceof DataView) return [...new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
  const unboxed: unknown = typeof value.valueOf === "function" ? value.valueOf() : value;
  if (typeof unboxed !== "object") return plainValue(unboxed);

  parents.add(value);
  const convert = (item: unknown): unknown => plainValue(item, parents);
  const named = value instanceof Map && [...value.keys()].every((key) => typeof key === "string");
  const result =
    Symbol.iterator in value && !named
      ? Array.from(value as Iterable<unknown>, convert)
      : Object.fromEntries((named ? [...value] : Object.entries(value)).map(([key, item]) => [key, convert(item)]));
  parents.delete(value);
  return result;
}
