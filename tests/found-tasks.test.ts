import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";

const EXECUTORS = "executors: { local: { provider: { type: local, oversubscribe: true, cores_per_node: 4 } } }";

/** `embed` writes as many conformers as its `count` file says, and waits while its `hold` file is there. */
const CONFORMERS = `${EXECUTORS}
tasks:
  embed:
    matrix: { m: [a, b] }
    run: |
      echo "embed $m" >> ran; while [ -e "hold-$m" ]; do sleep 0.05; done
      count=$(cat "count-$m"); mkdir -p "c/$m"; for i in $(seq "$count"); do echo "$i" > "c/$m/$i.xyz"; done
    inputs: count-$m
    outputs: c/$m
  optimise:
    each: embed
    files: c/{m}/{n}.xyz
    needs: embed
    run: echo "optimise $m$n" >> ran; cp "$file" "e/$m-$n"
    outputs: e/$m-$n
  sum:
    each: optimise
    group_by: m
    needs: optimise
    cwd: elsewhere
    run: echo "sum $m" >> ../ran; xargs cat < "$BLOCKYARD_NEEDED_FILES" | paste -sd+
    stdout: sum-$m
`;

const read = (dir: string, name: string): string =>
  existsSync(join(dir, name)) ? readFileSync(join(dir, name), "utf8").trim() : "";

/** What has started since the last call. */
function ran(dir: string): string[] {
  const lines = read(dir, "ran").split("\n").filter(Boolean);
  writeFileSync(join(dir, "ran"), "");
  return lines.sort();
}

async function keysIn(dir: string): Promise<string[]> {
  const { stdout } = await runCli(["results", "run.yaml", "optimise", "--json"], dir);
  return stdout.split("\n").map((line) => JSON.parse(line).key.replace(/file=[^,]*,/, ""));
}

test("files are matched row by row, survive a kill, and are matched again when their writer runs again", async () => {
  const dir = tempDir({ "run.yaml": CONFORMERS, "count-a": "3", "count-b": "2", "hold-a": "", "c/a/9.xyz": "a trial" });
  expect((await runCli(["plan", "run.yaml"], dir)).stdout).toContain("Task optimise: 2 tasks or more");
  const first = runCli(["run", "run.yaml"], dir);
  await expect.poll(async () => (await runCli(["status", "run.yaml"], dir)).stdout).toMatch(/4\/7 tasks or more/);
  expect([read(dir, "sum-a"), read(dir, "sum-b")]).toEqual(["", "1+2"]);
  first.kill("SIGKILL");
  await first;
  rmSync(join(dir, "hold-a"));
  expect((await runCli(["run", "run.yaml"], dir)).stdout).toContain("9 succeeded");
  expect(read(dir, "sum-a")).toBe("1+2+3");
  expect(ran(dir)).toHaveLength(9);
  expect(await keysIn(dir)).toEqual(["a,n=1", "a,n=2", "a,n=3", "b,n=1", "b,n=2"].map((one) => `optimise[m=${one}]`));

  // Intermediate files may go.
  rmSync(join(dir, "c"), { recursive: true });
  expect((await runCli(["run", "run.yaml"], dir)).stderr).toContain("Nothing to run; 9 tasks already done");

  writeFiles(dir, { "count-a": "0" });
  const empty = await runCli(["run", "run.yaml"], dir);
  expect([empty.exitCode, ran(dir)]).toEqual([1, ["embed a"]]);
  expect(empty.stdout).toContain("No file matches c/a/{n}.xyz");

  writeFiles(dir, { "count-a": "2" });
  expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(0);
  expect([read(dir, "sum-a"), ran(dir)]).toEqual(["1+2", ["embed a", "optimise a1", "optimise a2", "sum a"]]);
  expect(await keysIn(dir)).toHaveLength(4);
  await expectNoProcesses(dir);
});

test("a file that is left from a trial, and not written again, is pointed out on every run", async () => {
  const text = `tasks:
  split: { run: 'until [ $(($(date +%s) - $(stat -c %Z chunks/old))) -gt 2 ]; do sleep 0.1; done', }
  write: { run: 'touch chunks/1 chunks/2', needs: split }
  work: { run: echo "$c" >> ran, files: "chunks/{c}", needs: write }`;
  const dir = tempDir({ "run.yaml": text, "chunks/1": "", "chunks/old": "" });
  for (const tasks of [["1", "2", "old"], []]) {
    const { stderr } = await runCli(["run", "run.yaml"], dir);
    expect([stderr, ran(dir)]).toEqual([expect.stringContaining("takes in chunks/old, from before write"), tasks]);
  }
});

test("a running row that was removed while its coordinator was dead is stopped", async () => {
  const text = (rows: string): string => `executors: { local: { provider: { type: local, cores_per_node: 1 } } }
tasks: { a: { matrix: { n: [${rows}] }, run: 'echo "$n" >> ran; [ "$n" = quick ] || sleep 600' } }`;
  const dir = tempDir({ "run.yaml": text("endless") });
  const first = runCli(["run", "run.yaml"], dir);
  await expect.poll(() => read(dir, "ran")).toBe("endless");
  first.kill("SIGKILL");
  await first;
  writeFiles(dir, { "run.yaml": text("quick") });
  expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(0);
  expect(ran(dir)).toEqual(["endless", "quick"]);
  await expectNoProcesses(dir);
});

test("a match that was deleted from its folder is made again for its reader, and --accept outlasts that", async () => {
  const dir = tempDir({ "run.yaml": CONFORMERS, "count-a": "2", "count-b": "1" });
  await runCli(["run", "run.yaml"], dir);
  ran(dir);
  for (const name of ["c/a/1.xyz", "e/a-1"]) rmSync(join(dir, name));
  writeFiles(dir, { "count-b": "1\n" });
  const flags = ["run.yaml", "--rerun", "sum[m=a]", "--accept", "embed[m=b]"];
  expect((await runCli(["plan", ...flags], dir)).stdout).toContain("its output c/a has lost files");
  expect((await runCli(["run", ...flags], dir)).exitCode).toBe(0);
  expect([ran(dir), read(dir, "sum-a")]).toEqual([["embed a", "optimise a1", "optimise a2", "sum a"], "1+2"]);
  await runCli(["run", "run.yaml"], dir);
  expect(ran(dir)).toEqual([]);
});

test("an output folder that has lost files counts as missing, and one that has gained some does not", async () => {
  const make = (name: string): string =>
    `{ run: 'echo ${name} >> ran; mkdir -p ${name}/deep; echo 1 > ${name}/a; echo 2 > ${name}/deep/b', outputs: ${name} }`;
  const dir = tempDir({
    "run.yaml": `${EXECUTORS}
tasks:
  parts: ${make("parts")}
  final: ${make("final")}
  join: { needs: parts, run: 'echo join >> ran; cat parts/a parts/deep/* | paste -sd+ > all', outputs: all }
`,
  });
  const run = async (): Promise<string[]> => {
    expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(0);
    return ran(dir);
  };
  await run();
  writeFiles(dir, { "parts/deep/added": "", "final/added": "" });
  rmSync(join(dir, "parts/deep/b"));
  expect(await run()).toEqual([]);

  // Each folder has as many files as its task left.
  for (const name of ["all", "final/a"]) rmSync(join(dir, name));
  expect([await run(), read(dir, "all")]).toEqual([["final", "join", "parts"], "1+2"]);
  expect(await run()).toEqual([]);
});

test("needed files are listed by name whatever the order of rows, with those of one task together", async () => {
  const dir = tempDir({
    "rows.csv": "id\nn10\nn9\nn09\n",
    "run.yaml": `${EXECUTORS}
tasks:
  pair: { table: rows.csv, run: 'touch "$id.z" "$id.a"', outputs: [$id.z, $id.a] }
  list: { needs: pair, run: 'paste -sd" " "$BLOCKYARD_NEEDED_FILES"', stdout: list }
`,
  });
  await runCli(["run", "run.yaml"], dir);
  expect(read(dir, "list")).toBe("n09.z n09.a n9.z n9.a n10.z n10.a");
});
