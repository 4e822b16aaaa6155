// What measuring CPU time and memory costs: the rate of no-op tasks, and the CPU time of every process for one of them,
// in this build and in a copy of it whose managers and workers measure nothing.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { median, runSubject, show, subjectPath } from "./measures/figures.mjs";

const quick = process.argv.includes("--quick");
const rounds = quick ? 1 : Number(process.env.BENCH_ROUNDS ?? 5);
const turns = quick ? 2 : 24;
const TURN_TASKS = { commands: 100, functions: 10_000 };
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

const libraries = [here, copyWithoutMeasuring()].map((build) => join(build, "dist/index.js"));
for (const [kind, tasks] of Object.entries(TURN_TASKS)) {
  const seen = [];
  for (let round = 0; round < rounds; round++) {
    const given = { kind, tasks, turns, libraries, first: round % 2 };
    seen.push(await runSubject([process.execPath, subjectPath("cpu-per-task.mjs")], given));
  }
  const judge = (what, key, unit, isMet) => {
    const ratios = seen.map((one) => one[`${key}0`] / one[`${key}1`]);
    const spread = `${show(Math.min(...ratios), "")} to ${show(Math.max(...ratios), "")}`;
    const both = [0, 1].map((at) => show(median(seen.map((one) => one[key + at])), unit)).join(" against ");
    const verdict = (isMet(median(ratios)) ? "met" : "MISSED").padEnd(12);
    console.log(`  ${verdict}${kind}, ${what}: ${show(median(ratios), " x")} (${spread}), ${both}`);
  };
  judge("CPU time under 1.05 x", "cpuUs", " µs", (ratio) => ratio < 1.05);
  judge("rate over 0.95 x", "rate", "/s", (ratio) => ratio > 0.95);
}
