import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { tempDir, writeFiles } from "../../../../tests/helpers.js";
import { SCHEDULERS } from "../../../app/src/config/schedulers.js";
import { shapeOf } from "../../src/executors/offer.js";
import { launchMpi, type MpiPlacement } from "../../src/mpi/launch.js";
import { mpiSchema } from "../../src/mpi/options.js";
import { resourceSets } from "../../src/mpi/resource-sets.js";
import type { Rank } from "../../src/mpi/scheduler-mpi.js";
import type { CommandWork } from "../../src/protocol/messages.js";
import { parseNeeds } from "../../src/resources/needs.js";
import { NodePool } from "../../src/resources/node-pool.js";
import { resolveRequest } from "../../src/resources/request.js";
import type { GpuVendor, NodeSpec } from "../../src/resources/types.js";
import { workersSchema } from "../../src/resources/workers.js";

function nodeOf(name: string, cores: number, gpus = 0, gpuVendor: GpuVendor = "nvidia"): NodeSpec {
  return {
    ...{ name, hostname: name, memoryMb: 8192, gpuVendor, pinned: true },
    cores: Array.from({ length: cores }, (_, cpu) => ({ cpus: [cpu], numa: 0 })),
    gpus: Array.from({ length: gpus }, (_, id) => ({ id: String(id) })),
  };
}

function place(nodes: NodeSpec[], resources: object): Rank[] {
  const pool = new NodePool();
  for (const node of nodes) pool.add(node, "b1");
  const request = resolveRequest(parseNeeds(resources), workersSchema.parse({}), shapeOf(nodes[0] as NodeSpec));
  return (pool.take(request) ?? []).map((slot) => ({
    slot,
    node: nodes.find(({ name }) => name === slot.node) as NodeSpec,
  }));
}

/** Notes its arguments and environment, then runs what follows them once per line of the host file. */
const standIn = (rankVariable: string, version = ""): string => `#!/bin/bash
case $1 in --version | --mpi=list) echo "${version}"; exit ;; esac
env >launcher.env
while [[ $1 != "$BASH" && $1 != */bash ]]; do printf '%s ' "$1" >>launcher.args; shift; done
for ((rank = 0; rank < $(wc -l <"$BLOCKYARD_HOSTFILE"); rank++)); do
  CUDA_VISIBLE_DEVICES=0,1,2,3 SLURM_PROCID=0 ${rankVariable}=$rank "$@" || exit
done`;
const SRUN = { srun: standIn("SLURM_PROCID", "none pmi2 pmix") };

/** Runs the work as a manager would, with only `programs` and the basics on PATH. */
async function run(work: CommandWork, placement: Partial<MpiPlacement>, programs: Record<string, string>, env = {}) {
  const dir = join(tempDir(), "a run's folder");
  const launched = launchMpi(work, { ranks: [], manual: false, schedulers: SCHEDULERS, ...placement });
  const basics = ["bash", "env", "wc", "cat", "chmod", "printenv", "awk"].map((name) => [
    name,
    `#!/bin/sh\nPATH=/usr/bin:/bin; p=$(command -v ${name}); PATH=$KEEP; exec "$p" "$@"`,
  ]);
  const bin = {
    ...Object.fromEntries(basics),
    uname: "#!/bin/sh\necho ${ON-login}",
    taskset: '#!/bin/bash\nCPUS=$2 exec "${@:3}"',
    ...programs,
  };
  writeFiles(join(dir, "bin"), bin);
  writeFiles(dir, launched.files ?? {});
  const paths = Object.fromEntries(Object.keys(launched.files ?? {}).map((name) => [name, join(dir, name)]));
  const PATH = join(dir, "bin");
  const result = await execa("/bin/bash", ["-euo", "pipefail", "-c", launched.command as string], {
    ...{ cwd: dir, stdin: "ignore", extendEnv: false, reject: false },
    env: { PATH, KEEP: PATH, ...paths, ...env },
  });
  const read = (name: string): string => readFileSync(join(dir, name), "utf8").replaceAll(`${dir}/`, "").trim();
  return { ...result, lines: String(result.stdout).split("\n"), read };
}

const two = [nodeOf("n1", 4), nodeOf("n2", 4)];
const REPORT = { command: 'echo "$BLOCKYARD_RANK $BLOCKYARD_NODE $CPUS $OMP_NUM_THREADS"' };
const FOUR_RANKS = ["0 n1 0,1 2", "1 n1 2,3 2", "2 n2 0,1 2", "3 n2 2,3 2"];

describe("each rank gets its own node, cores and thread count", () => {
  const ranks = place(two, { processes: 4, threadsPerProcess: 2 });
  const OPEN_MPI = /^-n 4 --hostfile BLOCKYARD_HOSTFILE --map-by seq --oversubscribe --bind-to none .*-x PATH/;
  const HYDRA = /^-n 4 -machinefile BLOCKYARD_HOSTFILE$/;
  const PALS = /^-n 4 --hosts n1,n2 --ppn 2 --cpu-bind none$/;

  test.each<[string, Partial<MpiPlacement>, Record<string, string>, RegExp]>([
    [
      "srun, the default under Slurm",
      { scheduler: "slurm" },
      SRUN,
      /--overlap .*--ntasks=4 --distribution=arbitrary --nodelist=BLOCKYARD_HOSTFILE$/,
    ],
    [
      "Open MPI 4, found on PATH",
      {},
      { mpiexec: standIn("OMPI_COMM_WORLD_RANK", "mpiexec (OpenRTE) 4.1.4") },
      OPEN_MPI,
    ],
    [
      "Open MPI 5, found on PATH",
      {},
      { mpiexec: standIn("OMPI_COMM_WORLD_RANK", "mpiexec (Open MPI) 5.0.3") },
      OPEN_MPI,
    ],
    ["MPICH, found on PATH", {}, { mpiexec: standIn("PMI_RANK", "HYDRA build details:") }, HYDRA],
    ["PALS, found on PATH", { scheduler: "pbs" }, { mpiexec: standIn("PALS_RANKID", "mpiexec version 1.8.0") }, PALS],
    ["PALS, by name", { options: { launcher: "pals" } }, { mpiexec: standIn("PALS_RANKID") }, PALS],
    [
      "MPICH, with more arguments",
      { options: { launcher: "mpich", args: ["-iface", "ib 0"] } },
      { mpiexec: standIn("PMI_RANK") },
      / -iface ib 0$/,
    ],
    [
      "jsrun",
      { options: { launcher: "jsrun" } },
      { jsrun: standIn("JSM_NAMESPACE_RANK") },
      /^--erf_input BLOCKYARD_RANKFILE$/,
    ],
    [
      "a template",
      {
        options: {
          template: "aprun -n {processes} -N {processes_per_node} -d {threads} -L {hosts} {nodes} {hostfile}",
        },
      },
      { aprun: standIn("ALPS_APP_PE") },
      /^-n 4 -N 2 -d 2 -L n1,n2 2 BLOCKYARD_HOSTFILE$/,
    ],
  ])("%s", async (_, placement, programs, args) => {
    const result = await run(REPORT, { ranks, ...placement }, programs);
    expect(result.lines, String(result.stderr)).toEqual(FOUR_RANKS);
    expect(result.read("launcher.args")).toMatch(args);
    expect(result.read("BLOCKYARD_HOSTFILE")).toBe("n1\nn1\nn2\nn2");
  });
});

test("2 x 1.5 GPUs share the middle device, and only the vendor's variable is left set", async () => {
  const ranks = place([nodeOf("n1", 4, 4, "amd")], { processes: 2, gpusPerProcess: 1.5 });
  const command = 'echo "$ROCR_VISIBLE_DEVICES ${CUDA_VISIBLE_DEVICES-unset}"';
  expect((await run({ command }, { ranks, scheduler: "slurm" }, SRUN)).lines).toEqual(["0,1 unset", "1,2 unset"]);
});

test("the manager's own step neither sizes nor binds the launch", async () => {
  const step = {
    SLURM_NTASKS: "2",
    SLURM_CPU_BIND: "mask_cpu:0x1",
    SLURM_NNODES: "2",
    PMI_RANK: "1",
    PMIX_NAMESPACE: "x",
  };
  const job = { SLURM_JOB_ID: "9", SLURM_CONF: "/etc/slurm.conf", SLURM_TMPDIR: "/scratch/9" };
  const result = await run(REPORT, { ranks: place(two, { processes: 2 }), scheduler: "slurm" }, SRUN, {
    ...step,
    ...job,
  });
  expect(result.lines).toEqual(["0 n1 0 1", "1 n1 1 1"]);
  expect(result.read("launcher.args")).toContain("--ntasks=2 --nodes=1 --nodelist=n1");
  const left = result.read("launcher.env").match(/^(SLURM|PMI)\w+/gm);
  expect(left?.sort()).toEqual(["SLURM_CONF", "SLURM_JOB_ID", "SLURM_OVERLAP", "SLURM_TMPDIR"]);
});

test.each([
  [{ mpiexec: "#!/bin/sh\necho OpenRTE" }, [], "pmix"],
  [{ mpiexec: "#!/bin/sh\necho HYDRA" }, [], "pmi2"],
  [{}, [], "default"],
  [{ mpiexec: "#!/bin/sh\necho OpenRTE" }, ["--mpi=cray_shasta"], "default"],
])("srun's plugin follows the MPI on PATH: %j %j", async (programs, args, plugin) => {
  const placement = { ranks: place(two, { processes: 1 }), options: { launcher: "srun" as const, args } };
  expect((await run({ command: "echo ${SLURM_MPI_TYPE-default}" }, placement, { ...SRUN, ...programs })).stdout).toBe(
    plugin,
  );
});

test.each([
  ["pmi2", "pmix", "pmi2"],
  ["none", "pmix", "none"],
  ["", "cray_shasta", "the site's"],
  ["", "none", "pmix"],
  ["", "(null)", "pmix"],
])("with SLURM_MPI_TYPE=%s and MpiDefault=%s, the plugin is %s", async (SLURM_MPI_TYPE, site, plugin) => {
  const scontrol = `#!/bin/sh\necho 'MpiDefault              = ${site}'; echo 'MpiParams = x'`;
  const programs = { ...SRUN, scontrol, mpiexec: "#!/bin/sh\necho OpenRTE" };
  const placement = { ranks: place(two, { processes: 1 }), scheduler: "slurm" as const };
  const result = await run({ command: `echo "\${SLURM_MPI_TYPE:-$none}"` }, placement, programs, {
    SLURM_MPI_TYPE,
    none: "the site's",
  });
  expect(result.stdout).toBe(plugin);
});

test("the plugins' settings reach srun, and what they set for the manager's step does not", async () => {
  const env = { SLURM_PMIX_DIRECT_CONN: "false", SLURM_PMIX_MAPPING_SERV: "x", SLURM_PMI2_SRUN_PORT: "1" };
  const result = await run(REPORT, { ranks: place(two, { processes: 1 }), scheduler: "slurm" }, SRUN, env);
  expect(result.read("launcher.env").match(/^SLURM_PMI.*/gm)).toEqual(["SLURM_PMIX_DIRECT_CONN=false"]);
});

describe.each([
  [["n1", "n2"], "n10.site n2.site n2.site n1.site", "n1.site,n2.site"],
  [["n1.site", "n2.site"], "n1 n2", "n1,n2"],
  [["n1.a", "n1.b"], "n1.b n1.a", "n1.a,n1.b"],
  [["n1", "n2"], "n1.site other", "n1.site,n2"],
])("hosts %j are spelt as in a PBS node file of %s", (names, nodeFile, hosts) => {
  test.each([{ launcher: "pals" as const }, { template: "mpiexec --hosts {hosts}" }])("%j", async (options) => {
    const ranks = place(
      names.map((name) => nodeOf(name, 1)),
      { processes: 2 },
    );
    const PBS_NODEFILE = join(tempDir({ nodes: `${nodeFile.replaceAll(" ", "\n")}\n` }), "nodes");
    const programs = { mpiexec: standIn("PALS_RANKID") };
    const result = await run(REPORT, { ranks, scheduler: "pbs", options }, programs, { PBS_NODEFILE });
    expect(result.exitCode, String(result.stderr)).toBe(0);
    expect(result.read("BLOCKYARD_HOSTFILE")).toBe(hosts.replace(",", "\n"));
    expect(result.read("launcher.args").split(" ")).toContain(hosts);
  });
});

test("a rank knows its node by Slurm's name for it, whatever the host name", async () => {
  const placement = { ranks: place(two, { processes: 2, processesPerNode: 1 }), scheduler: "slurm" as const };
  const result = await run(REPORT, placement, SRUN, { ON: "c7", SLURMD_NODENAME: "n1" });
  expect(result.stderr).toContain("rank 1 on n1, and its slot is on n2");
});

test("PALS is told each rank's host when --ppn cannot say it", async () => {
  const [first, , ...onSecond] = place(two, { processes: 4, threadsPerProcess: 2 });
  const placement = { ranks: [first as Rank, ...onSecond], options: { launcher: "pals" as const } };
  const result = await run(REPORT, placement, { mpiexec: standIn("PALS_RANKID") });
  expect(result.read("launcher.args")).toBe("-n 3 --hosts n1,n2 --rankfile BLOCKYARD_RANKFILE");
  expect(result.read("BLOCKYARD_RANKFILE")).toBe("0 0 0,1\n1 1 0,1\n2 1 2,3");
});

test("under Slurm, Hydra's ranks follow the order in which Slurm starts its daemons", async () => {
  const ranks = place([nodeOf("n10", 1), nodeOf("n9", 1)], { processes: 2 });
  const placement = { ranks, scheduler: "slurm" as const, options: { launcher: "mpich" as const } };
  expect((await run(REPORT, placement, { mpiexec: standIn("PMI_RANK") })).lines).toEqual(["0 n9 0 1", "1 n10 0 1"]);
});

test("a rank that lands on another of the task's nodes stops, instead of taking that node's cores", async () => {
  const placement = { ranks: place(two, { processes: 2, processesPerNode: 1 }), scheduler: "slurm" as const };
  const result = await run(REPORT, placement, SRUN, { ON: "n1.cluster" });
  expect(result.lines).toEqual(["0 n1 0 1"]);
  expect(result).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("rank 1 on n1.cluster, and its slot is on n2"),
  });
});

test.each([{}, { scheduler: "slurm" as const }])(
  "a task's parameters reach its ranks untouched: %j",
  async (placement) => {
    const parameters = { name: "a", version: "b", plugin: "c", pass: "d", host: "e", pin: "f", here: "g" };
    const programs = { ...SRUN, mpiexec: standIn("OMPI_COMM_WORLD_RANK", "OpenRTE") };
    const ranks = place(two, { processes: 2, processesPerNode: 1 });
    const result = await run(
      { command: ["printenv", ...Object.keys(parameters)] },
      { ranks, ...placement },
      programs,
      parameters,
    );
    expect(result.lines.join("")).toBe("abcdefgabcdefg");
  },
);

describe("jsrun keeps ranks that share a GPU in one resource set", () => {
  const node = nodeOf("h1", 12, 6);

  test("2 x 1.5 is one set with 3 GPUs", () => {
    const ranks = place([node], { processes: 2, gpusPerProcess: 1.5, threadsPerProcess: 2 });
    const { files } = launchMpi(REPORT, { ranks, manual: false, options: { launcher: "jsrun" } });
    expect(files?.BLOCKYARD_RANKFILE?.match(/^rank.*/gm)).toEqual([
      expect.stringMatching(/^rank: 0,1: \{ hostname: h1; cpu: \{\d+,\d+\},\{\d+,\d+\}; gpu: \{0,1,2\} \}$/),
    ]);
  });

  test("12 x 0.25 is three sets of four", () => {
    const sets = resourceSets(place([node], { processes: 12, gpusPerProcess: 0.25, threadsPerProcess: 1 }));
    expect(sets.map(({ ranks, gpus }) => [ranks.length, gpus.length])).toEqual(Array(3).fill([4, 1]));
  });
});

describe("the command", () => {
  const placement = { ranks: place(two, { processes: 2 }), scheduler: "slurm" as const };

  test("a list reaches each rank word for word, inside its wrapper", async () => {
    const words = ["a b", "", ":", "+x", "$HOME", "'", "&"];
    const work = { command: ["show", ...words], wrapper: ["env", "INSIDE=it's so"] };
    const result = await run(work, placement, { ...SRUN, show: '#!/bin/bash\nprintf "%s|" "$INSIDE" "$@"; echo' });
    expect(result.lines).toEqual(Array(2).fill(`it's so|${words.join("|")}|`));
  });

  test("the task's own thread count wins", async () => {
    const work = { command: "printenv OMP_NUM_THREADS", surroundings: { env: { OMP_NUM_THREADS: "7" } } };
    expect((await run(work, placement, SRUN)).lines).toEqual(["7", "7"]);
  });

  test("ranks do not overwrite each other's output", async () => {
    const result = await run({ command: 'echo "rank $BLOCKYARD_RANK" > "$name.out"' }, placement, SRUN, { name: "a" });
    expect(result.read("a.out")).toBe("rank 0\nrank 1");
  });

  test("a rank's exit code is the task's", async () => {
    expect((await run({ command: "exit 5" }, placement, SRUN)).exitCode).toBe(5);
  });

  test("a manual launch runs once, and its launcher works quoted, unquoted and from another program", async () => {
    const command = [
      'cat "$BLOCKYARD_HOSTFILE"',
      "$BLOCKYARD_LAUNCH printenv BLOCKYARD_RANK",
      '"$BLOCKYARD_LAUNCH" printenv CPUS',
      `'${process.execPath}' -e 'child_process.spawnSync(process.env.BLOCKYARD_LAUNCH, ["printenv", "BLOCKYARD_NODE"], { stdio: "inherit" })'`,
    ].join("\n");
    const result = await run({ command }, { ...placement, manual: true }, SRUN);
    expect(result.lines.join(" "), String(result.stderr)).toBe("n1 n1 0 1 0 1 n1 n1");
  });

  test("with no MPI on PATH, the error says what to load", async () => {
    const result = await run(REPORT, { ranks: placement.ranks }, {});
    expect(result).toMatchObject({
      exitCode: 127,
      stderr: expect.stringMatching(/No known MPI launcher.*worker_init/),
    });
  });

  test("a launcher that gives no rank is named as the cause", async () => {
    const result = await run(REPORT, { ranks: placement.ranks, options: { template: "env" } }, {});
    expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("mpi.template") });
  });
});

test("a template is checked", () => {
  expect(() => mpiSchema.parse({ template: "mpirun -n {ranks}" })).toThrow(/\{ranks\} is not a placeholder/);
  expect(() => mpiSchema.parse({ template: "mpirun", launcher: "srun" })).toThrow(/whole launch line/);
});
