import { inspect, types } from "node:util";
import { decodePayload, encodeValue, type Payload, payloadBytes } from "./payload.js";

/** Structured clone drops an error's own name and fields, such as `code`, so errors are taken apart here. */
type Thrown =
  { readonly value: unknown } | { readonly name: string; readonly message: string; readonly fields: readonly Field[] };
type Field = readonly [key: string, value: Thrown | readonly Thrown[], enumerable: boolean];

const MAX_DEPTH = 8;
const MAX_FIELD_BYTES = 2 ** 20;
const MAX_BYTES = 16 * MAX_FIELD_BYTES;
const BUILT_IN: readonly ErrorConstructor[] = [TypeError, RangeError, SyntaxError, ReferenceError, EvalError, URIError];

/** The `cause` of a task's error while it is only being carried. Whoever shows the error to a program decodes it. */
export class EncodedCause {
  readonly payload: Payload;
  readonly stack: string | undefined;

  constructor(payload: Payload, stack: string | undefined) {
    this.payload = payload;
    this.stack = stack;
  }
}

/** Never throws: what cannot be cloned, or is huge, travels as its description. */
export function encodeThrown(error: unknown): Payload {
  try {
    const payload = encodeValue(takeApart(error, []));
    if (payloadBytes(payload) <= MAX_BYTES) return payload;
  } catch {
    // A field that could be cloned alone is nested too deeply inside the whole.
  }
  return encodeValue(described(error));
}

/** Never throws: in place of what cannot be read here, it gives the error that says why. */
export function decodeThrown(payload: Payload): unknown {
  try {
    return putTogether(decodePayload(payload, "What the task threw") as Thrown);
  } catch (error) {
    return error;
  }
}

function described(value: unknown): Thrown {
  try {
    return { value: inspect(value, { customInspect: false }).slice(0, MAX_FIELD_BYTES) };
  } catch {
    return { value: `[${typeof value}]` };
  }
}

function takeApart(value: unknown, parents: readonly unknown[]): Thrown {
  try {
    if (!(value instanceof Error) && !types.isNativeError(value)) {
      const payload = encodeValue(value);
      if (payloadBytes(payload) > MAX_FIELD_BYTES) return described(value);
      // V8 can write objects that are nested more deeply than it can read.
      decodePayload(payload);
      return { value };
    }
    if (parents.includes(value) || parents.length >= MAX_DEPTH) return { value: String(value) };
    const inner = (field: unknown): Thrown => takeApart(field, [...parents, value]);
    const keys = Object.getOwnPropertyNames(value).filter((key) => key !== "name" && key !== "message");
    const fields = keys.map((key): Field => {
      const field: unknown = Reflect.get(value, key);
      const enumerable = Object.prototype.propertyIsEnumerable.call(value, key);
      return [key, key === "errors" && Array.isArray(field) ? field.map(inner) : inner(field), enumerable];
    });
    return { name: String(value.name), message: String(value.message).slice(0, MAX_FIELD_BYTES), fields };
  } catch {
    return described(value);
  }
}

function putTogether(thrown: Thrown): unknown {
  if ("value" in thrown) return thrown.value;
  const error = new (BUILT_IN.find(({ name }) => name === thrown.name) ?? Error)(thrown.message);
  const define = (key: string, value: unknown, enumerable: boolean): void => {
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  };
  if (error.name !== thrown.name) define("name", thrown.name, false);
  for (const [key, field, enumerable] of thrown.fields) {
    define(key, Array.isArray(field) ? field.map(putTogether) : putTogether(field as Thrown), enumerable);
  }
  return error;
}
