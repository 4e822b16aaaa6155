/** In values and characters. Past this a message is mostly text, which a clone copies without escaping it. */
const MOST_ROOM = 2 ** 18;

/** Whether a message is of modest size, and JSON would carry it unchanged but for properties that are undefined. */
export function isPlain(message: object): boolean {
  return roomAfter(message, MOST_ROOM, new Set()) >= 0;
}

/** Negative if the value is not plain, or does not fit. */
function roomAfter(value: unknown, room: number, seen: Set<object>): number {
  if (typeof value === "string") return room - 1 - value.length;
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0) ? room - 1 : -1;
  if (typeof value === "boolean" || value === null) return room - 1;
  if (typeof value !== "object" || "toJSON" in value) return -1;
  // The tasks of a batch often share their variables, which a clone sends once.
  if (seen.has(value)) return -1;
  seen.add(value);
  let left = room - 1;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length && left >= 0; index++) left = roomAfter(value[index], left, seen);
    return left;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return -1;
  for (const key in value) {
    const item = (value as Record<string, unknown>)[key];
    if (item !== undefined && left >= 0) left = roomAfter(item, left - key.length, seen);
  }
  return left;
}
