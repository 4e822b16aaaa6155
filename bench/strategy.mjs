// What a burst and a long tail cost on the real test cluster, by the Slurm controller's own log. Needs root.
import { copyFileSync, mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { medians, show, subjectPath } from "./measures/figures.mjs";

if (process.getuid() !== 0) {
  console.log("  Not run: the test cluster needs root.");
  process.exit(0);
}
const script = (name) => fileURLToPath(new URL(`../tests/system/${name}`, import.meta.url));
const dir = mkdtempSync(join(tmpdir(), "cluster-"));
const home = join(dir, "cluster/home");
const run = execa({ env: { CLUSTER_DIR: dir, PATH: `${dir}/bin:${process.env.PATH}` } });

/** From the job's start until its node was free again. */
function heldSeconds(log, job) {
  const lines = log.split("\n").filter((line) => new RegExp(`JobId=${job}\\b`).test(line));
  const timeOf = (line) => Date.parse(line.slice(1, line.indexOf("]")));
  const started = lines.find((line) => /Allocate JobId|Started JobId/.test(line));
  return started ? (timeOf(lines.at(-1)) - timeOf(started)) / 1000 : 0;
}

try {
  await run(script("install"));
  copyFileSync(subjectPath("burst-and-tail.mjs"), join(home, "workload.mjs"));
  await run(script("slurm-cluster"), ["root", "login", "scontrol", "setdebug", "debug2"]);
  for (const [mode, limitSeconds] of [
    ["hinted", 45],
    ["unhinted", 48],
  ]) {
    const rounds = [];
    for (let round = 0; round < (process.argv.includes("--quick") ? 1 : 3); round++) {
      const { stdout } = await run(script("slurm-cluster"), ["exec", "node", "workload.mjs", mode], { cwd: home });
      const { seconds, jobs, left } = JSON.parse(stdout);
      if (left) throw new Error(`Jobs were left behind: ${left}`);
      const log = readFileSync(join(dir, "log/slurmctld.log"), "utf8");
      rounds.push({ seconds, jobs: jobs.length, held: jobs.reduce((sum, job) => sum + heldSeconds(log, job), 0) });
    }
    const { seconds, jobs, held } = medians(rounds);
    const met = held > 0 && held <= 85 && seconds <= limitSeconds && jobs <= 8;
    const seen = `${show(held)} block-seconds, ${show(seconds, " s")}, ${jobs} jobs`;
    console.log(
      `  ${(met ? "met" : "MISSED").padEnd(12)}${mode}, at most 85 block-seconds, ${limitSeconds} s and 8 jobs: ${seen}`,
    );
  }
} finally {
  await run(script("slurm-cluster"), ["down"]);
}
