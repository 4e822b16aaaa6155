import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { Listings } from "../../src/stamps/listings.js";
import { Stamper } from "../../src/stamps/stamper.js";

test.each(["", "out/"])("a listing of %j hides neither a broken link nor a later deletion", async (folder) => {
  const files = Array.from({ length: 100 }, (_, n) => `${folder}${n}`);
  const dir = tempDir(Object.fromEntries(files.map((path) => [path, ""])));
  const [link, broken, absent] = ["link", "broken", "absent"].map((name) => folder + name) as [string, string, string];
  symlinkSync("0", join(dir, link));
  symlinkSync("nowhere", join(dir, broken));
  const paths = [...files, link, broken, absent];
  const listings = new Listings((path) => `${dir}/${path}`);
  await expect.poll(() => listings.unseen(paths)).toEqual([link, broken, absent]);

  const stamper = new Stamper(dir);
  expect(await stamper.missing(paths)).toEqual([broken, absent]);
  rmSync(join(dir, `${folder}7`));
  expect(await stamper.missing(paths)).toEqual([`${folder}7`, broken, absent]);
});
