import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { gated, resultOf, slurmProgram } from "../slurm/programs.js";
import { asRoot, clusterDir, example, project, queue, slurm } from "./helpers.js";

const allreduce = join(clusterDir, "bin/allreduce");
const mpichAllreduce = `${allreduce}-mpich`;
const PINNED = { partition: "pinned", coresPerNode: 2, oversubscribe: false };
const sh = JSON.stringify;
const LINES = 'const lines = ({ stdout }) => stdout.trim().split("\\n").sort();';

beforeAll(async () => {
  const source = fileURLToPath(new URL("fixtures/allreduce.c", import.meta.url));
  await execa("mpicc.openmpi", ["-o", allreduce, source]);
  await execa("mpicc.mpich", ["-o", mpichAllreduce, source]);
  await execa("chmod", ["755", allreduce, mpichAllreduce]);
});

/** Open MPI's programs start under srun only through the pmix plugin, which some builds of Slurm lack. */
const hasPmix = /pmix/.test(await slurm("sh", "-c", "srun --mpi=list 2>&1"));
const NO_PMIX = "srun --mpi=list has no pmix";

function run(provider: object, body: string) {
  return resultOf(project().program(slurmProgram({ provider }, LINES + body)));
}

test.for([
  ["srun, by default", undefined],
  ["Open MPI's mpiexec", { launcher: "openmpi" }],
  ["a template", { template: "srun --mpi=pmix --cpu-bind=none -m arbitrary -n {processes} -w {hostfile}" }],
] as const)(
  "an all-reduce spans two nodes while a one-core task runs beside it, through %s",
  async ([through, mpi], { skip }) => {
    skip(!hasPmix && through !== "Open MPI's mpiexec", NO_PMIX);
    const body = `
    const small = yard.exec(${sh(`${gated("go")}; echo "$(hostname) $(awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status)"`)});
    await until(() => begun("go") === 1);
    const ranks = lines(await yard.exec([${sh(allreduce)}], { resources: { processes: 3 } }));
    open("go");
    return { ranks, small: lines(await small) };`;
    const { ranks, small } = await run({ ...PINNED, nodesPerBlock: 2, mpi }, body);
    expect(ranks).toEqual([0, 1, 2].map((rank) => expect.stringMatching(new RegExp(`^${rank} 3 3 p[12] \\d+ 1$`))));
    const places: string[] = [...small, ...ranks.map((line: string) => line.split(" ").slice(3, 5).join(" "))];
    expect(new Set(places).size).toBe(4);
  },
);

test("after a task as wide as the block, two MPI tasks share a node at once on disjoint cores", async ({ skip }) => {
  skip(!hasPmix, NO_PMIX);
  const body = `
    const wide = lines(await yard.exec([${sh(allreduce)}], { resources: { processes: 2, threadsPerProcess: 1 } }));
    const pair = [1, 2].map(() => yard.exec(["bash", "-c", ${sh(`${gated("go")}; exec ${allreduce}`)}], { resources: { processes: 1 } }));
    await until(() => begun("go") === 2);
    open("go");
    return { wide, pair: (await Promise.all(pair)).flatMap(lines) };`;
  const { wide, pair } = await run(PINNED, body);
  const cpus = (lines: string[]): (string | undefined)[] => lines.map((line) => line.split(" ")[4]).sort();
  expect(wide).toEqual([expect.stringMatching(/^0 2 1 p/), expect.stringMatching(/^1 2 1 p/)]);
  expect(pair).toEqual(Array(2).fill(expect.stringMatching(/^0 1 0 p\d \d+ 1$/)));
  expect(new Set(cpus(pair)).size).toBe(2);
  expect(cpus(pair)).toEqual(cpus(wide));
});

test("an 8-rank task on two 4-core nodes, then two 2-rank tasks together, each get their own size", async () => {
  const body = `
    const sized = (command, processes) => yard.exec(["bash", "-c", command + '; echo "$SLURM_NTASKS $SLURM_STEP_NUM_NODES"'], { resources: { processes } });
    const wide = lines(await sized("true", 8));
    const pair = [1, 2].map(() => sized(${sh(gated("go"))}, 2));
    await until(() => begun("go") === 4);
    open("go");
    return [wide, ...(await Promise.all(pair)).map(lines)];`;
  expect(await run({ nodesPerBlock: 2, coresPerNode: 4 }, body)).toEqual([
    Array(8).fill("8 2"),
    ["2 1", "2 1"],
    ["2 1", "2 1"],
  ]);
});

test("2 x 1.5 GPUs gives each rank its devices and threads, sharing the middle device", async () => {
  const body = `
    const resources = { processes: 2, gpusPerProcess: 1.5, threadsPerProcess: 2 };
    return lines(await yard.exec('echo "$SLURM_PROCID $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS"', { resources }));`;
  expect(await run({ partition: "gpu", coresPerNode: 4, gpusPerNode: 3 }, body)).toEqual(["0 0,1 2", "1 1,2 2"]);
});

test.each([
  ["a whole node, unasked", { nodeType: "wholenode" }],
  ["a whole node, with gpu_flag: none", { nodeType: "wholenode", gpusPerNode: 4, gpuFlag: "none" }],
  ["--gpus-per-task", { schedulerOptions: ["--gpus-per-task=4", "--cpus-per-task=4"] }],
])("the ranks' step holds the GPUs that the job got by %s", async (_, provider) => {
  const body = `
    const resources = { processes: 2, gpusPerProcess: 1 };
    return lines(await yard.exec('echo "$CUDA_VISIBLE_DEVICES of $SLURM_STEP_GPUS"', { resources }));`;
  expect(await run({ partition: "gpu", ...provider }, body)).toEqual(["0 of 0,1,2,3", "1 of 0,1,2,3"]);
});

test("a manual launch runs its script once, and the same script without it is refused", async ({ skip }) => {
  skip(!hasPmix, NO_PMIX);
  const script = `echo once\nsort -u "$BLOCKYARD_HOSTFILE"\n$BLOCKYARD_LAUNCH ${allreduce} | cut -d' ' -f1-3`;
  const body = `
    const resources = { processes: 2, processesPerNode: 1 };
    const refusal = await yard.exec(${sh(script)}, { resources }).catch((error) => error.code + error.message);
    return { refusal, said: lines(await yard.exec(${sh(script)}, { resources: { ...resources, launch: "manual" } })) };`;
  const { refusal, said } = await run({ ...PINNED, nodesPerBlock: 2 }, body);
  expect(refusal).toMatch(/^INVALID_TASK.*\$BLOCKYARD_LAUNCH/s);
  expect(said).toEqual(["0 2 1", "1 2 1", "once", "p1", "p2"]);
});

test.for(["srun", "openmpi"])(
  "a failed rank, or a cancel, leaves no rank on any node: %s",
  async (launcher, { skip }) => {
    skip(!hasPmix && launcher === "srun", NO_PMIX);
    const body = `
    const resources = { processes: 2, processesPerNode: 1 };
    const failed = await yard.exec([${sh(allreduce)}, "1"], { resources }).catch((error) => error.code);
    const abort = new AbortController();
    const stay = ["bash", "-c", ${sh(gated("never"))}];
    const staying = yard.exec(stay, { resources, signal: abort.signal }).catch((error) => error.code);
    await until(() => begun("never") === 2);
    const pids = fs.readdirSync(".").flatMap((name) => /^begun-.*-(\\d+)$/.exec(name)?.[1] ?? []);
    abort.abort();
    const cancelled = await staying;
    await until(() => pids.every((pid) => !fs.existsSync("/proc/" + pid)));
    return { failed, cancelled, after: lines(await yard.exec([${sh(allreduce)}], { resources })).length, blocks: blocks().length };`;
    const result = await run({ ...PINNED, nodesPerBlock: 2, mpi: { launcher } }, body);
    expect(result).toEqual({ failed: "COMMAND_FAILED", cancelled: "CANCELLED", after: 2, blocks: 1 });
  },
);

test("a one-process task is no rank of the managers' step: MPI starts alone in it, and its own mpirun keeps to its slot", async () => {
  const mask = "awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status";
  const body = `
    const alone = lines(await yard.exec([${sh(allreduce)}]));
    const wide = lines(await yard.exec(${sh(`hostname; mpirun ${allreduce}`)}, { resources: { cores: 2 } }));
    const pair = [1, 2].map(() => yard.exec(${sh(`${gated("go")}; ${mask}; mpirun -n 1 ${mask}`)}));
    await until(() => begun("go") === 2);
    open("go");
    return { alone, wide, masks: (await Promise.all(pair)).map(lines) };`;
  const { alone, wide, masks } = await run({ ...PINNED, nodesPerBlock: 2 }, body);
  expect(alone).toEqual([expect.stringMatching(/^0 1 0 p[12] /)]);
  const host = wide.at(-1);
  expect(wide).toEqual([expect.stringContaining(`0 2 1 ${host} `), expect.stringContaining(`1 2 1 ${host} `), host]);
  for (const [own, launched] of masks) expect(launched).toBe(own);
});

test("on a plain machine, mpiexec is found and each rank is pinned", async () => {
  const source = `
    import { start } from "blockyard";
    const yard = await start();
    console.log(JSON.stringify((await yard.exec([${sh(allreduce)}], { resources: { processes: 2 } })).stdout));
    await yard.close();`;
  const ranks: string[] = (await resultOf(project().program(source))).trim().split("\n").sort();
  expect(ranks).toEqual([expect.stringMatching(/^0 2 1 login /), expect.stringMatching(/^1 2 1 login /)]);
  expect(new Set(ranks.map((line) => line.split(" ")[4])).size).toBe(2);
});

test("the ensemble example runs as it is", async ({ skip }) => {
  skip(!hasPmix, NO_PMIX);
  const here = project(example("mpi-ensemble"));
  const result = await here.blockyard(["run", "ensemble.yaml"]);
  expect(result.exitCode, result.stderr).toBe(0);
  for (const seed of [1, 2, 3]) {
    expect(here.read(`results/${seed}.out`)).toMatch(/^3\.1\d+ from 3 ranks\n$/);
    expect(Math.abs(Number(here.read(`results/${seed}.error`)))).toBeLessThan(0.01);
  }
  expect(await queue()).toEqual([]);
});

const ACROSS = { ...PINNED, nodesPerBlock: 2 };
const WORLD_OF_TWO = ["0 2 1 direct=false", "1 2 1 direct=false"];

/** Runs an MPICH program on two nodes, while the `mpiexec` on PATH is Open MPI's. */
function mpichRanks(provider: object, options: object = {}, env: Record<string, string> = {}) {
  const command = ["bash", "-c", `echo "$(${mpichAllreduce} | cut -c1-5) direct=$SLURM_PMIX_DIRECT_CONN"`];
  const all = { ...options, resources: { processes: 2, processesPerNode: 1 } };
  const body = `${LINES} return lines(await yard.exec(${sh(command)}, ${sh(all)}));`;
  return resultOf(project().program(slurmProgram({ provider: { ...ACROSS, ...provider } }, body), { env }));
}

const SETTINGS = "export SLURM_MPI_TYPE=pmi2 SLURM_PMIX_DIRECT_CONN=false";

test.each([
  ["worker_init", { workerInit: SETTINGS }, {}, {}],
  ["the task's init", { workerInit: "export SLURM_MPI_TYPE=cray_shasta" }, { init: SETTINGS }, {}],
  ["the shell that starts the run", {}, {}, { SLURM_MPI_TYPE: "pmi2", SLURM_PMIX_DIRECT_CONN: "false" }],
])("an MPICH program gets the plugin and the settings from %s", async (_, provider, options, env) => {
  expect(await mpichRanks(provider, options, env)).toEqual(WORLD_OF_TWO);
});

const slurmdPid = (node: string): string => readFileSync(join(clusterDir, "node", node, "slurmd.pid"), "utf8").trim();

/** Since Slurm 23.11 each node then gets a new slurmd, some time after the command has returned. */
async function reconfigure(): Promise<void> {
  const nodes = readdirSync(join(clusterDir, "node"));
  const old = nodes.map(slurmdPid);
  expect((await asRoot("login", ["scontrol", "reconfigure"])).exitCode).toBe(0);
  if (Number(/\d+\.\d+/.exec(await slurm("sinfo", "-V"))?.[0]) < 23.11) return;
  await expect.poll(() => nodes.filter((node) => ["", ...old].includes(slurmdPid(node)))).toEqual([]);
}

test("an MPICH program gets the site's MpiDefault", async () => {
  const path = join(clusterDir, "cluster/etc/slurm/slurm.conf");
  const before = readFileSync(path, "utf8");
  const configure = async (text: string, plugin: RegExp): Promise<void> => {
    writeFileSync(path, text);
    await reconfigure();
    await expect.poll(() => slurm("scontrol", "show", "config")).toMatch(plugin);
  };
  onTestFinished(() => configure(before, /MpiDefault += (none|\(null\))/));
  await configure(`${before}MpiDefault=pmi2\n`, /MpiDefault += pmi2/);
  expect(await mpichRanks({ workerInit: "export SLURM_PMIX_DIRECT_CONN=false" })).toEqual(WORLD_OF_TWO);
});

test.each(["srun", "mpich"])("ranks find their nodes by Slurm's names, not the host names: %s", async (launcher) => {
  const rename = async (node: string, name: string): Promise<void> => {
    await execa("nsenter", ["--uts", `--target=${slurmdPid(node)}`, "hostname", name]);
  };
  // The spare names are p1's and p2's own, so that MPICH's daemons can reach them.
  const hosts = join(clusterDir, "cluster/etc/hosts");
  const before = readFileSync(hosts, "utf8");
  onTestFinished(async () => {
    for (const node of ["p1", "p2"]) await rename(node, node);
    writeFileSync(hosts, before);
  });
  writeFileSync(hosts, before.replace(/ (p[12])$/gm, " $1 host-$1"));
  for (const node of ["p1", "p2"]) await rename(node, `host-${node}`);

  const workerInit =
    "mkdir bin; ln -s /usr/bin/mpiexec.hydra bin/mpiexec; ln -s /usr/bin/hydra_pmi_proxy bin; PATH=$PWD/bin:$PATH";
  const command = `echo "$(${mpichAllreduce} | cut -d' ' -f2-4) $BLOCKYARD_NODE $SLURMD_NODENAME"`;
  const body = `return lines(await yard.exec(${sh(command)}, { resources: { processes: 2, processesPerNode: 1 } }));`;
  expect(await run({ ...ACROSS, workerInit, mpi: { launcher } }, body)).toEqual([
    "2 1 host-p1 p1 p1",
    "2 1 host-p2 p2 p2",
  ]);
});
