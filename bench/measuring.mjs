// What measuring CPU time and memory costs: the rate of no-op tasks, and the CPU time of every process for one of them,
// in this build and in a copy of it whose managers and workers measure nothing.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { median, runSubject, show, subjectPath } from "./measures/figures.mjs";

const quick = process.argv.includes("--quick");
const rounds = quick ? 1 : Number(process.env.BENCH_ROUNDS ?? 9);
const sizes = quick ? { commands: 300, functions: 10_000 } : { commands: 4000, functions: 200_000 };
const here = fileURLToPath(new URL("..", import.meta.url));

/** The product has no switch for this, so the copy's code is edited. */
const SWITCHES = [
  ['#isSupported = process.platform === "linux"', "#isSupported = false"],
  ["hasPiledUp(atMs) {", "hasPiledUp(atMs) { return false;"],
];

/** It is under node_modules, so that it finds the same dependencies. */
function copyWithoutMeasuring() {
  const cache = join(here, "node_modules/.cache");
  mkdirSync(cache, { recursive: true });
  const copy = mkdtempSync(join(cache, "unmeasured-"));
  process.once("exit", () => rmSync(copy, { recursive: true }));
  for (const name of ["dist", "package.json"]) cpSync(join(here, name), join(copy, name), { recursive: true });
  const manager = join(copy, "dist/manager.mjs");
  let code = readFileSync(manager, "utf8");
  for (const [on, off] of SWITCHES) {
    if (code.split(on).length !== 2) throw new Error(`The manager no longer has \`${on}\` once. Update SWITCHES`);
    code = code.replace(on, off);
  }
  writeFileSync(manager, code);
  return copy;
}

const builds = [here, copyWithoutMeasuring()];
for (const [kind, tasks] of Object.entries(sizes)) {
  const seen = [[], []];
  for (let round = 0; round < rounds; round++) {
    // Each goes first in turn, since the machine's speed drifts.
    for (const which of round % 2 ? [1, 0] : [0, 1]) {
      const given = { kind, tasks, library: join(builds[which], "dist/index.js") };
      seen[which].push(await runSubject([process.execPath, subjectPath("cpu-per-task.mjs")], given));
    }
  }
  const both = (key, unit) => seen.map((all) => show(median(all.map((one) => one[key])), unit)).join(" against ");
  const ratio = (key) => median(seen[0].map((one, round) => one[key] / seen[1][round][key]));
  const verdict = (met) => (met ? "met" : "MISSED").padEnd(12);
  const [cpu, rate] = [ratio("cpuUs"), ratio("rate")];
  console.log(`  ${verdict(cpu < 1.05)}${kind}, CPU time under 1.05 x: ${show(cpu, " x")}, ${both("cpuUs", " µs")}`);
  console.log(`  ${verdict(rate > 0.95)}${kind}, rate over 0.95 x: ${show(rate, " x")}, ${both("rate", "/s")}`);
}
