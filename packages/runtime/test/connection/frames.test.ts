import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeFrame, FrameDecoder, HEARTBEAT } from "../../src/connection/frames.js";

const seeded = { seed: 11, numRuns: 200 };
const message = fc.record(
  { text: fc.string({ unit: "binary" }), number: fc.double(), bytes: fc.uint8Array({ maxLength: 300 }) },
  { noNullPrototype: true, requiredKeys: ["text"] },
);
const frameOf = (value: object) => Buffer.concat(encodeFrame(value));
const carried = (value: object) => new FrameDecoder().push(frameOf(value))[0];

test("messages come out whole and in order, wherever the bytes are cut and the heartbeats fall", () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 });
  const property = fc.property(fc.array(fc.option(message)), sizes, (sent, cuts) => {
    const bytes = Buffer.concat(sent.flatMap((one) => (one ? encodeFrame(one) : [HEARTBEAT])));
    const decoder = new FrameDecoder();
    const received = [];
    for (let start = 0, piece = 0; start < bytes.length; piece++) {
      const end = start + (cuts[piece % cuts.length] as number);
      received.push(...decoder.push(bytes.subarray(start, end)));
      // A worker reads into the same buffer again.
      bytes.fill(0, start, Math.min(end, bytes.length));
      start = end;
    }
    expect(received).toEqual(sent.filter(Boolean));
  });
  fc.assert(property, seeded);
});

test("a value arrives unchanged, whether or not JSON can spell it", () => {
  const awkward = [undefined, Number.NaN, -0, -Infinity, 1n, "\ud800", "\0", new Date(0), new Map([[1, 2]]), /a/];
  const value = fc.oneof(fc.constantFrom(...awkward), fc.jsonValue({ maxDepth: 2, stringUnit: "binary" }));
  const property = fc.property(fc.array(value, { maxLength: 3 }), (args) => {
    expect(carried({ work: { args } })).toEqual({ work: { args } });
  });
  fc.assert(property, seeded);
});

test("a small plain message goes as JSON, and one that is long or repeats an object does not", () => {
  const bodyOf = (value: object) => frameOf(value).subarray(HEARTBEAT.length).toString();
  expect(bodyOf({ type: "ack", sequence: 1, none: undefined })).toBe('{"type":"ack","sequence":1}');
  expect(frameOf({ stdout: "\0".repeat(2 ** 20) }).length).toBeLessThan(2 ** 20 + 100);
  const env = { PATH: "/bin" };
  const { attempts } = carried({ attempts: [{ env }, { env }] }) as { attempts: { env: object }[] };
  expect(attempts[0]?.env).toBe(attempts[1]?.env);
});

test("a payload that looks like a frame is not taken for one, though a read holds nothing else", () => {
  const bytes = frameOf({ type: "shutdown" });
  const frame = frameOf({ bytes });
  const [start, end] = [frame.indexOf(bytes), frame.indexOf(bytes) + bytes.length];
  const decoder = new FrameDecoder();
  const reads = [frame.subarray(0, start), frame.subarray(start, end), frame.subarray(end)];
  expect(reads.flatMap((read) => decoder.push(read))).toEqual([{ bytes }]);
});

test("garbage is refused as soon as a header of it has come", () => {
  const garbage = fc.uint8Array({ minLength: 6 }).filter(([first]) => first !== HEARTBEAT[0]);
  const property = fc.property(garbage, (bytes) => {
    expect(() => new FrameDecoder().push(Buffer.from(bytes))).toThrow("not a Blockyard frame");
  });
  fc.assert(property, seeded);
});

test("a frame that is cut short yields nothing", () => {
  const property = fc.property(message, fc.nat(), (one, cut) => {
    const bytes = frameOf(one);
    expect(new FrameDecoder().push(bytes.subarray(0, cut % bytes.length))).toEqual([]);
  });
  fc.assert(property, seeded);
});

test("an oversized frame is refused by its header, and a body that is no message by its content", () => {
  const push = (...parts: Uint8Array[]) => new FrameDecoder().push(Buffer.concat(parts));
  const marker = HEARTBEAT.subarray(0, 2);
  expect(() => push(marker, Buffer.from([0xff, 0xff, 0xff, 0xff]))).toThrow("4294967295 bytes is over the limit");
  expect(() => push(marker, Buffer.from([0, 0, 0, 3]), Buffer.from("bad"))).toThrow();
  expect(() => push(frameOf({ a: 1 }).fill("?", HEARTBEAT.length))).toThrow("JSON");
  expect(() => push(Buffer.from([marker[0] as number, 0x77, 0, 0, 0, 0]))).toThrow("not a Blockyard frame");
  expect(() => push(...encodeFrame(7 as never))).toThrow("holds no message");
});

test("a long message of tasks or results arrives unchanged, whether or not its rows are alike", () => {
  const payload = fc.constantFrom(undefined, -0, Number.NaN, "[1]", "\ud800", [undefined], Buffer.from("x"));
  const odd = fc.constantFrom(
    {},
    {},
    { number: 2 },
    { timeoutMs: 1 },
    { work: { kind: "call", code: 0, joinsLast: true } },
  );
  const payloads = fc.array(payload, { minLength: 14, maxLength: 20 });
  const property = fc.property(payloads, odd, fc.nat(13), fc.boolean(), (values, extra, oddAt, isKeyed) => {
    const attempts = values.map((args, id) => ({
      ...{ id, name: "f", number: 1, work: { kind: "call", code: 0, args } },
      ...(isKeyed && { identity: { key: `k${id}`, fingerprint: "f" } }),
      ...(id === oddAt && extra),
    }));
    const results = values.map((value, attempt) => ({
      attempt,
      ms: attempt / 3,
      value,
      ...(attempt === oddAt && extra),
    }));
    for (const sent of [
      { type: "run", lane: { id: 1 }, attempts, ack: 3 },
      { type: "results", sequence: 2, results, returned: [7] },
    ]) {
      expect(carried(sent)).toEqual(sent);
    }
  });
  fc.assert(property, seeded);
});

test("what many calls have in common is sent once", () => {
  const attempts = Array.from({ length: 100 }, (_, id) => ({
    id,
    name: "simulate",
    work: { kind: "call", args: [id] },
  }));
  expect(frameOf({ type: "run", attempts }).toString("latin1").split("simulate")).toHaveLength(2);
});
