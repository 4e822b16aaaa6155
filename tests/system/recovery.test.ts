import { existsSync } from "node:fs";
import { join } from "node:path";
import { readHistory } from "@blockyard/journal";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  blocksOf,
  expectPipelineDoneOnce,
  gated,
  kill,
  killRepeatedly,
  linesOf,
  pipeline,
  runDirIn,
  untilBegun,
} from "../recovery-scenarios.js";
import { asRoot, expectNoJobs, homes, type Project, project, queue, type Running, slurm, userPath } from "./helpers.js";
import { gatedTasks, laptop } from "./ssh-helpers.js";

const RUN = ["run", "run.yaml"];

/** On the `pinned` partition two such blocks run at a time, and a third waits in the queue. */
const executor = (blocks: number): string =>
  `{ provider: { type: slurm, partition: pinned, cores_per_node: 2, walltime: 10m, poll_interval: 500ms },
     scaling: { max_blocks: ${blocks}, idle_timeout: 10m } }`.replace(/\s+/g, " ");

/** The real sbatch, which notes each job that it makes, and kills the coordinator where a file says to. */
const SBATCH = `#!/bin/bash
[[ " $* " == *" --test-only "* ]] && exec /usr/bin/sbatch "$@"
die() { if [[ -e $PROJECT/$1 ]]; then rm "$PROJECT/$1"; kill -KILL $PPID; else false; fi; }
die die-instead && exit
if die die-before; then
  until compgen -G "$PROJECT/.blockyard/*/lock/2.*" >/dev/null; do sleep 0.1; done
  sleep 4
fi
id=$(/usr/bin/sbatch "$@") || exit
echo "$id" >>"$PROJECT/submitted.log"
die die-after || echo "$id"
`;

function watched(files: Record<string, string>): Project & { start(...flags: string[]): Running } {
  const made = project({ ...files, "bin/sbatch": SBATCH });
  const env = { PROJECT: made.dir, PATH: `${made.dir}/bin:${userPath}:/usr/sbin:/sbin` };
  return { ...made, start: (...flags) => made.blockyard([...RUN, ...flags], { env }) };
}

/** Runs the CLI as hpc on another host that shares the home directory. */
function elsewhere(dir: string, ...args: string[]): Running {
  const user = ["setpriv", "--reuid=hpc", "--regid=hpc", "--clear-groups"];
  const running = asRoot("n3", [...user, "env", "-C", dir, `HOME=${homes.login}`, "USER=hpc", "blockyard", ...args]);
  onTestFinished(async () => {
    running.kill();
    await running;
  });
  return running;
}

async function json(running: Running): Promise<Record<string, unknown>> {
  const { stdout, stderr, exitCode } = await running;
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout);
}

const states = async (): Promise<string[]> => (await queue()).map(({ state }) => state).sort();

describe("a coordinator killed at seeded moments, and restarted", () => {
  test.each([
    [11, "die-after", "once sbatch has made the job"],
    [13, "die-instead", "together with its sbatch"],
  ])("seed %i and %s (%s): every effect once, no second job, an empty queue", async (seed, moment) => {
    const { dir, start, blockyard } = watched({ ...pipeline(executor(2), 60), [moment]: "" });
    expect((await start()).signal).toBe("SIGKILL");
    expect(existsSync(join(dir, moment))).toBe(false);

    await killRepeatedly(dir, start, seed, 10);
    expect(await json(start("--json"))).toMatchObject({ tasks: { total: 121, succeeded: 121 } });
    await expectNoJobs();
    await expectPipelineDoneOnce(dir, 60, blockyard(["results", "run.yaml"]));
    const submitted = linesOf(dir, "submitted.log");
    expect(submitted.length).toBeLessThanOrEqual(2);
    expect(
      blocksOf(dir)
        .flatMap(({ jobId }) => jobId ?? [])
        .sort(),
    ).toEqual(submitted.sort());
  });
});

test("a job that a dead coordinator's slow sbatch makes only after the restart is adopted, not duplicated", async () => {
  const { dir, start, write } = watched({ ...gated(executor(1), 2), "die-before": "" });
  expect((await start()).signal).toBe("SIGKILL");
  const second = start("--json");
  await untilBegun(dir, 2);
  write({ go: "" });
  expect(await json(second)).toMatchObject({ tasks: { succeeded: 2 }, blocks: { submitted: 1 } });
  expect(linesOf(dir, "submitted.log")).toHaveLength(1);
  await expectNoJobs();
});

test("another host takes back queued and running jobs, but never from a live coordinator", async () => {
  const { dir, start, write } = watched(gated(executor(3), 6));
  const first = start();
  await untilBegun(dir, 4);
  await expect.poll(states).toEqual(["PENDING", "RUNNING", "RUNNING"]);
  expect(await elsewhere(dir, ...RUN)).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("on login is already"),
  });
  await expect
    .poll(async () => (await elsewhere(dir, "status", "run.yaml")).stdout)
    .toMatch(/^Running[\s\S]*queued.*Resources/);
  await kill(first);

  const second = elsewhere(dir, ...RUN, "--json");
  await expect
    .poll(() => json(elsewhere(dir, "status", "run.yaml", "--json")), { interval: 1000 })
    .toMatchObject({ state: "running", coordinator: { host: "n3" }, tasks: { running: 4 } });
  write({ go: "" });
  expect(await json(second)).toMatchObject({ tasks: { succeeded: 6 }, blocks: { submitted: 3 } });
  expect(linesOf(dir, "began.log").sort()).toEqual(["1", "2", "3", "4", "5", "6"]);
  await expectNoJobs();
});

test("a coordinator that was paused while another host took over stops, and harms nothing", async () => {
  const { dir, start, write } = watched({ "run.yaml": `heartbeat_timeout: 10s${gated(executor(1), 3)["run.yaml"]}` });
  const first = start();
  await untilBegun(dir, 2);
  first.kill("SIGSTOP");
  onTestFinished(() => void first.kill("SIGCONT"));
  const second = elsewhere(dir, ...RUN, "--json");
  await expect.poll(() => readHistory(runDirIn(dir)).starts).toHaveLength(2);
  first.kill("SIGCONT");
  expect(await first).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("no longer holds") });
  write({ go: "" });
  expect(await json(second)).toMatchObject({ tasks: { succeeded: 3 }, blocks: { submitted: 1 } });
  expect(linesOf(dir, "began.log")).toHaveLength(3);
  await expectNoJobs();
});

test("with the coordinator dead for good, running and late jobs end by themselves, and their results are saved", async () => {
  const { dir, start, write } = watched(gated(executor(3), 6, "2s"));
  const first = start();
  await untilBegun(dir, 4);
  await expect.poll(states).toEqual(["PENDING", "RUNNING", "RUNNING"]);
  await kill(first);
  // The lease is for idle managers: these tasks outlast it.
  await new Promise((resolve) => setTimeout(resolve, 5000));
  expect(await states()).toEqual(["PENDING", "RUNNING", "RUNNING"]);
  write({ go: "" });
  await expect.poll(() => queue()).toEqual([]);
  expect(linesOf(dir, "ended.log")).toHaveLength(4);

  expect(await json(start("--json"))).toMatchObject({ tasks: { succeeded: 6 } });
  expect(linesOf(dir, "began.log").sort()).toEqual(["1", "2", "3", "4", "5", "6"]);
  await expectNoJobs();
});

describe("cancel ends this run's jobs and no others", () => {
  const bystander = (): Promise<string> => slurm("sbatch", "--parsable", "--output=/dev/null", "--wrap=sleep 600");
  const ids = async (): Promise<string[]> => (await queue()).map(({ id }) => id);

  test("from another host, through the live coordinator", async () => {
    const { dir, start } = watched(gated(executor(3), 6));
    const other = await bystander();
    const running = start();
    await untilBegun(dir, 4);
    expect(await json(elsewhere(dir, "cancel", "run.yaml", "--json"))).toMatchObject({ coordinator_stopped: true });
    expect((await running).exitCode).toBe(130);
    await expect.poll(ids).toEqual([other]);
  });

  test.each(["die-after", "die-before"])(
    "with no coordinator or run file, even a job with no known id: %s",
    async (moment) => {
      const { dir, start, write, blockyard } = watched({ ...gated(executor(1), 2), [moment]: "" });
      const other = await bystander();
      expect((await start()).signal).toBe("SIGKILL");
      expect(blocksOf(dir)).toMatchObject([{ state: "submitting", jobId: undefined }]);
      write({ "run.yaml": "{ broken" });
      const answer = await json(blockyard(["cancel", "run.yaml", "--json"]));
      expect(linesOf(dir, "submitted.log")).toHaveLength(1);
      expect(answer).toEqual({ coordinator_stopped: false, jobs: linesOf(dir, "submitted.log") });
      expect(await ids()).toEqual([other]);
    },
  );

  test("over SSH, with no coordinator or run file", async () => {
    const here = laptop();
    here.describe(gatedTasks(2), { provider: { worker_init: "echo loading modules" } });
    const other = await bystander();
    const first = here.blockyard(["run", "run.json"]);
    await expect.poll(() => here.remoteLines("started")).toHaveLength(2);
    await kill(first);
    here.write({ "run.json": "" });
    expect((await here.blockyard(["logs", "run.json", "--block", "1"])).stdout).toContain("loading modules");
    expect((await here.blockyard(["cancel", "run.json"])).stdout).toContain("Cancelled the run and 1 job");
    expect(await ids()).toEqual([other]);
  });

  test("not even one that has since been given a recorded id", async () => {
    const { dir, start, write, read, blockyard } = watched(gated(executor(1), 2));
    const other = await bystander();
    const first = start();
    await untilBegun(dir, 2);
    await kill(first);
    const journal = ".blockyard/run.yaml/journal.jsonl";
    write({
      [journal]: read(journal).replace(/"job_id":"\d+"/g, `"job_id":"${other}"`),
      ".blockyard/run.yaml/status.json": "",
    });
    expect((await blockyard(["cancel", "run.yaml"])).exitCode).toBe(0);
    expect(await ids()).toEqual([other]);
  });
});

test("a detached run tells the terminal that the scheduler refused it, and otherwise outlives its login", async () => {
  const refused = project(gated(executor(1).replace("pinned", "nowhere"), 2));
  const { exitCode, stderr } = await refused.blockyard([...RUN, "--detach"]);
  expect(stderr).toContain("nowhere");
  expect(exitCode).not.toBe(0);

  const { dir, run, write, blockyard } = project(gated(executor(1), 3));
  const hungUp = await run(["setsid", "--wait", "bash", "-c", "blockyard run run.yaml --detach && kill -HUP 0"]);
  expect(hungUp.stderr).toContain("Detached as process");
  onTestFinished(async () => void (await blockyard(["cancel", "run.yaml"])));
  await untilBegun(dir, 2);
  write({ go: "" });
  expect((await blockyard(["status", "run.yaml", "--watch"])).exitCode).toBe(0);
  await expectNoJobs();
});
