// Which keys a zod schema takes, where, and how they are spelt: snake_case in files and JSON output, and camelCase in
// schemas and programs.
import type * as z from "zod";

type Schema = z.core.$ZodType;
type Definition = z.core.$ZodTypes["_zod"]["def"];

/** Stands for a name that the user chooses, or a position in a list, in the paths that `placesOf` gives. */
export const ANY_NAME = "*";
const DEEPEST_PLACE = 8;

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The forms that a schema accepts, with wrappers taken off. A `value` picks among the forms that have a tag. */
export function formsOf(schema: Schema, value?: unknown): Definition[] {
  const definition = (schema as z.core.$ZodTypes)._zod.def;
  if ("innerType" in definition) return formsOf(definition.innerType, value);
  switch (definition.type) {
    case "lazy":
      return formsOf(definition.getter(), value);
    case "pipe":
      return [...formsOf(definition.in, value), ...formsOf(definition.out, value)];
    case "intersection":
      return [...formsOf(definition.left, value), ...formsOf(definition.right, value)];
    case "union": {
      const tag = "discriminator" in definition ? String(definition.discriminator) : undefined;
      const tagged = definition.options.filter(
        (option) => tag && isMapping(value) && option._zod.propValues?.[tag]?.has(value[tag] as string),
      );
      return (tagged.length > 0 ? tagged : definition.options).flatMap((option) => formsOf(option, value));
    }
    default:
      return [definition];
  }
}

/** The keys that these forms define, each with the schemas of its value. */
export function fieldsOf(forms: readonly Definition[]): Map<string, Schema[]> {
  const fields = new Map<string, Schema[]>();
  for (const form of forms) {
    if (form.type !== "object") continue;
    for (const [key, schema] of Object.entries(form.shape)) fields.set(key, [...(fields.get(key) ?? []), schema]);
  }
  return fields;
}

/** The schemas of the values under names that the user chooses. */
export function entriesOf(forms: readonly Definition[]): Schema[] {
  return forms.flatMap((form) => {
    if (form.type === "record") return [form.valueType];
    return form.type === "object" && form.catchall && form.catchall._zod.def.type !== "never" ? [form.catchall] : [];
  });
}

export function itemsOf(forms: readonly Definition[]): Schema[] {
  return forms.flatMap((form) => (form.type === "array" ? [form.element] : []));
}

/** The path of every key that a schema defines. */
export function placesOf(schemas: readonly Schema[], path: readonly string[] = []): string[][] {
  if (schemas.length === 0 || path.length === DEEPEST_PLACE) return [];
  const forms = schemas.flatMap((schema) => formsOf(schema));
  return [
    ...[...fieldsOf(forms)].flatMap(([key, inner]) => [[...path, key], ...placesOf(inner, [...path, key])]),
    ...placesOf([...entriesOf(forms), ...itemsOf(forms)], [...path, ANY_NAME]),
  ];
}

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
