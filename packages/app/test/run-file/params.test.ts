import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { loadRunFile } from "../../src/run-file/load.js";
import { campaignAt, keysOf } from "./helpers.js";

function write(task: string, params = "{ ref: x, n: 3.10 }"): string {
  const files = {
    "run.yaml": `params: ${params}\ntasks:\n  t: { ${task} }`,
    "c.txt": "echo 1\necho $n\n",
    "x/a.fq": "",
  };
  return join(tempDir(files), "run.yaml");
}

// What a task is given is in its fingerprint, so a change here runs users' tasks again.
test.each([
  ["run: 'bwa mem \"$ref\" | samtools sort -n > ref/n.bam'", ["ref"]],
  ["run: 'echo $((2/n-1))'", ["n"]],
  ["run: [sort, $ref]", ["ref"]],
  ["commands: c.txt", ["n"]],
  ["run: sort, init: module load x, resources: { memory: '${n}G' }", []],
  ["run: mytool, inputs: $ref", ["ref"]],
  ["run: mytool, params: [n]", ["n"]],
  ["run: python x.py $ref, params: []", ["ref"]],
  ...["python3 -m x", "/usr/bin/Rscript x", "cd a && bin/sim", "A=1 $tool", "fit.py", "srun sim", ". setup; x"].map(
    (run): [string, string[]] => [`run: '${run}', env: { tool: x }`, ["n", "ref"]],
  ),
  ["call: ./f.ts", ["n", "ref"]],
])("{ %s } is given %j", async (task, names) => {
  const [group] = (await campaignAt(write(task))).groups;
  const given = Object.entries({ n: "3.10", ref: "x" }).filter(([name]) => names.includes(name));
  expect(Object.entries(group?.define(0).params ?? {})).toEqual(given);
  expect(group?.rows.parameters(0)).toMatchObject(Object.fromEntries(given));
  expect(group?.keyOf(0)).not.toMatch(/\b(n|ref)=/);
});

test("params fill in the paths that rows come from, and what is doubtful is pointed out", async () => {
  const { groups, notices } = await campaignAt(write("run: sort, files: '$ref/{s}.fq'"));
  expect(keysOf(groups[0])).toEqual(["t[file=x/a.fq,s=a]"]);
  expect(notices).toEqual([expect.stringMatching(/No task is given n\./)]);
  expect((await campaignAt(write("run: ./sim $n"))).notices).toEqual([
    expect.stringContaining("so changing ref runs it again"),
  ]);
});

test.each([
  ["run: x, matrix: { n: [1] }", undefined, /both `params` and the matrix give the parameter n/],
  ["run: x, params: [reff]", undefined, /has no reff\. Did you mean ref\?/],
  ["run: echo $reff", undefined, /Did you mean ref\?/],
  ["run: x", "{ Ref: a }", /Write ref/],
  ["run: x", "{ ref: [a, b] }", /params\.ref.*matrix/s],
  ["run: x", "{ ref: }", /params\.ref/],
  ["call: f.ts, value: json", undefined, /returns its value/],
  ["run: x, value: json, stdout: a, stderr: a", undefined, /stderr/],
])("{ %s } with params %s is refused", async (task, params, message) => {
  await expect(async () => campaignAt(write(task, params))).rejects.toThrow(message);
});

test("--set takes only the names in the file", () => {
  expect(() => loadRunFile(write("run: x"), { set: { reff: "y" } })).toThrow(/--set: .* Did you mean ref\?/);
});
