// How long `run` takes to find that there is nothing to do, with and without declared files, and Snakemake beside it.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { medians } from "./measures/figures.mjs";

const quick = process.argv.includes("--quick");
const SMALL = quick ? 200 : 10_000;
const LARGE = SMALL * 10;
const ROUNDS = quick ? 1 : 5;
const cli = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const snakemake = process.env.BENCH_SNAKEMAKE ?? "snakemake";
const root = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
const count = (amount) => amount.toLocaleString("en-US");
const show = ({ seconds, cpu }) => `${seconds.toFixed(2)} s (${cpu.toFixed(2)} s of CPU)`;

/** Times a whole process, from its start to its exit. */
function timed(cwd, argv) {
  const script = 'TIMEFORMAT="%R %U %S"; { time "$@" >stdout 2>stderr; } 2>&1';
  const { status, stdout } = spawnSync("bash", ["-c", script, "bash", ...argv], { cwd, encoding: "utf8" });
  const [out, err] = ["stdout", "stderr"].map((name) => readFileSync(join(cwd, name), "utf8"));
  if (status !== 0) throw new Error(`${argv.join(" ")} exited with ${status}:\n${err.slice(-2000)}`);
  const [seconds, user, system] = stdout.replaceAll(",", ".").split(" ").map(Number);
  return { figures: { seconds, cpu: user + system }, out, err };
}

function blockyard(dir, file, reused) {
  const { figures, out } = timed(dir, [process.execPath, cli, "run", file, "--json"]);
  const { tasks } = JSON.parse(out);
  if (tasks.reused !== reused) throw new Error(`${file}: ${tasks.reused} tasks were up to date, not ${reused}`);
  return figures;
}

/** Really runs each file once. The command names no script, so the plain file has nothing at all to look at. */
function prepare(tasks) {
  const dir = join(root, String(tasks));
  for (const folder of ["in", "out"]) mkdirSync(join(dir, folder), { recursive: true });
  for (let n = 1; n <= tasks; n++) writeFileSync(join(dir, `in/${n}.txt`), `${n}\n`);
  const plain = {
    run: 'read -r line < "in/$n.txt"; echo "$line" > "out/$n.txt"',
    matrix: { n: { from: 1, to: tasks } },
  };
  const declared = { ...plain, inputs: ["in/$n.txt"], outputs: ["out/$n.txt"] };
  const executors = { here: { workers: { max_workers_per_node: 2 } } };
  for (const [name, copy] of Object.entries({ declared, plain })) {
    writeFileSync(join(dir, `${name}.json`), JSON.stringify({ executors, tasks: { copy } }));
    blockyard(dir, `${name}.json`, 0);
  }
  return { tasks, dir };
}

/** The files take turns, so that a slow spell of the machine falls on both. */
function measure({ tasks, dir }) {
  const rounds = Array.from({ length: ROUNDS }, () =>
    ["plain", "declared"].map((name) => blockyard(dir, `${name}.json`, tasks)),
  );
  const [plain, declared] = [0, 1].map((side) => medians(rounds.map((round) => round[side])));
  console.log(`${count(tasks)} tasks are up to date: ${show(declared)} with files, ${show(plain)} without`);
  // What was timed must be able to find a change.
  writeFileSync(join(dir, "in/1.txt"), "edited\n");
  blockyard(dir, "declared.json", tasks - 1);
  return { plain, declared };
}

function compare(label, slow, fast, most) {
  const [ratio, cpu] = [slow.seconds / fast.seconds, slow.cpu / fast.cpu];
  const target = quick ? "" : ` (at most ${most}: ${ratio <= most ? "met" : "MISSED"})`;
  console.log(`${label}: ${ratio.toFixed(1)} times as long${target}, and ${cpu.toFixed(1)} times the CPU`);
}

/** On the files that Blockyard made. With no records of its own it goes by their times alone, which is its least work. */
function measureSnakemake({ tasks, dir }) {
  const version = spawnSync(snakemake, ["--version"], { encoding: "utf8" }).stdout?.trim();
  if (!version) return console.log("Snakemake was not found. Put it on PATH, or set BENCH_SNAKEMAKE");
  const rules = [
    `rule all:\n    input: expand("out/{n}.txt", n=range(1, ${tasks + 1}))`,
    'rule copy:\n    input: "in/{n}.txt"\n    output: "out/{n}.txt"\n    shell: "cp {input} {output}"',
  ];
  writeFileSync(join(dir, "Snakefile"), `${rules.join("\n")}\n`);
  const rounds = Array.from({ length: Math.min(ROUNDS, 3) }, () => {
    const { figures, out, err } = timed(dir, [snakemake, "--cores", "2"]);
    if (!(out + err).includes("Nothing to be done"))
      throw new Error(`Snakemake found work to do:\n${err.slice(0, 2000)}`);
    return figures;
  });
  console.log(`Snakemake ${version}, ${count(tasks)} tasks are up to date: ${show(medians(rounds))}`);
}

try {
  const projects = [prepare(SMALL), prepare(LARGE)];
  const [small, large] = projects.map(measure);
  compare(`declared files at ${count(LARGE)} tasks`, large.declared, large.plain, 3);
  compare("10 times the tasks", large.declared, small.declared, 12);
  measureSnakemake(projects[0]);
} finally {
  rmSync(root, { recursive: true, force: true });
}
