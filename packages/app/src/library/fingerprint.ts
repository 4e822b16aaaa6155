import { createHash } from "node:crypto";
import { types } from "node:util";
import { decodePayload, type Work } from "@blockyard/core/protocol";
import type { SharedValue } from "@blockyard/runtime";

/** Differs once a keyed task has changed: its code or command, its arguments or its surroundings. */
export function fingerprintOf(definition: string, work: Work): string {
  // The kind is left out, as it was when the first journals were written.
  if (work.kind === "command") return digestOf({ ...work, kind: undefined });
  if (work.kind === "python") {
    const { program, init } = work.interpreter;
    return digestOf([definition, work.args, work.surroundings ?? {}, { program, init }]);
  }
  const resolve = (id: string): unknown => digestOfShared(work.shared?.find((one) => one.id === id) as SharedValue);
  return digestOf([definition, decodePayload(work.args, undefined, work.shared && resolve), work.surroundings ?? {}]);
}

const sharedDigests = new WeakMap<SharedValue, { readonly shared: string }>();

function digestOfShared(value: SharedValue): object {
  const digest = sharedDigests.get(value) ?? { shared: digestOf(decodePayload(value.payload)) };
  sharedDigests.set(value, digest);
  return digest;
}

/** Equal values give equal digests, which V8's serialiser does not promise of its bytes. */
export function digestOf(root: unknown): string {
  const hash = createHash("sha256");
  const parents: unknown[] = [];
  const write = (kind: string, text: string): void => void hash.update(`${kind} ${text.length} ${text}`);
  const visit = (value: unknown): void => {
    if (typeof value !== "object" || value === null) write(typeof value, Object.is(value, -0) ? "-0" : String(value));
    else if (parents.includes(value)) write("cycle", String(parents.indexOf(value)));
    else if (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value)) {
      write(value.constructor.name, String(value.byteLength));
      hash.update(
        ArrayBuffer.isView(value) ? Buffer.from(value.buffer, value.byteOffset, value.byteLength) : Buffer.from(value),
      );
    } else {
      const parts = partsOf(value);
      write(Object.prototype.toString.call(value), String(parts.length));
      parents.push(value);
      for (const part of parts) visit(part);
      parents.pop();
    }
  };
  visit(root);
  return hash.digest("base64url").slice(0, 22);
}

function partsOf(value: object): readonly unknown[] {
  if (Array.isArray(value)) return value;
  if (types.isMap(value) || types.isSet(value)) return [...value];
  if (types.isDate(value) || types.isBoxedPrimitive(value)) return [value.valueOf()];
  if (types.isRegExp(value) || types.isNativeError(value)) return [String(value)];
  return Object.entries(value)
    .filter(([, inner]) => inner !== undefined)
    .sort(([one], [other]) => (one < other ? -1 : 1));
}
