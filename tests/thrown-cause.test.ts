// What a function threw travels encoded, and every way in which it reaches a user must decode it.
import { join } from "node:path";
import type { BlockyardError } from "blockyard";
import { expect, test } from "vitest";
import { runCli, tempDir } from "./helpers.js";
import { startIn } from "./library-yards.js";

test("a promise, a map and the task event all give the thrown error as the cause", async () => {
  const yard = await startIn(tempDir());
  const causes: unknown[] = [];
  yard.on("task", ({ error }) => causes.push(error?.cause));
  const keep = (error: BlockyardError): unknown => causes.push(error.cause);
  const diverge = (_: number): never => {
    throw new RangeError("did not converge");
  };
  await yard.submit(diverge, [1]).catch(keep);
  await (async () => {
    for await (const _ of yard.map(diverge, [1]));
  })().catch(keep);
  expect(causes).toEqual(Array(4).fill(new RangeError("did not converge")));
});

test("the journal keeps the stack of what a call threw", async () => {
  const dir = tempDir({
    "run.yaml": 'tasks: { fit: { call: "./f.mjs#diverge" } }',
    "f.mjs": 'export function diverge() { throw new RangeError("did not converge"); }',
  });
  await runCli(["run", "run.yaml"], dir);
  const { stdout } = await runCli(["logs", join(dir, "run.yaml"), "fit"], dir);
  expect(stdout).toMatch(/RangeError: did not converge\n\s+at .*diverge/);
});
