import { truncateSync } from "node:fs";
import { join } from "node:path";
import { parseDocument } from "@blockyard/campaign";
import { BlockyardError } from "@blockyard/core";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tempDir, writeFiles } from "../../../../tests/helpers.js";
import { bundleCalls } from "../../src/run-file/calls.js";
import { runFileJsonSchema } from "../../src/run-file/json-schema.js";
import { loadRunFile, type RunFile } from "../../src/run-file/load.js";
import { packRunFile } from "../../src/run-file/pack.js";
import { campaignAt, campaignOf, eachRow, keysOf, parametersOf } from "./helpers.js";

function load(text: string, files: Record<string, string> = {}): RunFile {
  return loadRunFile(join(tempDir({ "run.yaml": text, ...files }), "run.yaml"));
}

test("values are text as typed, through aliases too, and ranges are numbers", async () => {
  const { groups } = await campaignOf(`
a:
  run: [echo, 1e3, true, 0x10]
  matrix: { v: &versions [3.10, 007, no, ~], n: { from: 1, to: 1 } }
  env: { lowerCase_x: 1.50 }
b:
  run: true
  table: [{ Zip Code: 01234, flag: null }, { flag: }]
  matrix: { v: *versions }`);
  expect(parametersOf(groups[0])).toEqual(["3.10", "007", "no", "~"].map((v) => ({ v, n: 1 })));
  expect(groups[0]?.define(0)).toMatchObject({ run: ["echo", "1e3", "true", "0x10"], env: { lowerCase_x: "1.50" } });
  expect(groups[1]?.define(0).run).toBe("true");
  expect(parametersOf(groups[1]).slice(3, 5)).toEqual([
    { zip_code: "01234", flag: "null", v: "~" },
    { zip_code: "", flag: "", v: "3.10" },
  ]);
});

test("JSON, indented with tabs, is read like YAML", async () => {
  const json = '{\n\t"$schema": "x",\n\t"tasks": {\n\t\t"a": {"run": "true", "matrix": {"v": [3.10]}}\n\t}\n}';
  const { groups } = await campaignAt(join(tempDir({ "run.json": json }), "run.json"));
  expect(keysOf(groups[0])).toEqual(["a[v=3.10]"]);
});

test("a run file and a list of commands that PowerShell wrote in UTF-16 are read", async () => {
  const utf16 = (text: string): Buffer => Buffer.from(`\uFEFF${text}\r\n`, "utf16le");
  const dir = tempDir({ "run.yaml": utf16("tasks:\r\n  a: { commands: c.txt }"), "c.txt": utf16('echo "é 一 😀"') });
  const { groups } = await campaignAt(join(dir, "run.yaml"));
  expect(parametersOf(groups[0])).toEqual([{ command: 'echo "é 一 😀"' }]);
});

test.each(["run", "run.yml", "rnu.yaml"])("a run file typed as %s is met with its likely name", (typed) => {
  const dir = tempDir({ "run.yaml": "", "molecules.csv": "" });
  expect(() => loadRunFile(join(dir, typed))).toThrow(/does not exist.*Did you mean run\.yaml\?/);
});

test("retries and priority may be in quotes", async () => {
  const { groups } = await campaignOf('a: { run: x, retries: "2", priority: "-1" }');
  expect(groups[0]?.classes[0]?.options).toMatchObject({ retries: 2, priority: -1 });
});

test("merge keys share settings between tasks", () => {
  const { tasks } = load("tasks:\n  a: &base { run: x, retries: 2, env: { V: 007 } }\n  b: { <<: *base, run: y }");
  expect(tasks.b).toEqual({ run: "y", retries: 2, env: { V: "007" } });
});

const bomb = ["a: &a [x, x, x, x, x, x, x, x, x]"]
  .concat([..."bcdefghij"].map((name, i) => `${name}: &${name} [${Array(9).fill(`*${"abcdefghi"[i]}`)}]`))
  .join("\n");

test.each([
  ["tasks:\n  a:\n    run: x\n    resources: { memory: ${mem}G }", /run\.yaml:4: .*Quote it: "\$\{mem\}G"/],
  ["tasks:\n  a:\n    run: [echo, ${name}]", /run\.yaml:3: .*Quote it: "\$\{name\}"/],
  ["tasks:\n  a:\n    run: echo note: done", /run\.yaml:3: .*Quote the whole value/],
  ['tasks:\n  a:\n    run: "$tool" input', /run\.yaml:3: .*Quote the whole value/],
  ["tasks:\n  a:\n    run: x\n    files: {sample}.fq", /run\.yaml:4: .*Quote the whole value/],
  ["tasks:\n  a:\n    run: x\n    files: *.fq", /run\.yaml:4: .*quote it/i],
  ["tasks:\n  a:\n    table:a.csv\n    run: x", /run\.yaml:3: .*Put a space after the colon/],
  ["tasks:\n  a: { run: x, resources: {cores:2} }", /run\.yaml:2: .*cores:2.*Put a space after the colon/],
  ["tasks:\n  a: { run: x }\nb:\n  run: y", /run\.yaml:3: b: .*Indent it under `tasks`/],
  ["tasks:\n\ta:\n    run: x", /run\.yaml:2: .*Indent with spaces/],
  ["tasks:\n  a:\n    run:\u00a0x\n    retries: 1", /no-break space/],
  ["tasks:\n  a: { run: x }\n  a: { run: y }", /run\.yaml:3: the key a is there twice/],
  ["tasks:\n  a: { run: x }\n---\ntasks: {}", /run\.yaml:3: a second document/],
  ["tasks:\n  a:\n    run: x\n    retrys: 2", /run\.yaml:4: tasks\.a\.retrys: unknown key\. Did you mean retries/],
  ["tasks:\n  a: { run: x, resources: { core: 2 } }", /Did you mean cores/],
  ["tasks:\n  a: { run: x, call: ./f.js }", /`run` already says what to do/],
  ["tasks:\n  a: { retries: 1 }", /Add `run`, `call` or `commands`/],
  ["tasks:\n  a: { call: ./f.js, init: x }", /`worker_init`/],
  ["tasks:\n  a: { run: x, allow_failed_needs: true }", /has no `needs`/],
  ["tasks:\n  a: { run: x, matrix: { n: [] } }", /matrix\.n: is empty/],
  [`tasks:\n  a:\n    run: "tr '\\0' x"`, /run\.yaml:3: .*NUL character.*double its backslash/],
  ["tasks: {}", /tasks: is empty/],
  ["# nothing yet\n", /is empty/],
  ["- a\n- b", /is not a run file/],
  ["tasks: &t\n  a: *t", /inside itself/],
  [bomb, /aliases .* limit of 1,000/],
  [`a: &a x\nb: [${Array(1001).fill("*a")}]`, /aliases .* limit of 1,000/],
  [`a: ${"[".repeat(500_000)}`, /nested deeper than the limit of 32/],
  [`${"- ".repeat(100)}x`, /nested deeper than the limit of 32/],
  [`# ${"x".repeat(2 ** 20)}`, /over the size limit of 1M/],
])("bad run file %# is refused with its place and remedy", (text, message) => {
  expect(() => load(text)).toThrow(
    expect.objectContaining({ code: "INVALID_CONFIG", message: expect.stringMatching(message) }),
  );
});

test("a table past the size limit is refused without being read", async () => {
  const dir = tempDir({ "run.yaml": "tasks: { a: { run: x, table: t.csv } }", "t.csv": "" });
  truncateSync(join(dir, "t.csv"), 2 ** 33);
  await expect(campaignAt(join(dir, "run.yaml"))).rejects.toThrow(/t\.csv is over the size limit of 128M/);
});

test("any text is either parsed or refused as bad input", () => {
  const pieces = [
    "a",
    ": ",
    "\n",
    "  ",
    "- ",
    "[",
    "]",
    "{",
    "}",
    "&a ",
    "*a",
    "<<",
    '"',
    "${x}",
    "!",
    "!!set ",
    "? ",
    "|",
    "1",
  ];
  fc.assert(
    fc.property(fc.array(fc.constantFrom(...pieces), { maxLength: 14 }), (parts) => {
      try {
        JSON.stringify(parseDocument(parts.join(""), "f").asTyped);
      } catch (error) {
        expect(error).toBeInstanceOf(BlockyardError);
      }
    }),
    { seed: 7, numRuns: 2000 },
  );
});

test("a call names an export that is there", async () => {
  const files = { "fit.ts": "export const fitCurve = (x: number): number => x;" };
  const calls = (call: string) => bundleCalls(load(`tasks:\n  a:\n    call: ${call}`, files));
  expect((await calls("./fit.ts#fitCurve")).get("a")?.exportName).toBe("fitCurve");
  await expect(calls("./fit.ts#fitcurve")).rejects.toThrow(/run\.yaml:3: .*Did you mean \.\/fit\.ts#fitCurve/);
  await expect(calls("./gone.ts#f")).rejects.toMatchObject({ code: "INVALID_CONFIG" });
});

test("a pack gives the same tasks in a folder with none of the inputs, and without ssh", async () => {
  const original = load(
    `executors: { far: { provider: { type: local, ssh: { host: login } } } }
tasks:
  a: { call: ./f.ts#f, table: data/t.csv }
  b: { commands: c.txt }`,
    { "f.ts": "export const f = () => 'bundled';", "data/t.csv": "x,y\n1,2\n", "c.txt": "echo 1\n" },
  );
  const dir = tempDir();
  writeFiles(dir, { "run.pack.json": await packRunFile(original) });
  const packed = loadRunFile(join(dir, "run.pack.json"));
  expect(packed.options.executors.far?.provider.ssh).toBeUndefined();
  expect((await bundleCalls(packed)).get("a")?.bundle).toMatchObject({
    text: expect.stringContaining("bundled"),
    resolveFrom: dir,
  });
  const tasksOf = async ({ path }: RunFile) =>
    (await campaignAt(path)).groups.map((group) => eachRow(group, (row) => [group.keyOf(row), group.define(row)]));
  expect(await tasksOf(packed)).toEqual(await tasksOf(original));
});

test("the JSON Schema has the keys as files spell them", () => {
  const schema = runFileJsonSchema();
  const text = JSON.stringify(schema);
  for (const key of ["max_failures", "allow_failed_needs", "cores_per_node", "threads_per_process", "partition"]) {
    expect(text).toContain(`"${key}":{`);
  }
  expect(text).not.toMatch(/"(?!additionalProperties|propertyNames|anyOf|oneOf|allOf)[a-z]+[A-Z]\w*":[{[]/);
  expect(schema).toMatchObject({ properties: { tasks: { type: "object" } }, additionalProperties: false });
  // A standing pool has no tasks.
  expect(schema).not.toHaveProperty("required");
});
