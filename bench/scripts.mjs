// A run file of script tasks, each with a parameter and a `stdout` file, beside xargs and HyperQueue.
// Each subject is a whole process. Its time for one task is taken off, since starting has a measure of its own.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { median, show, subjectPath } from "./measures/figures.mjs";

const quick = process.argv.includes("--quick");
const TASKS = Number(process.env.BENCH_TASKS ?? (quick ? 200 : 4000));
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? (quick ? 1 : 3));
const SCRIPTS = { "a program": '/bin/echo "$n"', "a builtin": 'echo "$n"' };

const python = process.env.BENCH_HYPERQUEUE ?? process.env.BENCH_PYTHON ?? "python3";
const cli = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const isolated = ["unshare", "--map-root-user", "--net", "--uts", "--pid", "--kill-child"];
const { NODE_EXTRA_CA_CERTS: _, ...env } = process.env;
/** Removed only at the end, since a file system that is deleting is slower to create. */
const root = mkdtempSync(join(tmpdir(), "blockyard-bench-"));

/** Each gives the words that run `script` for each line of `values.txt`. */
const subjects = {
  Blockyard(script, cwd, values) {
    const executors = { here: { workers: { max_workers_per_node: 2 } } };
    const tasks = { one: { run: script, table: "values.csv", stdout: "out/$n.txt" } };
    writeFileSync(join(cwd, "values.csv"), `n\n${values.join("\n")}\n`);
    writeFileSync(join(cwd, "run.json"), JSON.stringify({ executors, tasks }));
    return [process.execPath, cli, "run", "run.json"];
  },
  xargs: (script) => ["xargs", "-P2", "-n1", "sh", "-c", `n=$1; ${script} > "out/$n.txt"`, "sh"],
  HyperQueue: (script, _, { length }) => [...isolated, python, subjectPath("hyperqueue_scripts.py"), script, length],
};

/** Why HyperQueue cannot take part, or else its version. */
function findHyperQueue() {
  const asked = spawnSync(python, ["-c", "import importlib.metadata as m; print(m.version('hyperqueue'))"]);
  if (asked.status !== 0) return { lack: "set BENCH_HYPERQUEUE to a Python that has the hyperqueue package" };
  if (spawnSync(isolated[0], [...isolated.slice(1), "ip", "link", "set", "lo", "up"]).status !== 0)
    return { lack: "keeping it on loopback needs unshare, ip, and leave to make namespaces" };
  return { version: String(asked.stdout).trim() };
}

function timeMs(name, script, count) {
  const cwd = mkdtempSync(join(root, "run-"));
  const values = Array.from({ length: count }, (_, n) => String(n));
  mkdirSync(join(cwd, "out"));
  const [program, ...args] = subjects[name](script, cwd, values);
  const input = name === "xargs" ? `${values.join("\n")}\n` : "";
  const began = performance.now();
  const { status, stderr } = spawnSync(program, args, { cwd, env, input, timeout: 300_000, killSignal: "SIGKILL" });
  const ms = performance.now() - began;
  if (status !== 0) throw new Error(`${name} exited with ${status}:\n${stderr}`);
  const isRight = (n) => readFileSync(join(cwd, `out/${n}.txt`), "utf8") === `${n}\n`;
  if (readdirSync(join(cwd, "out")).length !== count || !values.every(isRight))
    throw new Error(`${name} wrote wrongly`);
  return ms;
}

function measure(name, script) {
  const startMs = median([1, 1, 1].map((count) => timeMs(name, script, count)));
  return () => {
    const wholeMs = timeMs(name, script, TASKS + 1);
    return { wholeMs, rate: (1000 * TASKS) / (wholeMs - startMs) };
  };
}

function compare(script, names) {
  const runs = names.map((name) => [name, measure(name, script)]);
  const rounds = Array.from({ length: ROUNDS }, () => Object.fromEntries(runs.map(([name, run]) => [name, run()])));
  for (const name of names) {
    const [rate, wholeMs] = ["rate", "wholeMs"].map((figure) => median(rounds.map((round) => round[name][figure])));
    console.log(`    ${name.padEnd(12)}${show(rate, "/s")}, and ${show(wholeMs / 1000, " s")} with its start`);
  }
  for (const [peer, least] of Object.entries({ xargs: 0.9, HyperQueue: 1 })) {
    if (!names.includes(peer)) continue;
    const ratios = rounds.map((round) => round.Blockyard.rate / round[peer].rate);
    const seen = `${show(median(ratios))} times its rate (${show(Math.min(...ratios))} to ${show(Math.max(...ratios))})`;
    console.log(
      `    against ${peer}: ${seen}; target at least ${least}: ${median(ratios) >= least ? "met" : "MISSED"}`,
    );
  }
}

try {
  const { version, lack } = findHyperQueue();
  console.log(`  HyperQueue ${version ?? `is not judged: ${lack}`}`);
  const names = Object.keys(subjects).filter((name) => version || name !== "HyperQueue");
  for (const [title, script] of Object.entries(SCRIPTS)) {
    console.log(`  ${show(TASKS)} scripts that run ${title}, ${script}`);
    compare(script, names);
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}
