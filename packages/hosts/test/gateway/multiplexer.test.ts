import { randomBytes } from "node:crypto";
import { PassThrough, Transform } from "node:stream";
import { BlockyardError } from "@blockyard/core";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { type Channel, Multiplexer, readBody } from "../../src/gateway/multiplexer.js";

/** Two ends, joined by wires that cut what they carry into pieces of `pieceBytes`. */
function pair(onChannel: (channel: Channel, header: unknown) => void, pieceBytes = 2 ** 16) {
  const wire = (): Transform =>
    new Transform({
      readableObjectMode: true,
      transform(chunk: Buffer, _encoding, done): void {
        for (let at = 0; at < chunk.length; at += pieceBytes) this.push(chunk.subarray(at, at + pieceBytes));
        done();
      },
    });
  const [up, down] = [wire(), wire()];
  const common = { onChannel, onSilence: (): void => {}, onBroken: (reason: string) => expect.fail(reason) };
  const near = new Multiplexer({ ...common, side: "coordinator", input: down, output: up });
  const far = new Multiplexer({ ...common, side: "gateway", input: up, output: down });
  onTestFinished(() => [near, far].forEach((end) => void end.destroy(new Error("done"))));
  return { near, far };
}

test("streams opened from both ends arrive whole, however the bytes are cut up", async () => {
  const sizes = fc.array(fc.nat(70_000), { maxLength: 6 });
  const property = fc.asyncProperty(sizes, fc.integer({ min: 7, max: 5000 }), async (sizes, pieceBytes) => {
    const { near, far } = pair((channel) => channel.pipe(channel), pieceBytes);
    const sent = sizes.map((size) => randomBytes(size));
    const echoed = await Promise.all(sent.map((bytes, i) => readBody((i % 2 ? near : far).open(i).end(bytes))));
    return echoed.every((bytes, i) => bytes.equals(sent[i] as Buffer));
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test("a stalled reader holds up only its own stream, and only a window of it is buffered", async () => {
  let stalled: Channel | undefined;
  const { near } = pair((channel, header) => {
    if (header === "stalled") stalled = channel;
    else channel.pipe(channel);
  });
  const big = randomBytes(8 * 2 ** 20);
  near.open("stalled").end(big);
  expect((await readBody(near.open("echo").end(big))).equals(big)).toBe(true);
  expect(stalled?.readableLength).toBe(4 * 2 ** 20);
  expect((await readBody(stalled as Channel)).equals(big)).toBe(true);
});

test("what was sent before an orderly close is read, and a cut stream never passes for a whole one", async () => {
  const { near } = pair((channel, header) => {
    if (header === "orderly") channel.end("bye", () => channel.destroy());
    else if (header === "cut") channel.write("half", () => channel.destroy());
    else if (header === "error") channel.destroy(new BlockyardError("COMMAND_NOT_FOUND", "no sbatch"));
  });
  expect(String(await readBody(near.open("orderly")))).toBe("bye");
  await expect(readBody(near.open("cut"))).rejects.toThrow(/closed the stream/);
  await expect(readBody(near.open("error"))).rejects.toMatchObject({
    name: "BlockyardError",
    code: "COMMAND_NOT_FOUND",
  });
  const pending = readBody(near.open("silent"));
  near.destroy(new Error("link lost"));
  await expect(pending).rejects.toThrow("link lost");
});

test("stray text on the link is reported with its words", async () => {
  const input = new PassThrough();
  const reason = await new Promise((onBroken) => {
    const ignore = (): void => {};
    const end = new Multiplexer({
      input,
      output: new PassThrough(),
      side: "gateway",
      onChannel: ignore,
      onSilence: ignore,
      onBroken,
    });
    onTestFinished(() => end.destroy(new Error("done")));
    input.write("Disk quota exceeded\n");
  });
  expect(reason).toMatch(/Disk quota exceeded/);
});

test("no run of frames, however malformed, throws out of the link's own handler", () => {
  const frame = fc.tuple(fc.nat(7), fc.nat(2), fc.oneof(fc.json(), fc.string())).map(([type, id, text]) => {
    const head = Buffer.from([type, 0, 0, 0, id, 0, 0, 0, 0]);
    head.writeUInt32BE(Buffer.byteLength(text), 5);
    return Buffer.concat([head, Buffer.from(text)]);
  });
  const ignore = (): void => {};
  const handlers = { onChannel: ignore, onSilence: ignore, onBroken: ignore };
  const property = fc.property(fc.array(frame), (frames) => {
    const input = new PassThrough();
    const end = new Multiplexer({ ...handlers, input, output: new PassThrough(), side: "coordinator" });
    end.open("call");
    for (const bytes of frames) expect(() => input.emit("data", bytes)).not.toThrow();
    end.destroy(new Error("done"));
  });
  fc.assert(property, { seed: 1 });
});
