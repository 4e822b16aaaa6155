import { inspect, types } from "node:util";
import { serialize } from "node:v8";
import { decodePayload, type Payload } from "./payload.js";

/** Structured clone drops an error's own name and fields, such as `code`, so errors are taken apart here. */
type Thrown =
  { readonly value: unknown } | { readonly name: string; readonly message: string; readonly fields: readonly Field[] };
type Field = readonly [key: string, value: Thrown | readonly Thrown[], enumerable: boolean];

const MAX_DEPTH = 8;
const MAX_FIELD_BYTES = 2 ** 20;
const BUILT_IN: readonly ErrorConstructor[] = [TypeError, RangeError, SyntaxError, ReferenceError, EvalError, URIError];

/** Never throws: what cannot be cloned, or is huge, travels as its description. */
export function encodeThrown(error: unknown): Payload {
  return serialize(takeApart(error, []));
}

export function decodeThrown(payload: Payload): unknown {
  return putTogether(decodePayload(payload) as Thrown);
}

function takeApart(value: unknown, parents: readonly unknown[]): Thrown {
  try {
    if (!(value instanceof Error) && !types.isNativeError(value)) {
      return { value: serialize(value).length <= MAX_FIELD_BYTES ? value : inspect(value) };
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
    return { value: inspect(value, { customInspect: false }) };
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
