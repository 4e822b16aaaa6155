// `map` beside GNU parallel, `exec --in` and `--version` beside a bare start of Node, and `map`'s memory on endless input.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { median, medians, show } from "./measures/figures.mjs";

const quick = process.argv.includes("--quick");
const COMMANDS = Number(process.env.BENCH_TASKS ?? (quick ? 200 : 10_000));
const MAP_ROUNDS = quick ? 1 : Number(process.env.BENCH_ROUNDS ?? 3);
const START_ROUNDS = quick ? 3 : 21;
/** After this many tasks of an endless input, its peak memory is read. Flat is a rise of a tenth at most. */
const MARKS = quick ? [200, 1000] : [20_000, 100_000];
const parts = process.env.BENCH_PARTS?.split(",") ?? ["map", "starts", "memory"];

const cwd = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
// Reading a bundle of authorities would slow the bare start too, and so flatter the ratios.
const { NODE_EXTRA_CA_CERTS: _, ...inherited } = process.env;
const env = { ...inherited, PARALLEL_HOME: cwd };
const blockyard = [process.execPath, fileURLToPath(new URL("../dist/cli.js", import.meta.url))];
const map = [...blockyard, "map", "--executors", "pool.yaml"];
const judge = (ratio, most) => `${show(ratio)} times; target at most ${most}: ${ratio <= most ? "met" : "MISSED"}`;

/** Times a whole process, from its start to its exit. */
function timed([program, ...args], input) {
  const began = performance.now();
  const { status, stdout, stderr } = spawnSync(program, args, { cwd, env, input, encoding: "utf8" });
  if (status !== 0) throw new Error(`${[program, ...args].join(" ")} exited with ${status}:\n${stderr}`);
  return { ms: performance.now() - began, stdout };
}

function compareMaps() {
  if (spawnSync("parallel", ["--version"], { env }).status !== 0)
    return console.log("  map: not judged, without GNU parallel");
  const values = Array.from({ length: COMMANDS }, (_, n) => String(n));
  const msOf = (tool) => {
    const { ms, stdout } = timed([...tool, "/bin/echo", "{}"], `${values.join("\n")}\n`);
    if (String(stdout.trim().split("\n").sort()) !== String(values.toSorted()))
      throw new Error(`${tool} printed wrongly`);
    return ms;
  };
  const rounds = Array.from({ length: MAP_ROUNDS }, () => ({ ours: msOf(map), theirs: msOf(["parallel", "-j2"]) }));
  const { ours, theirs } = medians(rounds);
  console.log(
    `  ${show(COMMANDS)} commands: map ${show(ours / 1000, " s")}, GNU parallel ${show(theirs / 1000, " s")}`,
  );
  console.log(`    ${judge(median(rounds.map((round) => round.ours / round.theirs)), 0.25)}`);
}

async function compareStarts() {
  const [node, cli] = blockyard;
  const pool = spawn(node, [cli, "run", "pool.yaml", "--keep"], { cwd, env, stdio: "ignore" });
  const ended = once(pool, "exit");
  try {
    while (pool.exitCode === null && !existsSync(join(cwd, ".blockyard/pool.yaml/control"))) await sleep(50);
    const lines = {
      bare: [node, "-e", ""],
      "--version": [...blockyard, "--version"],
      "exec --in": [...blockyard, "exec", "--in", "pool.yaml", "/bin/true"],
    };
    const round = () => Object.fromEntries(Object.entries(lines).map(([name, argv]) => [name, timed(argv).ms]));
    round();
    const ms = medians(Array.from({ length: START_ROUNDS }, round));
    console.log(`  a bare start of Node: ${show(ms.bare, " ms")}`);
    for (const [name, most] of Object.entries({ "--version": 3, "exec --in": 5 })) {
      console.log(`  ${name}: ${show(ms[name], " ms")}, ${judge(ms[name] / ms.bare, most)}`);
    }
  } finally {
    pool.kill("SIGINT");
    await ended;
  }
}

async function watchMemory() {
  const yes = spawn("yes", { stdio: ["ignore", "pipe", "ignore"] });
  const child = spawn(map[0], [...map.slice(1), "/bin/echo"], { cwd, env, stdio: [yes.stdout, "pipe", "inherit"] });
  const ended = once(child, "exit");
  const peaks = [];
  let tasks = 0;
  for await (const _line of createInterface({ input: child.stdout })) {
    if (!MARKS.includes(++tasks)) continue;
    const peakKb = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))[1];
    console.log(`  endless stdin: a peak of ${show(peakKb / 1024, " MB")} after ${show(tasks)} tasks`);
    peaks.push(peakKb);
    if (tasks === MARKS.at(-1)) break;
  }
  child.stdout.destroy();
  await ended;
  yes.kill();
  if (tasks < MARKS.at(-1)) throw new Error(`map ended after ${tasks} tasks`);
  console.log(`    ${judge(peaks[1] / peaks[0], 1.1)}`);
}

try {
  writeFileSync(join(cwd, "pool.yaml"), "executors: { here: { workers: { max_workers_per_node: 2 } } }\n");
  for (const part of parts) await { map: compareMaps, starts: compareStarts, memory: watchMemory }[part]();
} finally {
  rmSync(cwd, { recursive: true, force: true });
}
