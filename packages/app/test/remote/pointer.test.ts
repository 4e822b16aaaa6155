import { readFileSync, writeFileSync } from "node:fs";
import { sshSchema } from "@blockyard/core/providers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { pointerPath, readPointer, writePointer } from "../../src/remote/pointer.js";

test("a pointer reads back as it was written, and a damaged one is never taken for none", async () => {
  const dir = tempDir();
  expect(readPointer(dir)).toBeUndefined();
  const ssh = sshSchema.parse({ host: "login", workdir: "~/runs" });
  const path = fc.string({ unit: "binary" });
  const property = fc.asyncProperty(path, path, fc.nat(), fc.json(), async (localDir, runDir, cut, other) => {
    await writePointer(dir, { ssh, localDir, runDir });
    expect(readPointer(dir)).toEqual({ ssh, localDir, runDir });
    const whole = readFileSync(pointerPath(dir));
    for (const damaged of [whole.subarray(0, cut % whole.length), other]) {
      writeFileSync(pointerPath(dir), damaged);
      expect(() => readPointer(dir)).toThrow(/remote\.json .* is damaged/);
    }
  });
  await fc.assert(property, { seed: 1 });
});
