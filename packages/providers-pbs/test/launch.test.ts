import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { JobStatus } from "@blockyard/core/providers";
import { LocalHost } from "@blockyard/hosts/local";
import { expect, test } from "vitest";
import { jobIn } from "../../core/test/providers/helpers.js";
import { providerOf, realPbs, usePbs } from "./helpers.js";
import { standInPbs } from "./stand-in.js";

const host = new LocalHost();

/** Runs a two-node block to its end, with `script` as its manager. What each writes to `$report` is returned. */
async function run(folder: string, options: object, script: string) {
  const provider = providerOf({ nodesPerBlock: 2, coresPerNode: 3, ...options });
  const job = jobIn(folder, ["/bin/bash", "-c", `report=$0/report-$$; ${script}`, folder]);
  await host.writeFile(job.scriptPath, provider.render(job));
  const submission = await provider.submit(host, job);
  if (submission.type !== "accepted") throw new Error(submission.message);
  let status: JobStatus | undefined;
  const look = async () => {
    [status] = await provider.status(host, [submission.jobId]);
    return status?.type;
  };
  await expect.poll(look, { interval: 250 }).toBe("gone");
  const names = readdirSync(folder).filter((name) => name.startsWith("report-"));
  const reports = names.map((name) => readFileSync(join(folder, name), "utf8").trim()).toSorted();
  return { status, reports, log: readFileSync(job.logPath, "utf8"), job };
}

test("each node gets the shell that worker_init made, and keeps what PBS gave that node", async () => {
  const folder = join(usePbs(), "résumé");
  const workerInit = [
    "greet() { echo hello; }; export -f greet",
    "ulimit -S -n 321; umask 027; mkdir sub; cd sub",
    "export TMPDIR=/scratch; unset LOGNAME",
  ].join("\n");
  const report =
    'echo $PBS_NODENUM $NCPUS $(greet) $(ulimit -n) $(umask) "$PWD" $TMPDIR ${LOGNAME-none} ${OMP_NUM_THREADS-none}';
  const { reports, job, log } = await run(folder, { workerInit }, `${report} $(wc -l <"$PBS_NODEFILE") >"$report"`);
  expect(reports, log).toEqual([0, 1].map((node) => `${node} 3 hello 321 0027 ${folder}/sub /scratch none none 2`));
  // It held the environment.
  expect(existsSync(`${job.scriptPath}.node`)).toBe(false);
});

test("several node file lines per node still give one manager on each", async () => {
  const { reports } = await run(usePbs(), { chunkResources: { mpiprocs: 3 } }, 'echo $PBS_NODENUM >"$report"');
  expect(reports).toEqual(["0", "1"]);
});

test("the user's launcher is given the node count, and its failure is the job's", async () => {
  const launcher = "echo starting {nodes}; pbsdsh -n 1 -- {command}; (exit 9)";
  const { reports, log, status } = await run(usePbs(), { launcher }, 'echo $PBS_NODENUM >"$report"');
  expect({ reports, log }).toEqual({ reports: ["1"], log: "starting 2\n" });
  expect(status).toMatchObject({ end: "failed", exitCode: 9 });
});

test("a missing Node.js is named, though pbsdsh exits with 0", async () => {
  const { log, status } = await run(usePbs(), {}, "exec /no/such/node");
  expect(log).toMatch(/\/no\/such\/node.*\n.*exited with code 127/s);
  expect(status).toMatchObject({ end: "failed", exitCode: 127 });
});

test.skipIf(realPbs)(
  "under mpiexec, one manager's failure spares the other, and neither looks like a rank",
  async () => {
    const options = { launcher: "mpiexec", workerInit: "PATH=$HOME/mpi:$PATH" };
    const first = 'if mkdir "$0/first" 2>/dev/null; then exit 5; fi';
    const second =
      'until [ -s "$0/job.sh.failed" ]; do sleep 0.1; done; sleep 0.5; echo ${PMI_RANK-no rank} >"$report"';
    const { reports, status } = await run(usePbs(), options, `${first}; ${second}`);
    expect(reports).toEqual(["no rank"]);
    expect(status).toMatchObject({ end: "failed", exitCode: 5 });
  },
);

test("a launcher that still waits for a dead node does not keep the job once the managers have left", async () => {
  const launcher = "pbsdsh -n 0 -- {command}; command sleep 600";
  // The script sees many minutes pass while the manager works, and must not end the job then.
  const workerInit = "sleep() { command sleep 0.02; }";
  const { reports, log } = await run(usePbs(), { launcher, workerInit }, 'sleep 1; echo done >"$report"');
  expect(reports).toEqual(["done"]);
  expect(log).toContain("Every manager has left");
});

const hasHydra = spawnSync("mpiexec.hydra", ["--version"]).status === 0;

test.skipIf(!hasHydra)(
  "under the real Hydra, each node keeps its own GPUs, and gets what worker_init set",
  async () => {
    const { home } = standInPbs({ devices: ["0,1", "2,3"] });
    const options = { launcher: "mpiexec", workerInit: "PATH=$HOME/hydra:$PATH; export FROM_INIT=yes" };
    const { reports, log } = await run(home, options, 'echo $PBS_NODENUM $CUDA_VISIBLE_DEVICES $FROM_INIT >"$report"');
    expect(reports, log).toEqual(["0 0,1 yes", "1 2,3 yes"]);
  },
);
