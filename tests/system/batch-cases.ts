// What a user does in the same way on Grid Engine and on HTCondor.
import { join } from "node:path";
import { expect, test } from "vitest";
import { blocksOf, kill, linesOf } from "../recovery-scenarios.js";
import { homes, jobIds, type Project, project, userPath } from "./helpers.js";
import { scheduler } from "./queues.js";
import { gatedTasks, laptop, numbers, openGate } from "./ssh-helpers.js";

export const RUN: readonly string[] = ["run", "run.yaml", "--json"];

/** A project whose run.yaml has one executor of this cluster's scheduler. */
export function runFile(provider: object, tasks: object = { work: { run: "true" } }): Project {
  const cluster = { provider: { type: scheduler, cores_per_node: 1, poll_interval: "500ms", ...provider } };
  return project({ "run.yaml": JSON.stringify({ executors: { cluster }, tasks }) });
}

/** Expects a run to fail with these words after at most `most` submissions, and to leave no job. */
export async function expectFailure(here: Project, words: RegExp, most = 1): Promise<void> {
  const { exitCode, stderr } = await here.blockyard(RUN);
  expect(stderr).toMatch(words);
  expect(exitCode).not.toBe(0);
  expect(blocksOf(here.dir).length).toBeLessThanOrEqual(most);
  expect(await jobIds()).toEqual([]);
}

export function batchCases(): void {
  test("what init writes passes plan --check, and runs", async () => {
    const here = project();
    expect((await here.blockyard(["init"])).stdout).toContain(`for ${scheduler}`);
    const check = await here.blockyard(["plan", "blockyard.yaml", "--check"]);
    expect(check.exitCode, check.stdout + check.stderr).toBe(0);
    expect(await jobIds(true)).toEqual([]);
    here.write({ "blockyard.yaml": here.read("blockyard.yaml").replace("walltime: 30m", "poll_interval: 500ms") });
    const run = await here.blockyard(["run", "blockyard.yaml"]);
    expect(run.exitCode, run.stderr).toBe(0);
    expect(here.read("results/total.txt")).toBe("385\n");
  });

  test("init --executors describes the nodes over SSH, and exec runs on them", async () => {
    const here = laptop();
    const env = { XDG_CONFIG_HOME: here.dir };
    const init = await here.blockyard(["init", "--executors", "far", "--ssh", "login"], { env });
    expect(init.stdout, init.stderr).toContain(`${scheduler} on login`);
    const saved = here.read("blockyard/far.yaml");
    expect(saved).toMatch(/^ +cores_per_node: 4 /m);
    here.write({ "blockyard/far.yaml": saved.replace(/walltime: 1h/, "poll_interval: 500ms") });
    const exec = await here.blockyard(["exec", "--executors", "far", "--", "sh", "-c", "hostname; echo $HOME"], {
      env,
    });
    expect(exec.stdout, exec.stderr).toMatch(new RegExp(`^n[12]\n${homes.login}$`));
    expect(await jobIds()).toEqual([]);
  });

  test("over SSH, a new coordinator takes back the job and its running tasks", async () => {
    const here = laptop();
    here.describe(gatedTasks(2), { provider: { type: scheduler } });
    const first = here.blockyard(["run", "run.json"]);
    await expect.poll(() => here.remoteLines("started")).toEqual(numbers(2));
    await kill(first);
    const second = here.blockyard(["run", "run.json", "--json"]);
    openGate(here);
    const { stdout, stderr } = await second;
    expect(JSON.parse(stdout), stderr).toMatchObject({ tasks: { succeeded: 2 } });
    expect(here.remoteLines("started")).toEqual(numbers(2));
    expect(await jobIds()).toEqual([]);
  });

  test("a task is warned before the wall time ends its job, and carries on in the next", async () => {
    const run = `[[ ! -e warned ]] || exit 0; trap 'echo $((BLOCKYARD_DEADLINE - EPOCHSECONDS)) >warned; exit 1' TERM
      sleep 600 & wait`;
    const here = runFile({ walltime: "20s" }, { work: { run, checkpoint: { before: "6s" } } });
    const { exitCode, stderr } = await here.blockyard(RUN);
    expect(exitCode, stderr).toBe(0);
    expect(Number(linesOf(here.dir, "warned")[0])).toBeGreaterThan(0);
    expect(blocksOf(here.dir)).toHaveLength(2);
  });

  test("where the history of jobs cannot be read, a run says so once and completes", async () => {
    const program = scheduler === "htcondor" ? "condor_history" : "qacct";
    const here = runFile({});
    expect((await here.blockyard(RUN)).stderr).not.toContain(program);
    here.write({ [`bin/${program}`]: "#!/bin/sh\necho 'Permission denied' >&2\nexit 1\n" });
    await here.run(["chmod", "+x", `bin/${program}`]);
    const env = { PATH: `${here.dir}/bin:${userPath}:/usr/sbin` };
    const { exitCode, stderr } = await here.blockyard([...RUN, "--run-dir", "again"], { env });
    expect(exitCode, stderr).toBe(0);
    expect(stderr.split(`${program} does not work here`), stderr).toHaveLength(2);
    expect(await jobIds()).toEqual([]);
  });

  test("a folder that the nodes lack is reported in the scheduler's words, and its job removed", async () => {
    // Each host has its own /dev/shm, which lasts as long as the command.
    const here = runFile({});
    const script = `cp ${join(here.dir, "run.yaml")} /dev/shm && cd /dev/shm && blockyard run run.yaml`;
    const { exitCode, stderr } = await here.run(["sh", "-c", script]);
    expect(stderr).toMatch(/\/dev\/shm.*No such file or directory.*file system/s);
    expect(exitCode).not.toBe(0);
    expect(await jobIds()).toEqual([]);
  });
}
