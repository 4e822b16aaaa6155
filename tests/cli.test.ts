import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root, runCli, tempDir } from "./helpers.js";

async function plan(text: string, files: Record<string, string> = {}) {
  const dir = tempDir({ "run.yaml": text, ...files });
  const [json, plain] = await Promise.all([
    runCli(["plan", "run.yaml", "--json"], dir),
    runCli(["plan", "run.yaml"], dir),
  ]);
  expect(json.exitCode, json.stderr).toBe(0);
  expect(readdirSync(dir)).not.toContain(".blockyard");
  return { report: JSON.parse(json.stdout), text: plain.stdout };
}

const sized = (provider: string, workers: string, scaling = "max_blocks: 10"): string => `executors:
  cpu: { provider: { ${provider} }, workers: { ${workers} }, scaling: { ${scaling} } }
tasks:
  a: { run: "true", matrix: { n: { from: 1, to: 100 } } }`;
const LARGE = "cores_per_node: 64, mem_per_node: 128G, nodes_per_block: 2, oversubscribe: true";

test.each(["local", "slurm", "pbs"])(
  "plan: 100 tasks on %s fill 2 blocks of 2 nodes with 32 workers each",
  async (type) => {
    const { report, text } = await plan(sized(`type: ${type}, ${LARGE}`, "cores_per_worker: 2, mem_per_worker: 2G"));
    const cpu = { workers_per_node: 32, limited_by: ["cores"], blocks: 2, script: expect.stringMatching(/^#!.*bash/) };
    expect(report).toMatchObject({ tasks: 100, executors: { cpu } });
    expect(text).toMatch(/32 workers per node, limited by cores[\s\S]*2 blocks of 2 nodes/);
  },
);

test("plan: 4 cores and 12G hold 4 workers of 1 core and 3G, and it says when max_blocks holds the work back", async () => {
  const provider = "type: local, cores_per_node: 4, mem_per_node: 12G, oversubscribe: true";
  const { report, text } = await plan(sized(provider, "cores_per_worker: 1, mem_per_worker: 3G", ""));
  expect(report.executors.cpu).toMatchObject({
    workers_per_node: 4,
    blocks: 1,
    wanted_blocks: 25,
    capped_by: "max_blocks",
  });
  expect(text).toContain("would fill 25 blocks, but max_blocks allows no more");
});

test("plan: with no hints, one block is asked for, and whole nodes are named as such", async () => {
  const { report, text } = await plan(sized("type: slurm", ""));
  expect(report.executors.cpu).toMatchObject({ workers_per_node: null, blocks: 1, exclusive: true });
  expect(text).toContain("1 block of 1 whole node");
});

test("plan shows each group's parameters, joins, request, fit and example, and the totals", async () => {
  const { report, text } = await plan(
    `executors:
  myCpu: { provider: { type: slurm, cores_per_node: 16, mem_per_node: 64G } }
  gpu: { provider: { type: slurm, cores_per_node: 16, gpus_per_node: 2 } }
tasks:
  myEnergy:
    run: [psi4, $molecule.in]
    table: m.csv
    matrix: { basis: [s, l] }
    env: { PSI_SCRATCH: /tmp/$molecule }
    resources: { cores: 4, memory: "\${mem_gb}G", walltime: 20m }
  fit: { run: fit, table: m.csv, needs: myEnergy, resources: { cores: 1, gpus: 0.5, walltime: 5m } }`,
    { "m.csv": "Molecule,Mem (GB)\nh2o,8\nc60,32\n" },
  );
  expect(report.groups).toMatchObject({
    myEnergy: {
      parameters: ["molecule", "mem_gb", "basis"],
      requests: [
        { tasks: 2, executor: "myCpu", per_node: 4, limited_by: ["cores"] },
        { tasks: 2, executor: "myCpu", per_node: 2, limited_by: ["memory"] },
      ],
      example: { run: ["psi4", "h2o.in"], env: { PSI_SCRATCH: "/tmp/h2o" } },
    },
    fit: {
      needs: [{ task: "myEnergy", on: ["molecule", "mem_gb"], most: 2 }],
      requests: [{ executor: "gpu", per_node: 4 }],
    },
  });
  expect(report.totals).toEqual({
    serial: { cores: 4, memory_mb: 32_768, gpus: 0.5, walltime_ms: 90 * 60_000 },
    parallel: { cores: 18, memory_mb: 81_920, gpus: 1, walltime_ms: 20 * 60_000 },
  });
  for (const words of ["2 tasks of myEnergy with the same molecule, mem_gb", "psi4 h2o.in", "#SBATCH"])
    expect(text).toContain(words);
});

const TASK = "\ntasks: { a: { run: touch started } }";

test.each([
  [
    "an unknown key",
    `executors: { x: { scaling: { max_block: 2 } } }${TASK}`,
    /run\.yaml:1: executors\.x\.scaling\.max_block: .*max_blocks/,
  ],
  [
    "a wrong unit",
    `executors: { x: { workers: { mem_per_worker: 2X } } }${TASK}`,
    /run\.yaml:1: .*mem_per_worker: .*like 512M/,
  ],
  [
    "min above max",
    `executors: { x: { scaling: { min_blocks: 3, max_blocks: 2 } } }${TASK}`,
    /min_blocks: .*raise `max_blocks`/,
  ],
  ["a call of R", "tasks: { a: { call: fit.R#fit } }", /tasks\.a\.call: .*other programs with `run`/],
  ["a range as in bash", "tasks: { a: { run: x, matrix: { n: 1..9 } } }", /matrix\.n: .*\{ from: 1, to: 10 \}/],
  ["a missing file", undefined, /run\.yaml does not exist/],
  ["YAML syntax", "tasks:\n  a: [\n  b: 1", /run\.yaml:\d: not valid YAML/],
  ["an unknown executor", "tasks: { a: { run: x, executor: gpu } }", /tasks\.a\.executor: There is no executor "gpu"/],
  [
    "no room for a worker",
    `executors: { x: { provider: { type: slurm, cores_per_node: 2 }, workers: { cores_per_worker: 4 } } }${TASK}`,
    /No worker fits.*2.*4/,
  ],
  [
    "a row that fits no node",
    "executors: { x: { provider: { type: slurm, cores_per_node: 8 } } }\ntasks: { a: { run: x, table: t.csv, resources: { cores: $n } } }",
    /run\.yaml:2: tasks\.a\.resources: for t\.csv:3 \(n=9\).*9 cores/,
  ],
])("%s exits 2 with its place and remedy, and starts nothing", async (_, text, message) => {
  const dir = tempDir({ "t.csv": "n\n8\n9\n", ...(text && { "run.yaml": text }) });
  const before = readdirSync(dir);
  const { exitCode, stdout, stderr } = await runCli(["run", "run.yaml"], dir);
  expect({ exitCode, stdout, stderr }).toEqual({ exitCode: 2, stdout: "", stderr: expect.stringMatching(message) });
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(readdirSync(dir)).toEqual(before);
});

test.each([
  [["rnu"], /Did you mean run/],
  [["run"], /missing required argument/],
  [["run", "run.yaml", "--limit", "0"], /whole number/],
  [["run", "run.yaml", "--where", "n"], /like molecule=h2o/],
  [["plan", "run.yaml", "--where", "m=1"], /no parameter is named m/],
  [["plan", "run.yaml", "--rerun", "energi"], /Did you mean energy/],
])("the usage error %j exits 2", async (args, message) => {
  const dir = tempDir({ "run.yaml": "tasks: { energy: { run: x, matrix: { n: [1] } } }" });
  expect(await runCli(args, dir)).toMatchObject({ exitCode: 2, stderr: expect.stringMatching(message) });
});

test("--version is the package's, and --help lists the commands", async () => {
  const dir = tempDir();
  const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  expect(await runCli(["--version"], dir)).toMatchObject({ exitCode: 0, stdout: version });
  const { exitCode, stdout } = await runCli(["--help"], dir);
  expect(exitCode).toBe(0);
  for (const command of "run plan simulate probe status logs results report download cancel init".split(" ")) {
    expect(stdout).toContain(`\n  ${command} `);
  }
});

test("probe reports this machine, and where each number came from", async () => {
  const dir = tempDir();
  const probe = JSON.parse((await runCli(["probe", "--json"], dir)).stdout);
  expect(probe.cores).toBeGreaterThan(0);
  expect(probe.memory_mb).toBeGreaterThan(0);
  const { stdout } = await runCli(["probe"], dir);
  for (const source of Object.values(probe.sources)) expect(stdout).toContain(source);
});

test("init writes a file that runs as it stands, and never overwrites one", async () => {
  const dir = tempDir();
  expect((await runCli(["init", "--provider", "local"], dir)).exitCode).toBe(0);
  expect((await runCli(["run", "blockyard.yaml"], dir)).exitCode).toBe(0);
  expect(readFileSync(join(dir, "results/total.txt"), "utf8")).toBe("385\n");
  expect(await runCli(["init"], dir)).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("exists already") });
  const [, schema = ""] = /\$schema=(.*)/.exec(readFileSync(join(dir, "blockyard.yaml"), "utf8")) ?? [];
  expect(JSON.parse(readFileSync(schema, "utf8")).properties).toHaveProperty("tasks");
});

test.each([
  ["slurm", { "bin/sinfo": "#!/bin/sh\necho long; echo 'short*'" }, "#SBATCH --partition=short"],
  ["pbs", { "bin/qstat": "#!/bin/sh\necho '    default_queue = workq'; echo '    pbs_version = 23'" }, "#PBS -q workq"],
])("init finds a stand-in %s and its default queue", async (_, files, directive) => {
  const dir = tempDir(files);
  await runCli(["init", "run.yaml"], dir, { env: { PATH: join(dir, "bin") } });
  expect((await runCli(["plan", "run.yaml"], dir)).stdout).toContain(directive);
});

test("plan: it notes a task's memory that the job does not ask for", async () => {
  const notes = async (provider: string, resources = "memory: 8G"): Promise<string[]> => {
    const text = `executors: { cpu: { provider: { type: slurm, ${provider} } } }
tasks: { a: { run: "true", resources: { ${resources} } } }`;
    const { stdout } = await runCli(["plan", "run.yaml", "--json"], tempDir({ "run.yaml": text }));
    return JSON.parse(stdout).notices;
  };
  expect(
    await Promise.all([
      notes("cores_per_node: 4"),
      notes("cores_per_node: 4", "cores: 2"),
      notes("cores_per_node: 4, mem_per_node: 16G"),
      notes("cores_per_node: 4, memory_flag: none"),
      notes("exclusive: true"),
    ]),
  ).toEqual([[expect.stringMatching(/needs 8G.*executor cpu.*Set mem_per_node/)], [], [], [], []]);
});

test("exec notes it too, before it submits", async () => {
  const dir = tempDir({
    "hpc.yaml": "executors: { cpu: { provider: { type: slurm, cores_per_node: 4 } } }",
    "bin/sinfo": "#!/bin/sh",
    "bin/squeue": "#!/bin/sh",
    "bin/scontrol": "#!/bin/sh",
    "bin/sbatch":
      "#!/bin/sh\necho 'sbatch: error: Invalid account or account/partition combination specified' >&2; exit 1",
  });
  const env = { PATH: `${join(dir, "bin")}:${process.env.PATH}` };
  const { stderr } = await runCli(["exec", "--executors", "hpc.yaml", "--memory", "8G", "true"], dir, { env });
  expect(stderr).toMatch(/needs 8G.*Set mem_per_node[\s\S]*Invalid account/);
});
