import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { processesOf } from "../helpers.js";
import { gated, resultOf, slurmProgram, slurmRunFile } from "../slurm/programs.js";
import { asRoot, clusterDir, type Project, project, queue, slurm, userPath } from "./helpers.js";

const jobsOf = async ({ dir }: Project) => (await queue("--states=all")).filter(({ workDir }) => workDir === dir);
const begun = ({ dir }: Project): string[] => readdirSync(dir).filter((name) => name.startsWith("begun"));
const reached = ({ dir }: Project, file: string) => expect.poll(() => existsSync(join(dir, file))).toBe(true);

async function failure(provider: object, scaling: object = {}) {
  const tasks = { work: { run: "true", matrix: { i: [1, 2] } } };
  const here = project({ "run.json": slurmRunFile({ provider: { cores_per_node: 2, ...provider }, scaling }, tasks) });
  const { exitCode, stdout, stderr } = await here.blockyard(["run", "run.json"]);
  expect(exitCode, stderr).toBe(1);
  expect(await queue()).toEqual([]);
  return { said: stdout + stderr, jobs: await jobsOf(here) };
}

test("a bad partition fails at once, in Slurm's words", async () => {
  const { said, jobs } = await failure({ partition: "nope" }, { max_blocks: 5 });
  expect(said).toContain("sbatch: error: invalid partition specified: nope");
  expect(jobs).toEqual([]);
});

test("a task larger than the site's default memory costs one block, and is told to set mem_per_node", async () => {
  const tasks = { large: { run: "true", resources: { memory: "8G" } } };
  const here = project({ "run.json": slurmRunFile({ provider: { cores_per_node: 2 } }, tasks) });
  const { stdout, stderr } = await here.blockyard(["run", "run.json"]);
  expect(stdout + stderr).toMatch(/1000M \/ 8G = 0.*set mem_per_node/);
  expect(await jobsOf(here)).toHaveLength(1);
});

test("an impossible node count is reported with Slurm's reason, whether the release refuses it or queues it", async () => {
  const { said, jobs } = await failure({ nodes_per_block: 9 });
  expect(said).toMatch(/never start it: Partition(NodeLimit|Config) \(.*nodes|node configuration is not available/);
  expect(jobs.length).toBeLessThan(2);
});

test("an impossible wall time, which Slurm accepts, is cancelled and reported with its reason", async () => {
  const { said, jobs } = await failure({ partition: "gpu", walltime: "2h" });
  expect(said).toMatch(/never start it: Partition(TimeLimit|Config) \(.*walltime/);
  expect(jobs).toMatchObject([{ state: "CANCELLED" }]);
});

test("a one-task run sees its job end, and has nothing to say of jobs that are left", async () => {
  const here = project({ "run.json": slurmRunFile({ provider: { cores_per_node: 1 } }, { work: { run: "true" } }) });
  const { exitCode, stderr } = await here.blockyard(["run", "run.json"]);
  expect(exitCode, stderr).toBe(0);
  expect(stderr).not.toMatch(/jobs that are left|could not/i);
  expect(await queue()).toEqual([]);
});

/** A project whose `command` is a site's wrapper: it notes the call in `calls`, runs `first`, then the real one. */
function wrapping(command: string, first = "") {
  const here = project({ calls: "" });
  const wrapper = `#!/bin/bash\necho "$*" >>${here.dir}/calls\n${first}\nexec /usr/bin/${command} "$@"\n`;
  here.write({ [`bin/${command}`]: wrapper });
  const start = (source: string) => {
    here.write({ "main.mjs": source });
    return here.run(["node", "main.mjs"], { env: { PATH: `${here.dir}/bin:${userPath}:/usr/sbin:/sbin` } });
  };
  return { here, start, calls: () => here.read("calls").split("\n").length - 1 };
}

test("a site's filter that finds the queue full is waited for", async () => {
  const filter = 'if mkdir "${0%/*}/once" 2>/dev/null; then echo "Too many simultaneous jobs in queue."; exit 1; fi';
  const { start, calls } = wrapping("sbatch", filter);
  const body = 'await yard.exec("true"); return notices;';
  const notices = await resultOf(start(slurmProgram({ provider: { coresPerNode: 1 } }, body)));
  expect(notices).toContainEqual(expect.stringContaining("Too many simultaneous jobs"));
  expect(calls()).toBe(2);
});

test("while the user's id cannot be looked up, a queued job is neither forgotten nor replaced", async () => {
  const passwd = join(clusterDir, "cluster/etc/passwd");
  const users = readFileSync(passwd, "utf8");
  const { here, start, calls } = wrapping("squeue");
  onTestFinished(() => writeFileSync(passwd, users));
  const provider = { coresPerNode: 1, schedulerOptions: ["--hold"] };
  const body = 'await yard.exec("true"); return blocks().map(({ jobId }) => jobId);';
  const running = start(slurmProgram({ provider }, body));
  await expect.poll(() => here.read("calls")).toContain("--jobs");
  writeFileSync(passwd, users.replace(/^hpc:.*\n/, ""));
  const before = calls();
  await expect.poll(calls).toBeGreaterThan(before + 3);
  writeFileSync(passwd, users);
  const ids = (await queue()).map(({ id }) => id);
  expect(ids).toHaveLength(1);
  await slurm("scontrol", "release", ...ids);
  expect(await resultOf(running)).toEqual(ids);
  expect(await queue()).toEqual([]);
});

test("a failing worker_init is tried a few times, then reported with its words, exit code and log", async () => {
  const { said, jobs } = await failure({ worker_init: "echo psi4 is not installed >&2\nexit 127" });
  expect(said).toMatch(/code 127.*psi4 is not installed.*job\.log/s);
  expect(jobs).toHaveLength(3);
});

test("a node on which jobs die as they start is named, and the next job avoids it", async () => {
  const worker_init = "[[ -e sick ]] || hostname > sick\n[[ $(hostname) != $(<sick) ]]";
  const here = project({
    "run.json": slurmRunFile({ provider: { cores_per_node: 2, worker_init } }, { work: { run: "true" } }),
  });
  const { exitCode, stdout, stderr } = await here.blockyard(["run", "run.json"]);
  expect(exitCode, stderr).toBe(0);
  const sick = readFileSync(join(here.dir, "sick"), "utf8").trim();
  expect(stdout + stderr).toContain(`Jobs keep dying as they start on node ${sick}`);
});

test("a block that cannot reach the coordinator is reported with the addresses tried", async () => {
  // On a node this is the node itself.
  const { said, jobs } = await failure({ address: "127.0.0.1" }, { startup_timeout: "6s" });
  expect(said).toMatch(/gave up.*127\.0\.0\.1:\d+.*job\.log/s);
  expect(jobs).toHaveLength(3);
});

test("interface, ports and node_path decide how managers start and dial", async () => {
  const here = project({ "own-node": `#!/bin/sh\nexport STARTED_BY=own-node\nexec ${clusterDir}/bin/node "$@"` });
  const provider = {
    coresPerNode: 1,
    interface: "eth0",
    ports: { from: 20_000, to: 20_009 },
    nodePath: `${here.dir}/own-node`,
  };
  const body = `return [(await yard.exec("echo $STARTED_BY")).stdout, JSON.parse(fs.readFileSync("run/contact.json")).endpoints]`;
  const [startedBy, endpoints] = await resultOf(here.program(slurmProgram({ provider }, body)));
  expect(startedBy).toBe("own-node\n");
  const inRange = expect.toSatisfy((port: number) => port >= 20_000 && port <= 20_009);
  expect(endpoints.filter((endpoint: object) => "host" in endpoint)).toEqual([{ host: "10.77.0.1", port: inRange }]);
});

test("scancel of a busy block moves its tasks to a new one, at no cost in retries", async () => {
  const body = `
    const tasks = [1, 2].map(() => yard.exec(${JSON.stringify(`${gated("go")}; echo $SLURM_JOB_ID`)}));
    await until(() => begun("go") === 2);
    execSync("scancel " + blocks()[0].jobId);
    await until(() => begun("go") === 4);
    open("go");
    return { jobs: (await Promise.all(tasks)).map(({ stdout }) => stdout.trim()), blocks: blocks() };`;
  const { jobs, blocks } = await resultOf(project().program(slurmProgram({ provider: { coresPerNode: 2 } }, body)));
  expect(blocks).toMatchObject([{ end: "lost" }, { state: "running" }]);
  expect(jobs).toEqual([blocks[1].jobId, blocks[1].jobId]);
  expect(await queue()).toEqual([]);
});

test("one node's failure spares the task on the block's other node", async () => {
  const here = project();
  onTestFinished(async () => void (await asRoot("login", ["scontrol", "update", "nodename=n2", "state=resume"])));
  const provider = { nodesPerBlock: 2, coresPerNode: 1, schedulerOptions: ["-w n1,n2"] };
  const body = `
    const tasks = [1, 2].map(() => yard.exec(${JSON.stringify(`${gated("go")}; echo $BLOCKYARD_NODE $BLOCKYARD_ATTEMPT`)}));
    await until(() => begun("go") === 2 && yard.nodes().length === 1);
    open("go");
    return { ran: (await Promise.all(tasks)).map(({ stdout }) => stdout.trim()).sort(), blocks: blocks().length };`;
  const running = here.program(slurmProgram({ provider }, body, { heartbeatTimeout: "20s" }));
  await expect.poll(() => begun(here)).toHaveLength(2);
  await asRoot("login", ["scontrol", "update", "nodename=n2", "state=down", "reason=test"]);
  expect(await resultOf(running)).toEqual({ ran: ["n1 1", "n1 2"], blocks: 1 });
});

test("while the controller is frozen results keep coming, and the submit that timed out is adopted, not repeated", async () => {
  const controller = Number(readFileSync(join(clusterDir, "slurmctld.pid"), "utf8"));
  const here = project();
  onTestFinished(() => void process.kill(controller, "SIGCONT"));
  const body = `
    await yard.exec("true");
    open("warm");
    await until(() => fs.existsSync("frozen"));
    const tasks = [yard.exec(${JSON.stringify(gated("a"))}), yard.exec(${JSON.stringify(gated("b"))})];
    await until(() => notices.some((notice) => notice.includes("Socket timed out")));
    open("a");
    await tasks[0];
    tasks.push(yard.exec(${JSON.stringify(gated("b"))}));
    open("thaw");
    await until(() => begun("b") === 2 && blocks().every(({ jobId }) => jobId));
    open("b");
    await Promise.all(tasks);
    return blocks().map(({ jobId }) => jobId);`;
  const running = here.program(slurmProgram({ provider: { coresPerNode: 1 }, scaling: { maxBlocks: 2 } }, body));
  await reached(here, "warm");
  process.kill(controller, "SIGSTOP");
  here.write({ frozen: "" });
  await reached(here, "thaw");
  process.kill(controller, "SIGCONT");
  const jobIds = await resultOf(running);
  expect(jobIds).toHaveLength(2);
  expect((await jobsOf(here)).map(({ id }) => id).sort()).toEqual(jobIds.sort());
  expect(await queue()).toEqual([]);
});

test("when the coordinator is killed, its running block ends with the lease and its late one soon after starting", async () => {
  // The partition runs one such block at a time.
  const provider = { partition: "pinned", nodesPerBlock: 2, coresPerNode: 2 };
  const body = `await yard.exec(${JSON.stringify(gated("never"))});`;
  const here = project();
  const scaling = { minBlocks: 2, maxBlocks: 2 };
  const running = here.program(slurmProgram({ provider, scaling }, body, { lease: "2s", runDir: undefined }));
  await expect.poll(() => begun(here)).toHaveLength(1);
  await expect.poll(() => queue()).toHaveLength(2);
  running.kill("SIGKILL");
  await expect.poll(() => queue()).toEqual([]);
  expect(processesOf(here.dir)).toEqual([]);
});

test("cancel ends a killed run's jobs, and no other", async () => {
  const executor = { provider: { partition: "pinned", cores_per_node: 2 }, scaling: { min_blocks: 3, max_blocks: 3 } };
  const here = project({ "run.json": slurmRunFile(executor, { work: { run: gated("never") } }) });
  const other = (await slurm("sbatch", "--parsable", "-o", "/dev/null", "--wrap", "sleep 600")).trim();
  const running = here.blockyard(["run", "run.json"]);
  await expect.poll(() => begun(here)).toHaveLength(1);
  await expect.poll(() => queue()).toHaveLength(4);
  running.kill("SIGKILL");
  await running;
  const result = await here.blockyard(["cancel", "run.json"]);
  expect(result.exitCode, result.stderr).toBe(0);
  await expect.poll(() => queue()).toMatchObject([{ id: other, state: "RUNNING" }]);
});
