// A real Flux on two hosts: an instance inside a Slurm job. It must be installed where the cluster's user can read it.
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { expect, test } from "vitest";
import { hasFlux, NO_FLUX } from "../../packages/providers-flux/test/real.js";
import { linesOf, untilBegun } from "../recovery-scenarios.js";
import { clusterDir, type Project, project, type Running, userPath } from "./helpers.js";

const TWO_NODES = ["--partition=pinned", "--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=2", "--time=10"];
const WHERE = `echo "$(hostname) $(awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status)"`;
const PROVIDERS = [
  ["the instance as an allocation", { type: "allocation" }],
  ["a block that is submitted to it", { type: "flux", nodes_per_block: 2, walltime: "5m", poll_interval: "1s" }],
] as const;

function projectOf(provider: object, tasks: object): Project {
  return project({
    "run.yaml": JSON.stringify({ executors: { job: { provider, scaling: { max_blocks: 1 } } }, tasks }),
  });
}

async function inFlux({ run }: Project, ...argv: string[]): Promise<{ running: Running }> {
  const folder = dirname((await execa("sh", ["-c", "command -v flux"])).stdout);
  const env = ["env", `PATH=${userPath}:${folder}`];
  return { running: run([...env, "srun", ...TWO_NODES, "--mpi=pmi2", "--no-kill", "flux", "start", ...argv]) };
}

test.for(PROVIDERS)("an all-reduce spans two hosts beside a one-core task, in %s", async ([, provider], { skip }) => {
  skip(!hasFlux, NO_FLUX);
  const source = fileURLToPath(new URL("fixtures/allreduce.c", import.meta.url));
  const program = (mpi: string): string => join(clusterDir, `bin/flux-allreduce-${mpi}`);
  for (const mpi of ["openmpi", "mpich"]) {
    await execa(`mpicc.${mpi}`, ["-o", program(mpi), source]);
    await execa("chmod", ["755", program(mpi)]);
  }
  const here = projectOf(provider, {
    small: { run: `${WHERE} >small.out; until [[ -s openmpi.out && -s mpich.out ]]; do sleep 0.1; done`, priority: 1 },
    sum: { run: `${program("$mpi")} >$mpi.out`, matrix: { mpi: ["openmpi", "mpich"] }, resources: { processes: 3 } },
    alone: { run: `${program("openmpi")} >alone.out`, needs: ["sum"] },
  });
  const { exitCode, stderr } = await (await inFlux(here, "blockyard", "run", "run.yaml")).running;
  expect(exitCode, String(stderr)).toBe(0);
  for (const mpi of ["openmpi", "mpich"]) {
    const ranks = linesOf(here.dir, `${mpi}.out`).sort();
    expect(ranks).toEqual([0, 1, 2].map((rank) => expect.stringMatching(new RegExp(`^${rank} 3 3 p[12] \\d+ 1$`))));
    const places = [...linesOf(here.dir, "small.out"), ...ranks.map((line) => line.split(" ").slice(3, 5).join(" "))];
    expect(new Set(places).size).toBe(4);
  }
  expect(here.read("alone.out")).toMatch(/^0 1 0 p/);
});

test("the loss of the second node leaves the first at work", async ({ skip }) => {
  skip(!hasFlux, NO_FLUX);
  const run = 'echo "$(hostname) $(flux getattr broker.pid)" >>began.log; until [[ -e go ]]; do sleep 0.1; done';
  const here = projectOf({ type: "allocation" }, { work: { run, matrix: { n: [1, 2] }, resources: { cores: 2 } } });
  const { running } = await inFlux(here, "sh", "-c", "blockyard run run.yaml --json >summary.json");
  await untilBegun(here.dir, 2);
  const broker = linesOf(here.dir, "began.log").find((line) => line.startsWith("p2 "));
  // As if the node had died, its broker and the shell that holds its manager go without a word.
  const pid = Number(broker?.slice(3));
  const shell = Number((await execa("pgrep", ["--parent", String(pid), "flux-shell"])).stdout);
  const manager = Number((await execa("pgrep", ["--parent", String(shell)])).stdout);
  for (const each of [pid, shell, manager]) process.kill(each, "SIGKILL");
  await expect.poll(() => here.read(".blockyard/run.yaml/blocks/1/job.log")).toMatch(/node-failure/);
  here.write({ go: "" });
  await running;
  expect(JSON.parse(here.read("summary.json"))).toMatchObject({ tasks: { succeeded: 2 }, blocks: { submitted: 1 } });
  expect(
    linesOf(here.dir, "began.log")
      .map((line) => line.slice(0, 2))
      .sort(),
  ).toEqual(["p1", "p1", "p2"]);
});

test("discoverAllocation gives the instance's nodes", async ({ skip }) => {
  skip(!hasFlux, NO_FLUX);
  const source = `import { discoverAllocation } from "blockyard";
    for (const { name, cores } of await discoverAllocation()) console.log(name, cores.length);`;
  const here = project({ "nodes.mjs": source });
  expect((await (await inFlux(here, "node", "nodes.mjs")).running).stdout).toBe("p1 2\np2 2");
});

test("every rank is told once to checkpoint, and the task goes on in a block of the size that it needs", async ({
  skip,
}) => {
  skip(!hasFlux, NO_FLUX);
  const provider = { type: "flux", nodes_per_block: { min: 1, max: 8 }, walltime: "70s", poll_interval: "1s" };
  const here = projectOf(provider, {
    md: { run: "./rank", resources: { processes: 3 }, checkpoint: { signal: "USR1", before: "20s" } },
  });
  // The first rank to have saved leaves, which must not end the others.
  const save = 'echo "$BLOCKYARD_RANK $(hostname)" >>told.log; left=$((BLOCKYARD_RANK * 10))';
  const work = "while ((left-- != 0)); do sleep 0.2; done; touch saved-$BLOCKYARD_RANK";
  here.write({
    rank: `#!/bin/bash\n[[ ! -e saved-$BLOCKYARD_RANK ]] || exit 0\nleft=-1; trap '${save}' USR1\n${work}\n`,
  });
  const { exitCode, stdout, stderr } = await (await inFlux(here, "blockyard", "run", "run.yaml", "--json")).running;
  expect(exitCode, String(stderr)).toBe(0);
  expect(JSON.parse(String(stdout))).toMatchObject({ tasks: { succeeded: 1 }, blocks: { submitted: 2 } });
  const told = linesOf(here.dir, "told.log").map((line) => line.split(" "));
  expect(told.map(([rank]) => rank).sort()).toEqual(["0", "1", "2"]);
  expect(new Set(told.map(([, host]) => host))).toEqual(new Set(["p1", "p2"]));
});
