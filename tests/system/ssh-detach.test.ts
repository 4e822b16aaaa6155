import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { processesOf } from "../helpers.js";
import { queue } from "./helpers.js";
import { CLIENTS, cutLink, gatedTasks, type Laptop, laptop, numbers, openGate } from "./ssh-helpers.js";

async function json(here: Laptop, command: string, ...flags: string[]): Promise<object> {
  const { exitCode, stdout, stderr } = await here.blockyard([command, "run.json", "--json", ...flags]);
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout);
}

function coordinators({ workDir }: Laptop): number[] {
  return processesOf(workDir).flatMap(({ pid, command }) => (/cli\.mjs run /.test(command) ? [pid] : []));
}

test.each(CLIENTS)(
  "a run detached with %s finishes while the link is cut, and is fetched afterwards",
  async (client) => {
    const here = laptop({
      "in/offset": "100",
      "rows.csv": "n\n1\n2\n",
      "add.ts": `import { readFileSync } from "node:fs";
      export const add = ({ n }: { n: string }): number => Number(n) + Number(readFileSync("in/offset", "utf8"));`,
    });
    const tasks = { ...gatedTasks(8), add: { call: "./add.ts#add", table: "rows.csv", needs: ["square"] } };
    here.describe(tasks, { ssh: { client, upload: ["in/"], download: ["results/"] }, scaling: { max_blocks: 2 } });
    const detached = await here.blockyard(["run", "run.json", "--detach"]);
    expect(detached.exitCode, detached.stderr).toBe(0);
    expect(detached.stderr).toMatch(/on login\..*blockyard status run.json --watch\n.*blockyard download run.json/s);
    expect(await json(here, "status")).toMatchObject({ state: "running", coordinator: { host: "login" } });
    for (const flags of [[], ["--detach"]]) {
      expect((await here.blockyard(["run", "run.json", ...flags])).stderr).toMatch(/still going on login/);
    }

    const restore = await cutLink();
    expect(here.remoteLines("ended")).toEqual([]);
    openGate(here);
    await expect.poll(() => coordinators(here)).toEqual([]);
    await here.expectNothingLeft();
    expect(existsSync(join(here.dir, "results"))).toBe(false);
    await restore();

    expect(await json(here, "status")).toMatchObject({ outcome: "succeeded", tasks: { succeeded: 10 } });
    expect(await json(here, "download")).toMatchObject({ files: 8 });
    expect([here.read("results/7"), here.remoteLines("started")]).toEqual(["49\n", numbers(8)]);
    const values = (await here.blockyard(["results", "run.json", "add"])).stdout.split("\n");
    expect(values.map((line) => JSON.parse(line).value)).toEqual([101, 102]);
    expect((await here.blockyard(["logs", "run.json", "square", "--where", "i=3", "--stdout"])).stdout).toBe("9");
    expect((await here.blockyard(["report", "run.json"])).stdout).toBe("run.report.html");
    expect(here.read("run.report.html")).toMatch(/<title>[^<]*run\.json.*<\/html>/s);
    await here.expectNothingLeft();
  },
);

test("a run moves to the login node and back, and no task is done twice", async () => {
  const here = laptop({
    "f.ts": 'import { appendFileSync } from "node:fs"; export const f = ({ i }) => appendFileSync("done", `${i}\\n`);',
  });
  const upTo = (to: number): void => here.describe({ note: { call: "./f.ts#f", matrix: { i: { from: 1, to } } } });
  upTo(2);
  await json(here, "run");
  upTo(4);
  await json(here, "run", "--detach");
  expect(await here.blockyard(["status", "run.json", "--watch"])).toMatchObject({ exitCode: 0 });
  upTo(6);
  expect(await json(here, "run")).toMatchObject({ tasks: { succeeded: 6, reused: 4 } });
  expect(here.remoteLines("done")).toEqual(numbers(6));
  expect(await json(here, "status")).toMatchObject({ coordinator: { host: "laptop" } });
  await here.expectNothingLeft();
});

test("a finished run comes home with its results and its blocks' logs", async () => {
  const here = laptop();
  const provider = { worker_init: "echo from the job" };
  here.describe({ one: { run: "echo 1", stdout: "out" } }, { provider, ssh: { download: ["out"] } });
  await json(here, "run", "--detach");
  await here.blockyard(["status", "run.json", "--watch"]);
  await here.expectNothingLeft();
  expect(await json(here, "run")).toMatchObject({ tasks: { reused: 1 } });
  expect(here.read("out")).toBe("1\n");
  expect((await here.blockyard(["logs", "run.json", "--block", "1"])).stdout).toContain("from the job");
});

test("a detached coordinator that was killed is replaced, or its jobs cancelled, from the laptop", async () => {
  const here = laptop();
  here.describe(gatedTasks(2));
  const detachAndKill = async (): Promise<void> => {
    await json(here, "run", "--detach");
    await expect.poll(() => here.remoteLines("started")).toEqual(numbers(2));
    expect(coordinators(here)).toHaveLength(1);
    process.kill(coordinators(here)[0] as number, "SIGKILL");
  };
  await detachAndKill();
  const jobs = await queue();
  expect((await here.blockyard(["run", "run.json"])).stderr).toMatch(/left 1 job.*run run.json --detach/);
  await detachAndKill();
  expect(await queue()).toEqual(jobs);
  expect(await json(here, "cancel")).toEqual({ coordinator_stopped: false, jobs: jobs.map(({ id }) => id) });
  await here.expectNothingLeft();
});

test("a live detached run is cancelled from the laptop, and a refused job is reported before detaching", async () => {
  const here = laptop();
  here.describe(gatedTasks(2), { provider: { partition: "no-such" } });
  const refused = await here.blockyard(["run", "run.json", "--detach"]);
  expect([refused.exitCode === 0, refused.stderr]).toEqual([false, expect.stringContaining("no-such")]);
  here.describe(gatedTasks(2));
  await json(here, "run", "--detach");
  expect(await json(here, "cancel")).toMatchObject({ coordinator_stopped: true });
  await here.expectNothingLeft();
});
