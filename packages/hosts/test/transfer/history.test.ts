import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { readHistory, writeHistory } from "../../src/transfer/history.js";

const stamp = fc.record({ size: fc.maxSafeNat(), mtimeMs: fc.double({ min: 0, max: 4e12, noNaN: true }) });
const entries = fc.array(fc.tuple(fc.string({ unit: "binary" }), fc.record({ local: stamp, remote: stamp })));

test("a history reads back as it was written", async () => {
  const path = join(tempDir(), "history.json");
  const property = fc.asyncProperty(entries, async (written) => {
    await writeHistory(path, new Map(written));
    expect(await readHistory(path)).toEqual(new Map(written));
  });
  await fc.assert(property, { seed: 1 });
});

test("a history that is cut short, or holds anything else, is an empty one", async () => {
  const path = join(tempDir(), "history.json");
  const cutShort = fc.tuple(entries, fc.nat()).map(([all, cut]) =>
    JSON.stringify(all)
      .slice(0, -1)
      .slice(0, cut % 400),
  );
  const misshapen = fc.jsonValue().map((stamps) => JSON.stringify([["a.csv", stamps]]));
  const property = fc.asyncProperty(fc.oneof(cutShort, misshapen, fc.json()), async (text) => {
    writeFileSync(path, text);
    expect(await readHistory(path)).toEqual(new Map());
  });
  await fc.assert(property, { seed: 2 });
});
