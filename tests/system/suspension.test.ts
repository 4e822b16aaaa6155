import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { gated, slurmRunFile } from "../slurm/programs.js";
import { asRoot, expectNoJobs, type Project, project, queue } from "./helpers.js";

const begun = ({ dir }: Project): string[] => readdirSync(dir).filter((name) => name.startsWith("begun"));

async function control(action: "suspend" | "resume"): Promise<void> {
  const [job] = await queue();
  expect((await asRoot("login", ["scontrol", action, job?.id ?? ""])).exitCode).toBe(0);
}

test("a job suspended past heartbeat_timeout, its task's walltime and its own is waited for, and said to be suspended", async () => {
  const executor = { provider: { cores_per_node: 1, walltime: "1m" } };
  const tasks = { work: { run: `${gated("go")}; echo $BLOCKYARD_ATTEMPT >attempt`, resources: { walltime: "40s" } } };
  const here = project({ "run.json": slurmRunFile(executor, tasks, { heartbeat_timeout: "6s" }) });
  const status = async () => JSON.parse((await here.blockyard(["status", "run.json", "--json"])).stdout);
  const running = here.blockyard(["run", "run.json"]);
  await expect.poll(() => begun(here)).toHaveLength(1);
  await control("suspend");
  await expect.poll(async () => (await status()).blocks.active).toMatchObject([{ state: "suspended" }]);
  // Blocks are read from the journal at once, but an executor's line waits for the coordinator's next snapshot.
  await expect.poll(async () => (await here.blockyard(["status", "run.json"])).stdout).toContain("1 block suspended");
  const sinceStartMs = ({ at_ms, blocks }) => at_ms - blocks.active[0].started_at_ms;
  await expect.poll(async () => sinceStartMs(await status()), { interval: 2000 }).toBeGreaterThan(62_000);

  await control("resume");
  await expect.poll(async () => (await status()).blocks.active).toMatchObject([{ state: "running" }]);
  here.write({ go: "" });
  const { exitCode, stderr } = await running;
  expect(exitCode, stderr).toBe(0);
  expect(stderr).toContain("The scheduler has suspended block 1");
  expect([here.read("attempt"), begun(here).length, (await status()).blocks.submitted]).toEqual(["1\n", 1, 1]);
  await expectNoJobs();
});

test("Ctrl-C ends a suspended job", async () => {
  const tasks = { work: { run: gated("never") } };
  const here = project({ "run.json": slurmRunFile({ provider: { cores_per_node: 1 } }, tasks) });
  const running = here.blockyard(["run", "run.json"]);
  await expect.poll(() => begun(here)).toHaveLength(1);
  await control("suspend");
  running.kill("SIGINT");
  expect((await running).exitCode).toBe(130);
  await expectNoJobs();
});
