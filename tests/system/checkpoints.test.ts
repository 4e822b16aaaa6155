import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resultOf, slurmProgram } from "../slurm/programs.js";
import { example, expectNoJobs, project, queue, slurm } from "./helpers.js";

const hasPmix = /pmix/.test(await slurm("sh", "-c", "srun --mpi=list 2>&1"));
const BLOCK_SECONDS = 16;
const STRETCHES = 3 * BLOCK_SECONDS;

function replaced(text: string | undefined, ...pairs: [from: string, to: string][]): string {
  return pairs.reduce((all, [from, to]) => {
    expect(all).toContain(from);
    return all.replace(from, to);
  }, text ?? "");
}

test("LAMMPS on two nodes, for three times as long as a block and through a scancel, ends as an unbroken run does", {
  timeout: 300_000,
}, async ({ skip }) => {
  skip(!hasPmix, "srun --mpi=list has no pmix");
  const files = example("lammps");
  const short = replaced(files["in.melt"], ["20000", String(STRETCHES * 100)]);
  const here = project({
    "unbroken/in.melt": short,
    // Each stretch takes a second, however quick the machine is.
    "in.melt": replaced(short, ["run 100 post no", 'run 100 post no\nprint "reached $(step)"\nshell /bin/sleep 1']),
    "melt.yaml": replaced(
      files["melt.yaml"],
      ["walltime: 12h", `walltime: ${BLOCK_SECONDS}s, poll_interval: 300ms`],
      ["before: 5m", "before: 3s, max_restarts: 100"],
      ["stdout: melt.log", 'stdout: melt.log\n    env: { OMPI_MCA_mpi_yield_when_idle: "1" }'],
    ),
  });
  const lmp = "srun -N2 -n2 --mpi=pmix lmp -in in.melt -log none";
  const unbroken = await here.run(["sh", "-c", `cd unbroken; BLOCKYARD_CHECKPOINT_DIR=. ${lmp}`]);
  expect(unbroken.exitCode, String(unbroken.stderr)).toBe(0);

  const running = here.blockyard(["run", "melt.yaml"]);
  const log = (): string => (existsSync(join(here.dir, "melt.log")) ? here.read("melt.log") : "");
  const starts = (): string[] =>
    log()
      .split(/^LAMMPS \(/m)
      .slice(1);
  await expect.poll(() => starts()[1], { timeout: 90_000, interval: 100 }).toContain("reached");
  await slurm("scancel", ...(await queue("--states=RUNNING")).map(({ id }) => id));
  const { exitCode, stdout, stderr } = await running;
  expect(exitCode, `${stdout}${stderr}`).toBe(0);

  expect(here.read("melt.data")).toBe(here.read("unbroken/melt.data"));
  // No block has time for a third of the stretches. A last start may find none left, and then does not run.
  expect(starts().filter((part) => part.includes("on 2 procs")).length).toBeGreaterThanOrEqual(4);
  // The scancel may come between a stretch and its restart file, which is then done twice.
  const reached = [...log().matchAll(/^reached (\d+)/gm)].map(([, step]) => Number(step));
  expect([...new Set(reached)]).toEqual(Array.from({ length: STRETCHES }, (_, at) => (at + 1) * 100));
  await expectNoJobs();
});

/** Counts its signals, and takes longer to act the higher its rank. Rank 0 then exits with `$2`. */
const RANK = `#!/bin/bash
[[ \${BLOCKYARD_RESTARTS-0} == 0 ]] || exit 0
log=$1.$BLOCKYARD_RANK; trap 'echo got >> $log' TERM; : > $log
until [[ -s $log ]]; do sleep 0.1; done
sleep $((BLOCKYARD_RANK * 2)); echo saved >> $log; exit $2`;

test.each([
  ["srun", {}, undefined],
  ["Open MPI", { launcher: "openmpi" }, undefined],
  ["Hydra", { launcher: "mpich" }, "PATH=$PWD/mpich:$PATH"],
])("under %s, the ranks on both nodes get the signal once, with time to act", async (_, mpi, init) => {
  const here = project({ rank: RANK, "mpich/mpiexec": '#!/bin/sh\nexec mpiexec.mpich "$@"' });
  const body = `
    const controller = new AbortController();
    const options = { signal: controller.signal, init: ${JSON.stringify(init)}, resources: { processes: 2, processesPerNode: 1 } };
    const ends = Promise.allSettled([yard.exec("./rank plain 0", options), yard.exec("./rank saving 1", { ...options, checkpoint: true })]);
    const logs = ["plain.0", "plain.1", "saving.0", "saving.1"];
    await until(() => logs.every((log) => fs.existsSync(log)));
    controller.abort();
    await ends;
    return logs.map((log) => fs.readFileSync(log, "utf8"));`;
  const provider = { nodesPerBlock: 2, coresPerNode: 2, mpi };
  expect(await resultOf(here.program(slurmProgram({ provider }, body)))).toEqual(Array(4).fill("got\nsaved\n"));
});

// Preemption with a grace time signals a job that then goes on, as `--signal` does.
test.each(["--quiet", "--signal=TERM"])(
  "scancel %s warns a command and each rank once, and they carry on",
  async (flag) => {
    const here = project({ rank: RANK });
    const body = `
    await Promise.all([
      yard.exec("./rank ranks 1", { checkpoint: true, resources: { processes: 2, processesPerNode: 1 } }),
      yard.exec("./rank one 0", { checkpoint: true, env: { BLOCKYARD_RANK: "1" } }),
    ]);
    return ["ranks.0", "ranks.1", "one.1"].map((log) => fs.readFileSync(log, "utf8"));`;
    const executor = { provider: { nodesPerBlock: 2, coresPerNode: 2 }, scaling: { maxBlocks: 1 } };
    const result = resultOf(here.program(slurmProgram(executor, body)));
    await expect.poll(() => readdirSync(here.dir).filter((name) => /^(ranks|one)\./.test(name))).toHaveLength(3);
    await slurm("scancel", flag, ...(await queue()).map(({ id }) => id));
    expect(await result).toEqual(Array(3).fill("got\nsaved\n"));
  },
);
