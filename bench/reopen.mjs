// How long a run takes to open after 50 full reruns, against after one. The run, its first rerun and its last are real.
// The 48 between are the first rerun's lines, appended again. It needs 2 GB in the temporary folder.
import { appendFileSync, cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { median, show } from "./measures/figures.mjs";

const MOST = 2;
const RERUNS = 50;
const { tasks, rounds } = process.argv.includes("--quick") ? { tasks: 2000, rounds: 1 } : { tasks: 100_000, rounds: 3 };
const dist = (file) => fileURLToPath(new URL(`../dist/${file}`, import.meta.url));
const root = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
const [once, often] = [join(root, "once"), join(root, "often")];
const journalIn = (runDir) => join(runDir, "journal.jsonl");

const node = (...args) => execa(process.execPath, args, { cwd: root, maxBuffer: 2 ** 30 });
const cli = (runDir, command, ...flags) => node(dist("cli.js"), command, "run.json", "--run-dir", runDir, ...flags);

function check(what, seen, due) {
  if (seen !== due) throw new Error(`${what}: ${seen}, not ${due}`);
}

async function run(runDir, reused, ...flags) {
  const { stdout, durationMs } = await cli(runDir, "run", "--json", ...flags);
  check("Tasks that succeeded", JSON.parse(stdout).tasks.succeeded, tasks);
  check("Tasks that were up to date", JSON.parse(stdout).tasks.reused, reused);
  return durationMs;
}

/** Each gives the time of its whole process. The commands check their answers, and the library only opens the run. */
const openings = {
  run: (runDir) => run(runDir, tasks),
  async status(runDir) {
    const { stdout, durationMs } = await cli(runDir, "status", "--json");
    check("Tasks in status", JSON.parse(stdout).tasks.succeeded, tasks);
    return durationMs;
  },
  async results(runDir) {
    const { stdout, durationMs } = await cli(runDir, "results");
    const rows = stdout.split("\n").map((line) => JSON.parse(line));
    check("Right values", rows.filter(({ value }, at) => value === (at + 1) ** 2).length, tasks);
    return durationMs;
  },
  async tasks(runDir) {
    const { stdout, durationMs } = await cli(runDir, "tasks", "--json");
    check("Tasks listed", stdout.split("\n").length, tasks);
    return durationMs;
  },
  async library(runDir) {
    const program = `const yard = await (await import(process.argv[1])).start({ runDir: process.argv[2] }); await yard.close();`;
    return (await node("--input-type=module", "-e", program, dist("index.js"), runDir)).durationMs;
  },
};

try {
  mkdirSync(once);
  writeFileSync(join(root, "square.mjs"), "export default ({ n }) => n * n;");
  const square = { call: "./square.mjs", matrix: { n: { from: 1, to: tasks } } };
  const executors = { here: { workers: { max_workers_per_node: 2 } } };
  writeFileSync(join(root, "run.json"), JSON.stringify({ executors, tasks: { square } }));
  await run(once, 0);
  const firstBytes = statSync(journalIn(once)).size;
  await run(once, 0, "--rerun", "square");

  cpSync(once, often, { recursive: true });
  const rerun = readFileSync(journalIn(once)).subarray(firstBytes);
  for (let n = 2; n < RERUNS; n++) appendFileSync(journalIn(often), rerun);
  const lastMs = await run(often, 0, "--rerun", "square");
  const sizes = [often, once].map((runDir) => show(statSync(journalIn(runDir)).size / 1e6, " MB"));
  console.log(`${show(tasks)} tasks, in a journal of ${sizes[0]} after ${RERUNS} reruns, and ${sizes[1]} after one`);
  console.log(`The last rerun, which had to read all of the appended lines, took ${show(lastMs / 1000, " s")}`);

  console.log(`Target: at most ${MOST} times as long after ${RERUNS} reruns as after one`);
  for (const [name, open] of Object.entries(openings)) {
    const pairs = [];
    for (let round = 0; round < rounds; round++) pairs.push([await open(often), await open(once)]);
    const ratio = median(pairs.map(([slow, quick]) => slow / quick));
    const [slow, quick] = [0, 1].map((side) => show(median(pairs.map((pair) => pair[side])) / 1000, " s"));
    const verdict = ratio <= MOST ? "met" : "MISSED";
    console.log(`  ${verdict.padEnd(8)}${name}: ${slow} against ${quick}, ${show(ratio, " x")}`);
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}
