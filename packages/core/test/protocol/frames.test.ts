import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeFrame, FrameDecoder, HEARTBEAT } from "../../src/protocol/frames.js";

const seeded = { seed: 11, numRuns: 200 };
const message = fc.record(
  { text: fc.string({ unit: "binary" }), number: fc.double(), bytes: fc.uint8Array({ maxLength: 300 }) },
  { noNullPrototype: true },
);

test("messages come out whole and in order, wherever the bytes are cut and the heartbeats fall", () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 });
  const property = fc.property(fc.array(fc.option(message)), sizes, (sent, cuts) => {
    const bytes = Buffer.concat(sent.flatMap((one) => (one ? encodeFrame(one) : [HEARTBEAT])));
    const decoder = new FrameDecoder();
    const received = [];
    for (let start = 0, piece = 0; start < bytes.length; piece++) {
      const end = start + (cuts[piece % cuts.length] as number);
      received.push(...decoder.push(bytes.subarray(start, end)));
      start = end;
    }
    expect(received).toEqual(sent.filter(Boolean));
  });
  fc.assert(property, seeded);
});

test("garbage is refused as soon as a header of it has come", () => {
  const garbage = fc.uint8Array({ minLength: 6 }).filter(([a, b]) => a !== HEARTBEAT[0] || b !== HEARTBEAT[1]);
  const property = fc.property(garbage, (bytes) => {
    expect(() => new FrameDecoder().push(Buffer.from(bytes))).toThrow("not a Blockyard frame");
  });
  fc.assert(property, seeded);
});

test("a frame that is cut short yields nothing", () => {
  const property = fc.property(message, fc.nat(), (one, cut) => {
    const bytes = Buffer.concat(encodeFrame(one));
    expect(new FrameDecoder().push(bytes.subarray(0, cut % bytes.length))).toEqual([]);
  });
  fc.assert(property, seeded);
});

test("an oversized frame is refused by its header, and a body that is no message by its content", () => {
  const push = (...parts: Uint8Array[]) => new FrameDecoder().push(Buffer.concat(parts));
  const marker = HEARTBEAT.subarray(0, 2);
  expect(() => push(marker, Buffer.from([0xff, 0xff, 0xff, 0xff]))).toThrow("4294967295 bytes is over the limit");
  expect(() => push(marker, Buffer.from([0, 0, 0, 3]), Buffer.from("bad"))).toThrow();
  expect(() => push(...encodeFrame(7 as never))).toThrow("holds no message");
});
