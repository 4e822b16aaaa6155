import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, tempDir } from "./helpers.js";
import { failureWith, startIn } from "./library-yards.js";

const MODULE = `
const nest = (depth, wrap) => Array(depth).fill().reduce(wrap, 1);
const values = {
  fine: () => 1,
  list: () => nest(2500, (inner) => [inner]),
  objects: () => nest(2500, (inner) => ({ inner })),
  deeper: () => nest(20000, (inner) => [inner]),
  thrown: () => { throw Object.assign(new Error("boom"), { data: values.objects() }); },
  buffer: () => Buffer.alloc(160e6),
};
export default ({ kind }) => values[kind]();
export const use = (_, [{ value }]) => typeof value;
`;

function project(...kinds: string[]): string {
  return tempDir({
    "task.mjs": MODULE,
    "rows.csv": ["kind", ...kinds].join("\n"),
    "run.yaml": `
tasks:
  make: { table: rows.csv, call: ./task.mjs }
  call: { each: make, needs: [make], call: "./task.mjs#use" }
  command: { each: make, needs: [make], run: 'wc -l < "$BLOCKYARD_NEEDS"' }`,
  });
}

async function outcomes(dir: string, task: string): Promise<string[]> {
  const { stdout } = await runCli(["results", "run.yaml", task], dir);
  const results = stdout.split("\n").map((line) => JSON.parse(line));
  return results.map(({ state, error }) => error?.code ?? state);
}

test("a deeply nested value costs at most its own task, row and dependants, also on resuming", async () => {
  const dir = project("list", "objects", "deeper", "thrown", "fine");
  for (const _ of ["first", "resumed"]) {
    const run = await runCli(["run", "run.yaml"], dir);
    expect([run.exitCode, run.stderr]).toEqual([1, expect.not.stringContaining("error:")]);
  }
  const [fine, unreadable] = ["succeeded", "PAYLOAD_UNREADABLE"];
  expect(await outcomes(dir, "make")).toEqual([fine, unreadable, "PAYLOAD_TOO_LARGE", "TASK_FAILED", fine]);
  const rest = [unreadable, "SKIPPED", "SKIPPED", fine];
  expect(await outcomes(dir, "command")).toEqual([fine, ...rest]);
  // V8 needs more stack to clone a list that is itself a clone.
  expect(await outcomes(dir, "call")).toEqual([expect.stringMatching(/succeeded|PAYLOAD_TOO_LARGE/), ...rest]);
  for (const format of ["jsonl", "csv"]) {
    const { exitCode, stdout, stderr } = await runCli(["results", "run.yaml", "make", "--format", format], dir);
    expect(stdout).toContain(`${"[".repeat(2500)}1${"]".repeat(2500)}`);
    expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/missing from 1 row.*objects.*nested too deeply/)]);
  }
  expect((await runCli(["logs", "run.yaml", "make"], dir)).stdout).toContain("Error: boom");
  expect((await runCli(["report", "run.yaml"], dir)).exitCode).toBe(0);
}, 120_000);

test("a 160 MB Buffer is too much for a dependant, and is exported whole with a small heap", async () => {
  const dir = project("buffer", "fine");
  expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(1);
  expect(await outcomes(dir, "command")).toEqual(["PAYLOAD_TOO_LARGE", "succeeded"]);
  const file = join(dir, "out.jsonl");
  const options = { env: { NODE_OPTIONS: "--max-old-space-size=100" }, stdout: { file }, buffer: false };
  expect((await runCli(["results", "run.yaml", "make"], dir, options)).exitCode).toBe(0);
  expect(Math.round(statSync(file).size / 1e6)).toBe(320);
}, 180_000);

test("in the library, an argument or result that cannot be read rejects only its own promise", async () => {
  const yard = await startIn(tempDir());
  const nest = (depth: number): unknown => Array.from({ length: depth }).reduce((inner) => ({ inner }), 1);
  const [result, argument] = [yard.submit(nest, [2500]), yard.submit((value: unknown) => typeof value, [nest(2500)])];
  await expect(result).rejects.toMatchObject(failureWith("PAYLOAD_UNREADABLE", /result from .* nested too deeply/));
  await expect(argument).rejects.toMatchObject(failureWith("PAYLOAD_UNREADABLE", /argument is nested too deeply/));
  expect(await yard.submit(nest, [1])).toEqual({ inner: 1 });
});

test("a thrown value that throws when it is read fails its task", async () => {
  const yard = await startIn(tempDir());
  const throwing = (): never => {
    throw Object.defineProperty(new Error(), "message", { get: () => JSON.parse("{") });
  };
  await expect(yard.submit(throwing, [])).rejects.toMatchObject(failureWith("TASK_FAILED", /throws when it is read/));
});
