import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseConfig } from "@blockyard/core/config";
import { workersSchema } from "@blockyard/core/resources";
import { expect, onTestFinished, test } from "vitest";
import { slurmSchema } from "../../packages/providers-slurm/src/options.js";
import { slurmProvider } from "../../packages/providers-slurm/src/provider.js";
import { slurmRunFile } from "../slurm/programs.js";
import { asRoot, clusterDir, expectNoJobs, loginHost, project, queue, slurm, userPath } from "./helpers.js";

const SQUARES = { square: { run: "echo $((i * i))", stdout: "out/$i", matrix: { i: [2, 3, 4] } } };

async function admin(...argv: string[]): Promise<void> {
  const { exitCode, stdout, stderr } = await asRoot("login", argv);
  expect(exitCode, `${stdout}${stderr}`).toBe(0);
}

interface Limits {
  readonly association?: readonly string[];
  readonly qos?: readonly string[];
}

/** A new account of hpc's with a QOS of its own, so that no other test meets the limits. */
async function accountWith({ association = [], qos = [] }: Limits): Promise<string> {
  const name = `limited${Date.now()}`;
  await admin("sacctmgr", "-i", "add", "qos", name, ...qos);
  await admin("sacctmgr", "-i", "add", "account", name);
  await admin("sacctmgr", "-i", "add", "user", "hpc", `account=${name}`, `qos=${name}`, ...association);
  // The controller hears of it a moment later.
  await expect.poll(() => slurm("scontrol", "show", "assoc_mgr", "flags=assoc")).toContain(`${name} UserName=hpc`);
  return name;
}

/** A run that wants three blocks, and notes the time of each call to the real sbatch. */
function startRun(provider: object) {
  const executor = { provider: { cores_per_node: 1, ...provider }, scaling: { init_blocks: 3, max_blocks: 3 } };
  const here = project({
    "run.json": slurmRunFile(executor, SQUARES),
    "bin/sbatch": '#!/bin/sh\ncut -d" " -f1 /proc/uptime >>"$(dirname "$0")/calls"\nexec /usr/bin/sbatch "$@"\n',
  });
  const running = here.run(["sh", "-c", "chmod +x bin/sbatch && exec blockyard run run.json"], {
    env: { PATH: `${here.dir}/bin:${userPath}:/usr/sbin` },
  });
  const submitSeconds = (): number[] =>
    existsSync(join(here.dir, "bin/calls")) ? here.read("bin/calls").trim().split("\n").map(Number) : [];
  return { here, running, submitSeconds };
}

test("sacct says how jobs ended once squeue has forgotten them, and a frozen database holds nothing up", async () => {
  project();
  const submit = async (script: string, ...flags: string[]): Promise<string> =>
    (await slurm("sbatch", "--parsable", "--no-requeue", "-o", "/dev/null", ...flags, "--wrap", script)).trim();
  const onFailingNode = await submit("sleep 600", "-p", "pinned", "-w", "p2");
  const cancelled = await submit("sleep 600");
  const neverStarted = await submit("true", "--hold");
  const ends = {
    [onFailingNode]: { type: "gone", end: "node-failure" },
    [cancelled]: { type: "gone", end: "cancelled" },
    [neverStarted]: { type: "gone", end: "cancelled" },
    [await submit("true")]: { type: "gone", end: "completed", exitCode: 0 },
    [await submit("exit 127")]: { type: "gone", end: "failed", exitCode: 127 },
    [await submit("kill -KILL $$")]: { type: "gone", end: "failed", exitCode: 137 },
    999999: { type: "gone" },
  };
  const ids = Object.keys(ends);
  await expect
    .poll(async () => (await queue("--states=RUNNING")).map(({ id }) => id).sort())
    .toEqual([onFailingNode, cancelled].sort());
  await slurm("scancel", cancelled, neverStarted);
  await admin("scontrol", "update", "nodename=p2", "state=down", "reason=test");
  // This is refused if the node has already come back by itself.
  await asRoot("login", ["scontrol", "update", "nodename=p2", "state=resume"]);
  await expect.poll(() => slurm("sinfo", "-h", "-n", "p2", "-p", "pinned", "-o", "%t")).toBe("idle");
  await expect.poll(async () => (await queue("--states=all")).filter(({ id }) => ids.includes(id))).toEqual([]);

  const provider = slurmProvider(
    parseConfig(slurmSchema, { type: "slurm" }, { keys: "camel" }),
    workersSchema.parse({}),
  );
  expect((await provider.discover?.(loginHost()))?.notices.join()).not.toContain("accounting");
  await expect.poll(() => provider.status(loginHost(), ids)).toEqual(Object.values(ends));

  const database = Number(readFileSync(join(clusterDir, "slurmdbd.pid"), "utf8"));
  onTestFinished(() => void process.kill(database, "SIGCONT"));
  process.kill(database, "SIGSTOP");
  expect(await provider.status(loginHost(), ids)).toEqual(ids.map(() => ({ type: "gone" })));
});

test("where Slurm's commands know of no accounting, a run completes with one notice", async () => {
  const here = project({
    "run.json": slurmRunFile({ provider: { cores_per_node: 1 } }, SQUARES),
    "slurm.conf": readFileSync(join(clusterDir, "cluster/etc/slurm/slurm.conf"), "utf8").replace(/^Accounting.*/gm, ""),
  });
  const { exitCode, stderr } = await here.blockyard(["run", "run.json"], {
    env: { SLURM_CONF: `${here.dir}/slurm.conf` },
  });
  expect(exitCode, stderr).toBe(0);
  expect(stderr.match(/accounting is off/g)).toHaveLength(1);
  expect(here.read("out/4")).toBe("16\n");
  await expectNoJobs();
});

test.each<[string, Limits]>([
  ["AssocMaxSubmitJobLimit", { association: ["MaxSubmitJobs=1"] }],
  ["QOSMaxSubmitJobPerUserLimit", { qos: ["MaxSubmitJobsPerUser=1"] }],
  ["QOSGrpSubmitJobsLimit", { qos: ["GrpSubmitJobs=1"] }],
])("%s is named and waited out, at growing gaps", async (limit, limits) => {
  const account = await accountWith(limits);
  const other = (await slurm("sbatch", "--parsable", "--hold", "-A", account, "--wrap", "true")).trim();
  const { here, running, submitSeconds } = startRun({ account });
  await expect.poll(() => submitSeconds().length).toBeGreaterThanOrEqual(5);
  await slurm("scancel", other);
  const { exitCode, stderr } = await running;
  expect(exitCode, stderr).toBe(0);
  expect(stderr).toContain(limit);
  expect([2, 3, 4].map((i) => here.read(`out/${i}`))).toEqual(["4\n", "9\n", "16\n"]);
  // Load can only lengthen a gap. Asking at every poll would make this one 0.3 s.
  const [fourth = 0, fifth = 0] = submitSeconds().slice(3);
  expect(fifth - fourth).toBeGreaterThan(2);
  await expectNoJobs();
});

test.each<[string, Limits, object, RegExp]>([
  [
    "a QOS's MaxWall, with DenyOnLimit",
    { qos: ["MaxWall=5", "Flags=DenyOnLimit"] },
    {},
    /rejected.*QOSMaxWallDurationPerJobLimit/,
  ],
  ["a QOS's MaxWall", { qos: ["MaxWall=5"] }, {}, /never start.*QOSMaxWallDurationPerJobLimit/],
  ["an association's MaxWall", { association: ["MaxWall=5"] }, {}, /never start.*AssocMaxWallDurationPerJobLimit/],
  [
    "a QOS's most CPUs for a job",
    { qos: ["MaxTRESPerJob=cpu=1"] },
    { cores_per_node: 2 },
    /never start.*QOSMaxCpuPerJobLimit/,
  ],
  ["a QOS's fewest CPUs for a job", { qos: ["MinTRESPerJob=cpu=2"] }, {}, /QOSMinCpuNotSatisfied/],
  ["an account that is not the user's", {}, { account: "nope" }, /rejected.*Invalid account/],
  ["a QOS that is not the account's", {}, { qos: "normal" }, /rejected.*Invalid qos/],
])("%s fails the run in Slurm's words, and is not asked for again", async (_, limits, provider, words) => {
  const { running, submitSeconds } = startRun({ account: await accountWith(limits), walltime: "10m", ...provider });
  const { exitCode, stdout, stderr } = await running;
  expect(exitCode, stderr).toBe(1);
  expect(stdout + stderr).toMatch(words);
  expect(submitSeconds().length).toBeLessThanOrEqual(3);
  await expectNoJobs();
});
