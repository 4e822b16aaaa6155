// Plans a million-task run file, and checks that running and resuming cost time in proportion to the tasks.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const quick = process.argv.includes("--quick");
const PLANNED = quick ? 20_000 : 1_000_000;
const SMALL = quick ? 500 : 100_000;
const cli = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const dir = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
const count = (amount) => amount.toLocaleString("en-US");
const verdict = (met) => (met ? "met" : "MISSED");

function measure(...args) {
  const startedAt = performance.now();
  const options = { cwd: dir, encoding: "utf8", maxBuffer: 2 ** 28 };
  const { status, stdout, stderr } = spawnSync(process.execPath, ["-r", "./peak.cjs", cli, ...args, "--json"], options);
  const seconds = (performance.now() - startedAt) / 1000;
  if (status !== 0) throw new Error(`blockyard ${args.join(" ")} exited with ${status}:\n${stderr}`);
  return { seconds, megabytes: Number(readFileSync(join(dir, "peak"), "utf8")) * 1024e-6, json: JSON.parse(stdout) };
}

function expectCount(what, found, wanted) {
  if (found !== wanted) throw new Error(`${what}: ${found}, not ${wanted}`);
}

function writeTable(name, rows) {
  const lines = Array.from({ length: rows }, (_, row) => `mol${row},${row % 3},${100 * (1 + (row % 4))}`);
  writeFileSync(join(dir, name), `molecule,charge,mem_mb\n${lines.join("\n")}\n`);
  return name;
}

const perRow = { run: 'psi4 "$molecule"', resources: { memory: "${mem_mb}M" } };
const SHAPES = {
  "one table, an output file per row": (tasks) => ({
    energy: { ...perRow, table: writeTable("rows.csv", tasks), stdout: "out/$molecule.txt" },
  }),
  "table x matrix, joined to two more stages": (tasks) => ({
    energy: {
      ...perRow,
      table: writeTable("rows.csv", tasks / 5),
      matrix: { seed: { from: 1, to: 4 } },
      stdout: "out/$molecule-$seed.txt",
    },
    fit: { run: "fit", table: "rows.csv", needs: ["energy"] },
    collect: { run: "collect", needs: ["fit"] },
  }),
};

function planning() {
  for (const [shape, tasksOf] of Object.entries(SHAPES)) {
    writeFileSync(join(dir, "plan.json"), JSON.stringify({ tasks: tasksOf(PLANNED) }));
    const { seconds, megabytes, json } = measure("plan", "plan.json");
    if (json.tasks < PLANNED) throw new Error(`Only ${json.tasks} tasks were planned`);
    const target = quick ? "" : ` (under 10 s and 500 MB: ${verdict(seconds < 10 && megabytes < 500)})`;
    console.log(
      `plan ${count(json.tasks)} tasks, ${shape}: ${seconds.toFixed(1)} s, ${megabytes.toFixed(0)} MB${target}`,
    );
  }
}

/** Two stages of no-op functions, joined row by row. */
function runAndResume(tasks) {
  const file = `run-${tasks}.json`;
  const first = { call: "./noop.mjs", table: writeTable("rows.csv", tasks / 2) };
  const second = { call: "./noop.mjs", each: "first", needs: ["first"] };
  const executors = { here: { workers: { max_workers_per_node: 2 } } };
  writeFileSync(join(dir, file), JSON.stringify({ executors, tasks: { first, second } }));
  const [run, resume] = [measure("run", file), measure("run", file)];
  expectCount("succeeded", run.json.tasks.succeeded, tasks);
  expectCount("reused", resume.json.tasks.reused, tasks);
  return { run, resume };
}

try {
  const peak = 'process.on("exit", () => require("fs").writeFileSync("peak", String(process.resourceUsage().maxRSS)));';
  writeFileSync(join(dir, "peak.cjs"), peak);
  writeFileSync(join(dir, "noop.mjs"), "export default () => 1;");
  planning();
  const [small, large] = [runAndResume(SMALL), runAndResume(SMALL * 10)];
  for (const step of ["run", "resume"]) {
    const figures = (tasks, { seconds, megabytes }) =>
      `${count(tasks)} tasks in ${seconds.toFixed(1)} s and ${megabytes.toFixed(0)} MB`;
    const ratio = large[step].seconds / small[step].seconds;
    const target = quick ? "" : ` (at most 12: ${verdict(ratio <= 12)})`;
    console.log(
      `${step}: ${figures(SMALL, small[step])}, ${figures(SMALL * 10, large[step])}: ${ratio.toFixed(1)} times as long${target}`,
    );
  }
} finally {
  rmSync(dir, { recursive: true, force: true });
}
