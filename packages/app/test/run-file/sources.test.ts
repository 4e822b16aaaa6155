import { join } from "node:path";
import { axisSource, commandsSource, parseFilePattern } from "@blockyard/campaign";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { campaignAt, campaignOf, eachRow, parametersOf } from "./helpers.js";

const refuse = (message: string): never => {
  throw new Error(message);
};
const empty = (...paths: string[]) => Object.fromEntries(paths.map((path) => [path, ""]));

test("a table's rows are multiplied by the matrix, and `each` takes them all", async () => {
  const { groups } = await campaignOf(`
b: { run: x, each: a }
a: { run: x, table: [{ m: h2o }, { m: nh3 }], matrix: { basis: [s, l] } }`);
  const rows = ["h2o", "nh3"].flatMap((m) => ["s", "l"].map((basis) => ({ m, basis })));
  expect(groups.map(parametersOf)).toEqual([rows, rows]);
});

test.each([
  [{ from: 0, to: 0.3, step: 0.1 }, [0, 0.1, 0.2, 0.3]],
  [{ from: 3, to: -2, step: -2 }, [3, 1, -1]],
  [{ from: 1e-7, to: 3e-7, step: 1e-7 }, [1e-7, 2e-7, 3e-7]],
  [{ from: 5, to: 5 }, [5]],
])("the range %j is exact", (range, values) => {
  const { count, value } = axisSource("x", range, refuse);
  expect(Array.from({ length: count }, (_, index) => value(index, 0))).toEqual(values);
});

test.each([
  [
    "fastq/{sample}_R1.fq",
    [
      { file: "fastq/a b_R1.fq", sample: "a b" },
      { file: "fastq/s2_R1.fq", sample: "s2" },
      { file: "fastq/s10_R1.fq", sample: "s10" },
    ],
  ],
  [
    "./fastq/s2_R{read}.{fq,fastq}",
    [
      { file: "fastq/s2_R1.fq", read: "1" },
      { file: "fastq/s2_R2.fq", read: "2" },
    ],
  ],
  ["runs/{id}/{id}.in", [{ file: "runs/x/x.in", id: "x" }]],
  ["**/y.in", [{ file: "runs/x/y.in" }]],
  [
    "**/{name}.in",
    [
      { file: "runs/x/x.in", name: "x" },
      { file: "runs/x/y.in", name: "y" },
    ],
  ],
  ["data (old)/{n}.txt", [{ file: "data (old)/1.txt", n: "1" }]],
])("files: %s", async (pattern, rows) => {
  const files = empty(
    "fastq/s10_R1.fq",
    "fastq/s2_R1.fq",
    "fastq/s2_R2.fq",
    "fastq/a b_R1.fq",
    "fastq/._s2_R1.fq",
    "runs/x/x.in",
    "runs/x/y.in",
    "data (old)/1.txt",
  );
  const { groups } = await campaignOf(`a: { run: x, files: "${pattern}" }`, files);
  expect(parametersOf(groups[0])).toEqual(rows);
});

test("files may lie outside the run file's folder", async () => {
  const dir = tempDir({ "data/a.in": "", "work/up.yaml": 'tasks: { t: { run: x, files: "../data/{n}.in" } }' });
  const above = await campaignAt(join(dir, "work/up.yaml"));
  expect(parametersOf(above.groups[0])).toEqual([{ file: "../data/a.in", n: "a" }]);
  const absolute = await campaignOf(`t: { run: x, files: "${dir}/data/{n}.in" }`);
  expect(parametersOf(absolute.groups[0])).toEqual([{ file: `${dir}/data/a.in`, n: "a" }]);
});

test("a capture gives back whatever part of a name it stood for", () => {
  const part = fc
    .string({ unit: fc.constantFrom(..."ab1 ._$()[]{}*+é"), minLength: 1 })
    .filter((text) => !/^\.+$/.test(text));
  fc.assert(
    fc.property(part, part, (one, two) => {
      const { value } = parseFilePattern("in.d/{one}/x-{two}.fq", refuse).sourceOf([`in.d/${one}/x-${two}.fq`]);
      expect([value(0, 1), value(0, 2)]).toEqual([one, two]);
    }),
    { seed: 7 },
  );
});

test("commands are one per line, without blanks and comments, and a backslash continues one", async () => {
  const text = "\uFEFF#!/bin/bash\r\necho $x\r\n\r\n  # off\r\nprog \\\r\n  --flag\r\necho \\\\\r\necho $x";
  const { groups } = await campaignOf("t: { commands: c.txt }", { "c.txt": text });
  expect(eachRow(groups[0], (row, { define, rows }) => [rows.describe(row, []), define(row).run])).toEqual([
    ["c.txt:2", "echo $x"],
    ["c.txt:5", "prog \\\n  --flag"],
    ["c.txt:7", "echo \\\\"],
    ["c.txt:8", "echo $x"],
  ]);
});

test("the fence around commands that were copied out of Markdown is no task", async () => {
  const { groups } = await campaignOf("t: { commands: c.txt }", { "c.txt": "```bash\necho 1\n```\n" });
  expect(parametersOf(groups[0])).toEqual([{ command: "echo 1" }]);
});

test.each([
  ["prog\u00a0-x", [/c\.txt:2: the line has a no-break space/]],
  ["prog “a b” –x", [/c\.txt:2: the line has curly quotes/, /c\.txt:2: the line has a long dash/]],
  ['echo "it’s 1–2"', []],
])("what a word processor may have changed in %j is pointed out", async (command, notes) => {
  const { notices } = await campaignOf("t: { commands: c.txt }", { "c.txt": `# the “new” ones\n${command}` });
  expect(notices).toEqual(notes.map((note) => expect.stringMatching(note)));
});

test("no command is lost or altered among blanks and comments", () => {
  const command = fc.string({ unit: fc.constantFrom(..."a $#\"';|") }).map((text) => `x${text}y`);
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.constantFrom("", "\n", " # c\n", "\t"), command), { minLength: 1 }), (lines) => {
      const { count, value } = commandsSource(lines.map((parts) => parts.join("")).join("\n"), "c", refuse);
      expect(Array.from({ length: count }, (_, index) => value(index, 0))).toEqual(lines.map(([, text]) => text));
    }),
    { seed: 7 },
  );
});

test("files on an SSH host are not looked for there by a command that contacts nothing", async () => {
  const text = `executors: { far: { provider: { type: local, ssh: { host: login } } } }
tasks:
  a: { run: x, files: "in/{n}.txt", stdout: $n.out }
  b: { run: x, needs: a }`;
  const { groups, notices } = await campaignAt(join(tempDir({ "run.yaml": text }), "run.yaml"));
  expect(groups.map(({ rows }) => rows.count)).toEqual([0, 1]);
  expect(notices).toEqual([expect.stringContaining("is matched on login when the run starts")]);
});
