import { deserialize, serialize } from "node:v8";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decodePayload, encodeArguments, encodeValue } from "../../src/protocol/payload.js";
import { decodeThrown, encodeThrown } from "../../src/protocol/thrown.js";

/** From Node 20, an Error with a cause, which Node 24 cannot read. From Node 24, one that is its own cause, which Node 20 cannot. */
const [hex, writer] = process.versions.node.startsWith("20.")
  ? ["ff0f726d22016373220154635e002e", "24.16.0"]
  : ["ff0f726d22016163726d220162732201542e732201532e", "20.20.2"];
const unmarked = Buffer.from(hex, "hex");
const foreign = Buffer.concat([unmarked, Buffer.from(`node ${writer}`)]);

function unreadable(words: string): unknown {
  return expect.objectContaining({ code: "PAYLOAD_UNREADABLE", message: expect.stringContaining(words) });
}

test("a clone that another Node wrote, and this one cannot read, is an error that names both", () => {
  const both = `written by Node ${writer}, and Node ${process.versions.node} cannot`;
  expect(() => decodePayload(foreign)).toThrow(unreadable(both));
  expect(decodeThrown(foreign)).toEqual(unreadable(both));
  expect(() => decodePayload(unmarked)).toThrow(unreadable("another release of Node"));
});

test.each([[{ a: 1n }], [new ArrayBuffer(3)], [Buffer.from("x")]])(
  "a clone names its writer, and is still a plain clone",
  (value) => {
    const payload = encodeValue(value) as Buffer;
    expect(payload.toString("latin1").endsWith(`node ${process.versions.node}`)).toBe(true);
    expect([deserialize(payload), decodePayload(serialize(value))]).toEqual([value, value]);
  },
);

test("a thrown value of any depth or size arrives, if only as its description", () => {
  let nested: object = {};
  for (let depth = 1; depth < 5000; depth++) {
    nested = { nested };
    if (depth % 100 === 0) expect(decodeThrown(encodeThrown(nested))).not.toBeInstanceOf(Error);
  }
  const many = new AggregateError(
    Array.from({ length: 40 }, () => Buffer.alloc(1e6)),
    "many",
  );
  expect(decodeThrown(encodeThrown(many))).toMatch(/^AggregateError: many/);
});

test("the first byte names the encoding, and an unknown one is refused", () => {
  expect(decodePayload(Buffer.from('J{"é":[1]}'))).toEqual({ é: [1] });
  expect(() => decodePayload(Buffer.from("J{"))).toThrow(unreadable("cannot be read"));
  expect(decodePayload(Buffer.from("80054b012e", "hex"))).toBe("<a Python value of 5 bytes>");
  expect(() => decodePayload(Buffer.from("Q1"))).toThrow(unreadable("an encoding that this release"));
});

test("any value and any arguments come out as a structured clone gives them", () => {
  const all = { withBigInt: true, withDate: true, withMap: true, withSet: true, withNullPrototype: true };
  const value = fc.oneof(fc.anything({ ...all, withSparseArray: true, maxDepth: 2 }), fc.jsonValue(), fc.json());
  const property = fc.property(fc.array(value, { maxLength: 3 }), (args) => {
    expect(decodePayload(encodeArguments(args))).toStrictEqual(deserialize(serialize(args)));
    const [payload, clone] = [encodeValue(args[0]), deserialize(serialize(args[0]))];
    expect(decodePayload(payload)).toStrictEqual(clone);
  });
  fc.assert(property, { seed: 5, numRuns: 500 });
});

test("small plain data travels as JSON text, and text that looks like it stays text", () => {
  expect(encodeValue({ a: [1.5, "\ud800", null] })).toBe('{"a":[1.5,"\\ud800",null]}');
  expect(encodeArguments([{ a: true }])).toBe('[{"a":true}]');
  for (const text of ["[1]", '{"a":1}', '"a"', "[", ""]) expect(decodePayload(encodeValue(text))).toBe(text);
});

const twice = {};
const ring: { self?: object } = {};
ring.self = ring;

test.each(
  Object.entries({
    undefined: { a: undefined },
    "minus zero": { a: -0 },
    NaN: [{ a: Number.NaN }],
    "a hole": Array(1),
    "a list with names": /(?<a>b)/.exec("b"),
    "one object twice": [twice, twice],
    "a cycle": ring,
    "a hidden toJSON": Object.defineProperty({ a: 1 }, "toJSON", { value: () => 2 }),
    "an inherited field": Object.create({ a: 1 }),
    "a boxed number": { a: Object(1) },
    "many values": Array.from({ length: 100 }, () => [1]),
    "long text": { a: "x".repeat(5000) },
  }),
)("a value with %s is cloned", (_, value) => {
  expect(encodeValue(value)).toBeInstanceOf(Uint8Array);
  expect(encodeArguments([value])).toBeInstanceOf(Uint8Array);
});

test("a getter is read once, a proxy is refused, and __proto__ stays a key", () => {
  let reads = 0;
  const counting = (holder: object, key: string) =>
    Object.defineProperty(holder, key, { get: () => ++reads, enumerable: true });
  expect(decodePayload(encodeValue(counting({}, "a")))).toEqual({ a: 1 });
  expect(decodePayload(encodeValue(counting([], "0")))).toEqual([2]);
  expect(() => encodeValue(new Proxy({}, {}))).toThrow("could not be cloned");
  expect(Object.entries(decodePayload(encodeValue(JSON.parse('{"__proto__":[]}'))) as object)).toEqual([
    ["__proto__", []],
  ]);
});
