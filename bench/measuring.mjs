// What measuring CPU time and memory costs: the CPU time of every process for one no-op task, in this build and in a
// build without it. BENCH_WITHOUT names the folder of that one, a checkout in which `npm run build` has been run.
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { median, runSubject, show, subjectPath } from "./measures/figures.mjs";

const quick = process.argv.includes("--quick");
const rounds = quick ? 1 : Number(process.env.BENCH_ROUNDS ?? 9);
const sizes = quick ? { commands: 300, functions: 10_000 } : { commands: 4000, functions: 200_000 };
const here = fileURLToPath(new URL("..", import.meta.url));

if (!process.env.BENCH_WITHOUT) console.log("  not judged  Set BENCH_WITHOUT to a built checkout to compare with");
else {
  const builds = [here, resolve(process.env.BENCH_WITHOUT)];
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
}
