import fc from "fast-check";
import { expect, test } from "vitest";
import { campaignOf, eachRow, keysOf } from "../../../app/test/run-file/helpers.js";
import { Rows } from "../../src/graph/rows.js";
import { unsetNames } from "../../src/graph/script-names.js";
import { compileTemplate } from "../../src/graph/template.js";

const FILES = {
  "t.csv": "mol,mem\nh2o,2\n\nnh3,\nch4,lots\n",
  "a/1.in": "",
  "b/1.out": "",
  "c/1.txt": "",
  "c/1_2.txt": "",
};

test.each([
  ["a: { run: x, needs: [b] }\nb: { run: x, needs: [c] }\nc: { run: x, needs: [a] }", /cycle: a -> b -> c -> a/],
  ["a: { run: x, needs: a }", /cycle: a -> a/],
  ["a: { run: x, each: b }\nb: { run: x, each: a }", /each: this makes a cycle/],
  ["energy: { run: x }\nb: { run: x, needs: [enrgy] }", /run\.yaml:3: .*Did you mean energy/],
  ["a: { run: x, needs: [constructor] }", /no task is named constructor/],
  ["a: { run: x, table: t.csv, stdout: $mool.out }", /stdout: no parameter is named mool\. Did you mean mol/],
  ["a: { run: x, table: t.csv, stdout: $mol_out }", /write \$\{mol\}_out/],
  ["a: { run: [ls, $HOME] }", /run\[1\]: .*Write \$\$ for a dollar sign/],
  ['a: { run: echo "$mool", table: t.csv }', /run: no parameter is named mool\. Did you mean mol/],
  ["a: { run: x, init: conda activate $mol, table: t.csv }", /init: runs once for many tasks/],
  ["a: { run: x, table: t.csv, key: [moll] }", /key: no parameter is named moll/],
  ["a: { run: x, table: t.csv, resources: { memory: $mem } }", /for t\.csv:5 \(mem=lots\): memory: "lots" is not/],
  ["a: { run: x, table: t.csv, retries: $mem }", /for t\.csv:5 .*whole number/],
  [
    "a: { run: x, table: t.csv, stdout: out.txt }",
    /two tasks would write out\.txt: a for t\.csv:2.*t\.csv:4.*\$\{mol\}/,
  ],
  ["a: { run: x, stdout: o/x.txt }\nb: { run: x, stderr: ./o//../o/x.txt }", /two tasks would write/],
  ["a: { run: x, table: t.csv, stdout: o/$mem }", /"o\/" names no file, for t\.csv:4/],
  [
    "a: { run: x, table: t.csv }\nb: { run: x, needs: a, matrix: { mol: [h2o, co] } }",
    /no task of a agrees with mol=co/,
  ],
  ["a: { run: x, table: t.csv, matrix: { mol: [x] } }", /both t\.csv and the matrix give the parameter mol/],
  ["a: { run: x, matrix: { PATH: [x] } }", /"PATH" cannot name a parameter.*Write path/],
  ["a: { run: x, matrix: { no_proxy: [x] } }", /would replace a variable/],
  ["a: { run: x, env: { BLOCKYARD_TASK: x } }", /Blockyard sets/],
  ["a: { run: x, matrix: { n: { from: 5, to: 1 } } }", /never get from 5 to 1/],
  ["a: { run: x, matrix: { n: { from: 1, to: 1e15 } } }", /limit of 5,000,000 tasks/],
  ["a: { run: x, matrix: { n: &r { from: 1, to: 1e6 }, m: *r } }", /1,000,000,000,000 tasks, over the limit/],
  ['a: { run: x, matrix: { n: { from: 1, to: 10001 } }, resources: { memory: "${n}M" } }', /10,001 different requests/],
  ['a: { run: x, files: "none/{x}.in" }', /no file matches none\/\{x\}\.in/],
  ["a: { run: x, matrix: { n: { from: 0, to: 1e6 } } }\nb: { run: x, needs: a }", /1,000,000 tasks.*order_only/],
  ["a: { run: x, files: a/*.in, stdout: ./$file }", /a\/1\.in is an input/],
  ['a: { run: x, files: "c/{n}.txt", stdout: "c/${n}_2.txt" }', /c\/1_2\.txt is an input.*`files` does not match/],
  ["a: { run: x, table: t.csv }\nb: { run: x, stdout: t.csv }", /t\.csv is an input/],
  ["a: { run: x, matrix: { n: 1..10 } }", /matrix\.n: expected a list/],
  ["a: { run: x, table: gone.csv }", /table: gone\.csv does not exist/],
  ["a: { run: 'make; ./sim', resources: { processes: 2 } }", /several commands.*manual/],
])("mistake %# is refused before anything starts", async (tasks, message) => {
  await expect(campaignOf(tasks, FILES)).rejects.toMatchObject({
    code: "INVALID_CONFIG",
    message: expect.stringMatching(message),
  });
});

test("one task may send both streams to one file, and many to /dev/null", async () => {
  const { groups } = await campaignOf(`
a: { run: x, matrix: { n: [1, 2] }, stdout: $n.log, stderr: $n.log }
b: { run: x, each: a, stdout: /dev/null }`);
  expect(groups).toHaveLength(2);
});

test("rows with equal requests share a class, and an empty cell means the default", async () => {
  const { groups } = await campaignOf(`
a:
  run: x
  table: [{ c: 2, mem: 4 }, { c: 1, mem: "" }, { c: 2, mem: 4 }]
  resources: { cores: $c, memory: "\${mem}G", walltime: 1m }`);
  expect(groups[0]?.classes.map(({ options, count }) => [options.needs, count])).toEqual([
    [{ cores: 2, memoryMb: 4096, walltimeMs: 60_000 }, 2],
    [{ cores: 1, walltimeMs: 60_000 }, 1],
  ]);
  expect(eachRow(groups[0], (row, { classOf }) => classOf(row))).toEqual([0, 1, 0]);
});

test("a cell may spell a number as a spreadsheet or R does", async () => {
  const { groups } = await campaignOf(`
a:
  run: x
  table: [{ n: 2.0, mb: 1e+05 }, { n: 2E+00, mb: 100000.0 }]
  retries: $n
  resources: { cores: $n, memory: "\${mb}M" }`);
  const options = { retries: 2, needs: { cores: 2, memoryMb: 100_000 } };
  expect(groups[0]?.classes).toMatchObject([{ options }, { options }]);
});

test("identity is the values and the number among duplicates, whatever the order of rows and columns", async () => {
  const keys = async (csv: string) =>
    keysOf((await campaignOf("t: { run: x, table: t.csv }", { "t.csv": csv })).groups[0]);
  const expected = ["t[a=1,b=x]", 't[a=2,b="y z"]', "t[a=1,b=x]#2"];
  expect(await keys("a,b\n1,x\n2,y z\n1,x\n")).toEqual(expected);
  expect((await keys("B,A\ny z,2\nx,1\nx,1\n")).sort()).toEqual(expected.sort());
});

test("`key` narrows identity, and `each` inherits it", async () => {
  const { groups } = await campaignOf(`
a: { run: x, table: [{ id: 1, mem: 2 }], key: id }
b: { run: x, each: a, matrix: { seed: [9] } }`);
  expect(groups.flatMap(keysOf)).toEqual(["a[id=1]", "b[id=1,seed=9]"]);
});

test("long values give short keys that still differ, and no value can pass for two", async () => {
  const long = "x".repeat(5000);
  const rows = [
    { a: `${long}1`, b: "" },
    { a: `${long}2`, b: "" },
    { a: "1,b=2", b: "3" },
    { a: "1", b: "2,b=3" },
  ];
  const keys = keysOf((await campaignOf(`t: { run: x, table: ${JSON.stringify(rows)} }`)).groups[0]);
  expect(new Set(keys).size).toBe(4);
  expect(keys.filter((key) => key.length > 200 || key.includes("#"))).toEqual([]);
});

test("the $file of two different patterns is not a shared parameter", async () => {
  const { groups } = await campaignOf(
    'a: { run: x, files: "a/{n}.in" }\nb: { run: x, files: "b/{n}.out", needs: a }',
    FILES,
  );
  expect(groups[1]?.joins[0]?.on).toEqual(["n"]);
});

test("a parameter spelt as its heading, or as other tools do, does not pass in silence", async () => {
  const withRun = (run: string) => campaignOf(`a:\n  table: [{ Name: x }]\n  run: ${run}`);
  await expect(withRun("echo $Name")).rejects.toThrow(/no parameter is named Name.*write \$name/);
  expect((await withRun("echo $NAME")).notices).toEqual([expect.stringContaining("write $name")]);
  expect((await withRun("echo {name}")).notices).toEqual([expect.stringMatching(/write \$\{name\}/)]);
  expect((await withRun('Name=$name; echo "$Name" $Other $SLURM_JOB_ID')).notices).toEqual([]);
});

test("a script that a YAML comment cuts off inside its quotes is refused", async () => {
  await expect(campaignOf('a:\n  run: echo "job #1"')).rejects.toThrow(/run\.yaml:3: YAML takes the # for a comment/);
  const { groups } = await campaignOf(`a:\n  run: echo "it's" # don't mind`);
  expect(groups[0]?.define(0).run).toBe(`echo "it's"`);
});

test("a name that a sourced file could set is only pointed out", async () => {
  const { notices } = await campaignOf('a: { run: echo "$basis_dir", init: source env.sh }');
  expect(notices).toEqual([expect.stringContaining("reads $basis_dir")]);
});

test.each([
  ['prog "$typo" ${other} $HOME $1', ["typo", "other", "HOME"]],
  ["prog --typo $typo typo.txt", ["typo"]],
  ['for f in *; do out=$f.x; read -r line < "$out"; echo $line; done', []],
  ["awk '{ print $col }' \\$lit # $gone", []],
  ['echo "it\'s $typo"', ["typo"]],
  ["echo ${maybe:-none} ${sure?} $maybe", []],
  ["Rscript - <<'END'\nprint(df$column)\nEND", []],
  ["echo \"$(awk '{ print $col }' f)\"", []],
])("the script %j reads %j without setting them", (script, names) => {
  expect(unsetNames(script, "")).toEqual(names);
});

test("a script reads a name exactly where bash would expand it", () => {
  const unread = fc.constantFrom("'$no'", "\\$no", '"\\$no"', "# $no\n", "${sure?}", `"it's"`, `'"'`, "$1");
  const read = fc.constantFrom("$yes", "${yes}", '"$yes"', `"'\${yes}'"`);
  fc.assert(
    fc.property(fc.array(unread), read, fc.array(unread), (before, word, after) => {
      expect(unsetNames(["echo", ...before, word, ...after].join(" "), "")).toEqual(["yes"]);
    }),
    { seed: 7 },
  );
});

test("a template puts each value in as text, and reads no value again", () => {
  const text = fc.string({ unit: fc.constantFrom(..."ab${}\\ &(") });
  const refuse = (message: string): never => {
    throw new Error(message);
  };
  fc.assert(
    fc.property(text, text, text, (before, value, after) => {
      const rows = new Rows([{ label: "", names: ["a"], count: 1, value: () => value }]);
      const typed = [before, after].map((part) => part.replaceAll("$", () => "$$")).join("${a}");
      expect(compileTemplate(`${typed}-$a`, rows, refuse).expand(0)).toBe(`${before}${value}${after}-${value}`);
    }),
    { seed: 7 },
  );
});

test("a column that only counts cores gets advice on `key`, unless there is one", async () => {
  const task =
    "run: x, table: [{ id: a, mem: 2, n: 1 }], matrix: { g: [1, 2] }, resources: { memory: $mem, cores: $n, gpus: $g }";
  expect((await campaignOf(`a: { ${task} }`)).notices).toEqual([
    expect.stringMatching(/Editing n makes .*key: \[id, g\]/),
  ]);
  expect((await campaignOf(`a: { ${task}, key: [id, mem, n, g] }`)).notices).toEqual([]);
});
