// The coordinator's memory, and the bytes that it sends to managers, when many tasks need one large value.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const quick = process.argv.includes("--quick");
const [TASKS, MB] = quick ? [20, 5] : [200, 50];
const [MANY, SMALL_MB] = quick ? [100, 1] : [5000, 2];
const NODES = 2;
const MOST_MB = 600;
const built = (name) => new URL(`../dist/${name}`, import.meta.url);
const python = process.env.BENCH_PYTHON ?? "python3";
const dir = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
const verdict = (met) => (met ? "met" : "MISSED").padEnd(12);

/** Loaded into the coordinator. Managers are all that it speaks TLS with. */
const METER = `
const { TLSSocket } = require("tls");
const { write } = TLSSocket.prototype;
const sent = new Map();
TLSSocket.prototype.write = function (bytes, ...rest) {
  sent.set(this, (sent.get(this) ?? 0) + bytes.length);
  return write.call(this, bytes, ...rest);
};
process.on("exit", () => {
  const figures = { peakMb: process.resourceUsage().maxRSS * 1024e-6, sentMb: [...sent.values()].map((n) => n / 1e6) };
  require("fs").writeFileSync("figures.json", JSON.stringify(figures));
});`;

// Each block has a manager, and a link, of its own.
const provider = { type: "local", cores_per_node: 1, oversubscribe: true };
const executors = { here: { provider, scaling: { init_blocks: NODES, max_blocks: NODES } } };
const START = `
import { start } from "${built("index.js")}";
const provider = { type: "local", coresPerNode: 1, oversubscribe: true };
const yard = await start({ executors: { here: { provider, scaling: { initBlocks: ${NODES}, maxBlocks: ${NODES} } } } });`;

function measure(...args) {
  const startedAt = performance.now();
  const { status, stderr } = spawnSync(process.execPath, ["-r", "./meter.cjs", ...args], {
    cwd: dir,
    encoding: "utf8",
  });
  if (status !== 0) throw new Error(`${args.join(" ")} exited with ${status}:\n${stderr}`);
  return { seconds: (performance.now() - startedAt) / 1000, ...JSON.parse(readFileSync(join(dir, "figures.json"))) };
}

function program(source) {
  writeFileSync(join(dir, "program.mjs"), `${START}\n${source}\nawait yard.close();`);
  return measure("program.mjs");
}

/** The second task of each pair fails unless it was given the whole value. */
function runFile(module, tasks, megabytes) {
  const own = module.endsWith(".py") ? { python } : {};
  const make = { call: `./${module}#make`, ...own };
  const use = { call: `./${module}#use`, ...own, matrix: { n: { from: 1, to: tasks } }, needs: ["make"] };
  const file = `${module}-${tasks}.json`;
  writeFileSync(
    join(dir, file),
    JSON.stringify({ executors, params: { size: megabytes * 1e6 }, tasks: { make, use } }),
  );
  return measure(fileURLToPath(built("cli.js")), "run", file);
}

function report(what, megabytes, { peakMb, sentMb, seconds }) {
  const links = sentMb.map((each) => each.toFixed(1)).join(" and ");
  const once = sentMb.length === NODES && sentMb.every((each) => each >= megabytes && each < 2 * megabytes);
  console.log(`  ${what}, in ${seconds.toFixed(1)} s`);
  console.log(`  ${verdict(peakMb < MOST_MB)}coordinator under ${MOST_MB} MB: ${peakMb.toFixed(0)} MB`);
  console.log(`  ${verdict(once)}once over each of ${NODES} links: ${links} MB`);
}

try {
  writeFileSync(join(dir, "meter.cjs"), METER);
  writeFileSync(
    join(dir, "data.mjs"),
    `export const make = ({ size }) => new Uint8Array(Number(size));
     export const use = ({ size }, [{ value }]) => { if (value.length !== Number(size)) throw new Error("cut"); };`,
  );
  writeFileSync(
    join(dir, "data.py"),
    "def make(size: int): return bytes(size)\ndef use(size: int, needs): assert len(needs[0]['value']) == size\n",
  );
  const shared = program(`
    const data = yard.share(new Uint8Array(${MB * 1e6}));
    const sizes = await Promise.all(Array.from({ length: ${TASKS} }, () => yard.submit((all) => all.length, [data])));
    if (sizes.some((size) => size !== ${MB * 1e6})) throw new Error("cut");`);
  report(`${TASKS} tasks given one yard.share of ${MB} MB`, MB, shared);
  report(`${TASKS} JavaScript tasks of a run file that need ${MB} MB`, MB, runFile("data.mjs", TASKS, MB));
  if (spawnSync(python, ["-V"]).status === 0) {
    report(`${TASKS} Python tasks of a run file that need ${MB} MB`, MB, runFile("data.py", TASKS, MB));
  } else console.log(`  not judged  Python tasks, for want of ${python}`);
  report(
    `${MANY} JavaScript tasks of a run file that need ${SMALL_MB} MB`,
    SMALL_MB,
    runFile("data.mjs", MANY, SMALL_MB),
  );

  const items = quick ? 10 : 100;
  const { peakMb } = program(`
    function* items() { for (let n = 0; n < ${items}; n++) yield new Uint8Array(20e6).fill(n); }
    for await (const _ of yard.map((item) => new Promise((done) => setTimeout(done, 100, item[0])), items()));`);
  console.log(`  a map over ${items} items of 20 MB`);
  console.log(`  ${verdict(peakMb < MOST_MB)}coordinator under ${MOST_MB} MB: ${peakMb.toFixed(0)} MB`);
} finally {
  rmSync(dir, { recursive: true, force: true });
}
