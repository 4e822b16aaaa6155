import { execFileSync, spawnSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { remotePath } from "../../hosts/src/ssh/bootstrap.js";
import { shellJoin, shellQuote } from "../src/shell-quote.js";

const nasty = fc.string({ unit: fc.constantFrom(..." \t\n'\"\\$`!*?[]{}()<>|&;#~=%,-aé☃") });

test.each(["bash", "sh"])("%s reads back any words as they were", (shell) => {
  const words = fc.sample(nasty, { seed: 1, numRuns: 500 });
  const printed = execFileSync(shell, ["-c", shellJoin(["printf", "%s\\0", ...words])], { encoding: "utf8" });
  expect(printed.split("\0").slice(0, -1)).toEqual(words);
});

test("a first word with an equals sign is a program, not an assignment", () => {
  expect(spawnSync("bash", ["-c", shellJoin(["a=b", "true"])]).status).toBe(127);
});

test("a NUL is refused", () => {
  expect(() => shellQuote("a\0b")).toThrow(/NUL/);
});

test("a remote path expands the home and variables, and nothing else", () => {
  const read = (paths: string[]): string[] =>
    execFileSync("bash", ["-c", `printf '%s\\0' ${paths.map(remotePath).join(" ")}`], {
      encoding: "utf8",
      env: { HOME: "/h o", SCRATCH: "/s*" },
    }).split("\0");
  expect(read(["~/a b", "$SCRATCH/x", "${SCRATCH}y/~"])).toEqual(["/h o/a b", "/s*/x", "/s*y/~", ""]);
  const plain = fc.sample(nasty, { seed: 2, numRuns: 300 }).filter((text) => !/\$\{?a/.test(text));
  expect(read(plain.map((text) => `/${text}`))).toEqual([...plain.map((text) => `/${text}`), ""]);
});
