import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { realPbs, usePbs } from "../packages/providers-pbs/test/helpers.js";
import { cliPath, expectNoProcesses, root, writeFiles } from "./helpers.js";
import { myJobs, outputs, REACH, writeRun } from "./pbs-runs.js";

// These run against stand-in commands, or with BLOCKYARD_TEST_PBS=real against the PBS on PATH.

async function inJob(dir: string, select: string, script: string, walltime = "00:10:00"): Promise<string> {
  const header = `#!/bin/bash\n#PBS -l select=${select}\n#PBS -l walltime=${walltime}\n#PBS -j oe\n#PBS -o job.out`;
  writeFiles(dir, { "job.sh": `${header}\ncd "$PBS_O_WORKDIR"; PATH=$PBS_O_PATH\n${script}\n` });
  execFileSync("qsub", ["-f", "job.sh"], { cwd: dir });
  return jobOutput(dir);
}

async function jobOutput(dir: string): Promise<string> {
  await expect.poll(() => myJobs("QRE"), { interval: 500, timeout: 100_000 }).toEqual([]);
  await expectNoProcesses(dir);
  return readFileSync(join(dir, "job.out"), "utf8");
}

test("type: allocation uses every node's whole grant, for the time that is left", async () => {
  const dir = usePbs();
  // Four tasks meet only if each node offers its two CPUs, though PBS tells each that it has one.
  const meet = "touch here-$n; until [ $(ls here-* | wc -l) -eq 4 ]; do sleep 0.1; done";
  const report = `${meet}; echo $PBS_NODENUM $((BLOCKYARD_DEADLINE - $(date +%s) <= 600))`;
  const tasks = { t: { run: report, matrix: { n: { from: 1, to: 4 } }, stdout: "out/$n" } };
  const executors = {
    job: { provider: { type: "allocation", oversubscribe: true, ...REACH }, scaling: { max_blocks: 3 } },
  };
  writeFiles(dir, { "run.json": JSON.stringify({ executors, tasks }) });
  const select = `2:ncpus=2:mpiprocs=2${realPbs ? ":ompthreads=1" : ""},place=scatter`;
  const log = await inJob(dir, select, `node '${cliPath}' run run.json --json >summary.json`);
  const summary = JSON.parse(readFileSync(join(dir, "summary.json"), "utf8"));
  expect(summary, log).toMatchObject({ tasks: { succeeded: 4 }, blocks: { submitted: 1 } });
  expect(outputs(dir).toSorted()).toEqual(["0 1", "0 1", "1 1", "1 1"]);
});

test("when the job has too little time for another task, the run stops and none is cut short", async () => {
  const dir = usePbs();
  const tasks = {
    t: {
      run: "echo $BLOCKYARD_BLOCK >>begun; sleep 14; echo $BLOCKYARD_BLOCK >>ended",
      matrix: { n: { from: 1, to: 16 } },
    },
  };
  const executors = { job: { provider: { type: "allocation", oversubscribe: true, ...REACH } } };
  writeFiles(dir, { "run.json": JSON.stringify({ executors, tasks }) });
  const log = await inJob(dir, "1:ncpus=2", `node '${cliPath}' run run.json; echo exit $?`, "00:00:30");
  expect(log).toMatch(/PBS job \S+ (is ending|has run out of time).*new job.*exit 3/s);
  expect(log).not.toContain("Raise");
  const [begun, ended] = ["begun", "ended"].map((name) => readFileSync(join(dir, name), "utf8"));
  expect(begun).toMatch(/^(1\n)+$/);
  expect(ended).toBe(begun);
});

test("the example's script runs its sweep on both nodes", async () => {
  const dir = usePbs();
  const example = (name: string): string => readFileSync(join(root, "examples/allocation", name), "utf8");
  const reach = realPbs ? "" : "\n      address: 127.0.0.1";
  writeFiles(dir, {
    "sweep.yaml": example("sweep.yaml").replace("type: allocation", `$&${reach}`),
    "pbs.sh": example("pbs.sh"),
    "bin/blockyard": `#!/bin/sh\nexec '${process.execPath}' '${cliPath}' "$@"\n`,
  });
  const env = { ...process.env, PATH: `${dir}/bin:${process.env.PATH}` };
  execFileSync("qsub", ["-f", "-o", "job.out", "pbs.sh"], { cwd: dir, env });
  expect(await jobOutput(dir)).toContain("16 succeeded");
  expect(new Set(outputs(dir, "results").map((line) => line.split(" ").at(-1))).size).toBe(2);
});

test("discoverAllocation lists the job's nodes", async () => {
  const dir = usePbs();
  const source = `import { discoverAllocation } from ${JSON.stringify(join(root, "dist/index.js"))};
    const nodes = await discoverAllocation();
    console.log(nodes.countFitting({ cores: 1 }), nodes.countFitting({ cores: 3 }), nodes.countFitting({ gpus: 1 }));`;
  writeFiles(dir, { "look.mjs": source });
  expect(await inJob(dir, "2:ncpus=3:ngpus=1,place=scatter", "node look.mjs")).toBe("6 2 2\n");
});

test("a run can submit blocks of its own", async () => {
  const dir = usePbs();
  writeRun(dir, {}, { t: { run: "echo $PBS_JOBNAME", stdout: "out/t" } });
  const log = await inJob(dir, "1:ncpus=1", `node '${cliPath}' run run.json`);
  expect(log).toContain("1 succeeded");
  expect(outputs(dir)).toEqual([expect.not.stringContaining("job.sh")]);
});
