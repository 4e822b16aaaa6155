import { types } from "node:util";

/** Past these, a structured clone is as quick: it is dear to begin, but copies numbers and text without spelling them. */
const MOST_VALUES = 128;
const MOST_CHARACTERS = 4096;

// Held here because a task, or the user's program, may replace them with fakes.
const { stringify } = JSON;
const { getPrototypeOf, keys } = Object;
const tagOf: () => string = Object.prototype.toString;
/** Unlike a property's descriptor, it makes no object. */
const getterOf: (key: string | number) => unknown = Reflect.get(Object.prototype, "__lookupGetter__");

/**
 * The JSON text of a small value, provided that parsing it gives exactly what a structured clone would. No getter or
 * trap is run in finding out, so a value that must be cloned after all is still read only once.
 */
export function smallJson(value: unknown): string | undefined {
  return new Survey().fits(value) ? stringify(value) : undefined;
}

/** The same for a call's arguments, of whose list nothing counts but the items. */
export function smallJsonOfItems(list: readonly unknown[]): string | undefined {
  return new Survey(list).fits(list) ? stringify(list) : undefined;
}

class Survey {
  readonly #itemsOnly: readonly unknown[] | undefined;
  readonly #seen: object[] = [];
  #values = 0;
  #characters = 0;

  constructor(itemsOnly?: readonly unknown[]) {
    this.#itemsOnly = itemsOnly;
  }

  fits(value: unknown): boolean {
    if (++this.#values > MOST_VALUES) return false;
    if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
    if (typeof value === "string") return this.#hasRoomFor(value);
    if (typeof value === "boolean" || value === null) return true;
    if (typeof value !== "object" || types.isProxy(value) || this.#seen.includes(value)) return false;
    this.#seen.push(value);
    if (Array.isArray(value)) return isOrdinary(value, Array.prototype) && this.#itemsFit(value);
    return isOrdinary(value, Object.prototype) && tagOf.call(value) === "[object Object]" && this.#fieldsFit(value);
  }

  /** A hole is undefined, and so does not fit. A list may also have named properties, as the match of a pattern has. */
  #itemsFit(list: readonly unknown[]): boolean {
    if (list.length > MOST_VALUES) return false;
    for (let index = 0; index < list.length; index++) {
      if (getterOf.call(list, index) || !this.fits(list[index])) return false;
    }
    return list === this.#itemsOnly || keys(list).length === list.length;
  }

  #fieldsFit(object: object): boolean {
    for (const key in object) {
      if (!this.#hasRoomFor(key) || getterOf.call(object, key)) return false;
      if (!this.fits((object as Record<string, unknown>)[key])) return false;
    }
    return true;
  }

  #hasRoomFor(text: string): boolean {
    this.#characters += text.length;
    return this.#characters <= MOST_CHARACTERS;
  }
}

function isOrdinary(value: object, prototype: object): boolean {
  return getPrototypeOf(value) === prototype && !("toJSON" in value);
}
