// Keys are snake_case in files and JSON output, and camelCase in schemas and programs.
import type * as z from "zod";
import { entriesOf, fieldsOf, formsOf, isMapping, itemsOf } from "./parse-shape.js";

type Schema = z.core.$ZodType;

/** Gives a schema's key as the user would type it. */
export type Spell = (key: string) => string;

/** Put before a camelCase key typed in a file, which the schema would otherwise take for the right one. */
export const MISSPELT = "\0";

export function snakeCase(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** Respells a file's keys as the schema has them. Names that the user chose, and unknown keys, stay as typed. */
export function camelKeys(schemas: readonly Schema[], value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  const forms = schemas.flatMap((schema) => formsOf(schema, value));
  if (Array.isArray(value)) {
    const items = itemsOf(forms);
    return items.length === 0 ? value : value.map((item) => camelKeys(items, item));
  }
  const fields = fieldsOf(forms);
  const entries = entriesOf(forms);
  if (fields.size === 0 && entries.length === 0) return value;

  const byTyped = new Map([...fields.keys()].map((key) => [snakeCase(key), key]));
  return Object.fromEntries(
    Object.entries(value).flatMap(([typed, inner]) => {
      const key = byTyped.get(typed);
      if (key === undefined) return [[fields.has(typed) ? MISSPELT + typed : typed, camelKeys(entries, inner)]];
      const field = fields.get(key) ?? [];
      return inner === null && field.some(isSection) ? [] : [[key, camelKeys(field, inner)]];
    }),
  );
}

/** YAML reads a section whose lines are all commented out as null. */
function isSection(schema: Schema): boolean {
  const types = formsOf(schema).map((form) => form.type);
  return !types.includes("string") && types.some((type) => ["object", "record", "array"].includes(type));
}

/** Respells keys for JSON output. The keys directly under those in `userNamed` are the user's, and stay. */
export function snakeKeys(value: unknown, userNamed: readonly string[] = ["executors"]): unknown {
  const convert = (item: unknown, keepKeys: boolean): unknown => {
    if (Array.isArray(item)) return item.map((inner) => convert(inner, false));
    if (!isMapping(item) || "toJSON" in item) return item;
    return Object.fromEntries(
      Object.entries(item).map(([key, inner]) =>
        keepKeys ? [key, convert(inner, false)] : [snakeCase(key), convert(inner, userNamed.includes(key))],
      ),
    );
  };
  return convert(value, false);
}
