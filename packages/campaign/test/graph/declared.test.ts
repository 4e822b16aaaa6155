import { expect, test } from "vitest";
import { campaignOf, eachRow } from "../../../app/test/run-file/helpers.js";

test("paths are filled in and tidied, an empty cell names no file, and a cell is no part of a pattern", async () => {
  const { groups } = await campaignOf(`
a:
  run: x
  table: [{ id: "s[1]", mate: "" }, { id: b, mate: ./m//2.fq }]
  inputs: [$id.fq, $mate, "raw/$id.*", 007]
  outputs: ./out/$id/`);
  expect(eachRow(groups[0], (row, group) => group.declare?.(row))).toEqual([
    { inputs: ["s[1].fq", "raw/s\\[1\\].*", "007"], outputs: ["out/s[1]"] },
    { inputs: ["b.fq", "m/2.fq", "raw/b.*", "007"], outputs: ["out/b"] },
  ]);
});

const maker = "a: { run: x, matrix: { n: [1, 2] }, outputs: [out/$n.txt, dir$n], stdout: log/$n }\n";

test.each([
  [
    "a: { run: x, matrix: { n: [1, 2] }, outputs: o }",
    /two tasks would write o: a for n=1, and a for n=2. Put \$\{n\}/,
  ],
  [`${maker}b: { run: x, outputs: ./log/1 }`, /two tasks would write log\/1/],
  [`${maker}b: { run: x, outputs: out }`, /would write out\/1.txt inside out, which is an output of b/],
  [`${maker}b: { run: x, inputs: out/1.txt }`, /b reads out\/1.txt, an output of a for n=1, .* Add a to `needs`$/],
  [`${maker}b: { run: x, inputs: log/2 }`, /Add a to `needs`/],
  [`${maker}b: { run: x, inputs: dir1/inner }`, /Add a to `needs`/],
  [`${maker}b: { run: x, inputs: out }`, /Add a to `needs`, or name the input more narrowly/],
  [`${maker}b: { run: x, inputs: "o*/*.txt" }`, /which takes in out\/1.txt/],
  [`${maker}b: { run: x, each: a, needs: a, inputs: "out/*" }`, /needs: \[\{ task: a, on: \[\] \}\]/],
  ["a: { run: x, inputs: f, outputs: f }", /f is an input, and each attempt of a makes it anew/],
  ["a: { run: x, inputs: d/f, outputs: d }", /d holds the input d\/f/],
  ["a: { run: x, outputs: run.yaml }", /run.yaml is an input/],
  ["a: { run: x, outputs: . }", /holds the whole run/],
  ['a: { run: x, outputs: "*.txt" }', /not a pattern/],
  ['a: { run: x, matrix: { n: [1] }, inputs: "{n}.txt" }', /write \$\{n\}/],
])("refused: %s", async (tasks, message) => {
  await expect(campaignOf(tasks)).rejects.toThrow(message);
});

test("inputs that are waited for, or that no task makes, pass", async () => {
  const tasks = `${maker}b: { run: x, each: a, needs: a, inputs: [out/$n.txt, "out/*.csv", "out/$n.*"] }
c: { run: x, needs: a, inputs: [out, "log/*", own], outputs: own/sum, stdout: own/sum }`;
  expect((await campaignOf(tasks)).groups).toHaveLength(3);
});
