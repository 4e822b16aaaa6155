import { deserialize, serialize } from "node:v8";
import { expect, test } from "vitest";
import { decodePayload, encodeValue } from "../../src/protocol/payload.js";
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

test.each([[{ a: 1 }], [new ArrayBuffer(3)], [Buffer.from("x")]])(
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
