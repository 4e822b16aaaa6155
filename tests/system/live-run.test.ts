import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { processesOf } from "../helpers.js";
import { asRoot, expectNoJobs, project, queue, type Running, userPath } from "./helpers.js";
import { laptop, openGate } from "./ssh-helpers.js";

const WAIT = "until [ -e go ]; do sleep 0.1; done";

function heard(running: Running): () => string {
  let text = "";
  running.stdout?.on("data", (bytes) => {
    text += bytes;
  });
  return () => text;
}

async function listed(running: Running): Promise<Record<string, unknown>[]> {
  const { exitCode, stdout, stderr } = await running;
  expect(exitCode, stderr).toBe(0);
  return stdout.split("\n").flatMap((line) => (line ? JSON.parse(line) : []));
}

test("a run is seen and steered from another login node, which shares only the run directory", async () => {
  const provider = { type: "slurm", cores_per_node: 2, nodes_per_block: 2, poll_interval: "500ms" };
  const tasks = {
    ranks: { run: `sh -c 'echo "rank on $(hostname)"; ${WAIT}; echo done'`, resources: { processes: 3 } },
    alone: { run: `echo alone; ${WAIT}` },
  };
  const here = project({ "run.json": JSON.stringify({ executors: { cpu: { provider } }, tasks }) });
  const run = here.blockyard(["run", "run.json"]);
  const running = (): Promise<unknown[]> => listed(here.blockyard(["tasks", "run.json", "--running", "--json"]));
  await expect.poll(running).toHaveLength(2);

  // The cluster's hosts share /tmp, so the folder of the coordinator's socket is hidden from this one.
  const { socket } = JSON.parse(readFileSync(join(here.dir, ".blockyard/run.json/control/1/address.json"), "utf8"));
  const script = `mount -t tmpfs none "$(dirname "$1")"; cd "$2"; shift 2
    exec setpriv --reuid=hpc --regid=hpc --clear-groups env -i PATH=${userPath} blockyard "$@"`;
  const there = (command: string, ...args: string[]): Running =>
    asRoot("p2", ["bash", "-ec", script, "bash", socket, here.dir, command, "run.json", ...args]);

  expect(await listed(there("tasks", "--json"))).toMatchObject([
    { key: "ranks", state: "running" },
    { key: "alone", state: "running" },
  ]);
  const following = there("logs", "ranks", "--follow", "--stdout");
  await expect.poll(heard(following)).toMatch(/^(rank on n\d\n){3}$/);
  expect((await there("cancel", "alone")).stdout).toBe("Cancelled 1 running task: alone.");
  here.write({ go: "" });
  expect(await following).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(/\ndone\ndone\ndone$/) });
  expect(await run).toMatchObject({ exitCode: 1, stdout: expect.stringContaining("1 succeeded, 1 cancelled") });
  await expectNoJobs();
});

test("a detached run is seen, mended and enlarged from the laptop, and all of it survives a kill", async () => {
  const here = laptop({ "rows.csv": "id,dose\nc,bad\na,1\nb,2\nd,4\n" });
  const run = `echo "$id=$dose" >>started; [ "$dose" != bad ]; echo "began $id"; ${WAIT}; echo "ended $id"`;
  const tasks = { fit: { run, table: "rows.csv", key: ["id"] } };
  here.describe(tasks, { scaling: { max_blocks: 1 } });
  const cli = (command: string, ...args: string[]): Running => here.blockyard([command, "run.json", ...args]);
  const states = async (): Promise<string[]> =>
    (await listed(cli("tasks", "--json"))).map(({ key, state }) => `${key} ${state}`);
  const pidsOf = (command: string): number[] =>
    processesOf(here.workDir).flatMap((one) => (one.command.includes(`cli.mjs ${command} `) ? [one.pid] : []));
  const started = (): string => here.remoteLines("started").join(" ");

  expect(await cli("run", "--detach", "--keep")).toMatchObject({ exitCode: 0 });
  await expect.poll(started).toBe("a=1 b=2 c=bad");
  expect(await states()).toEqual(["fit[id=c] failed", "fit[id=a] running", "fit[id=b] running", "fit[id=d] waiting"]);

  const following = cli("logs", "fit[id=a]", "--follow", "--stdout");
  await expect.poll(heard(following)).toBe("began a\n");
  expect(pidsOf("logs")).toHaveLength(1);
  following.kill("SIGINT");
  await following;
  await expect.poll(() => pidsOf("logs")).toEqual([]);
  expect((await cli("cancel", "fit[id=b]")).stdout).toBe("Cancelled 1 running task: fit[id=b].");

  here.write({ "rows.csv": "id,dose\nc,3\na,1\nb,2\nd,4\ne,5\n" });
  here.describe(tasks, { scaling: { max_blocks: 2 } });
  const reloaded = await cli("reload");
  expect(reloaded.stdout, reloaded.stderr).toMatch(/Added 1 task: fit\[id=e\].*fit\[id=c\].*max_blocks/s);
  await expect.poll(started).toBe("a=1 b=2 c=3 c=bad d=4 e=5");
  const jobs = (await queue()).map(({ id }) => id);
  expect(jobs).toHaveLength(2);

  process.kill(pidsOf("run")[0] as number, "SIGKILL");
  expect(await cli("run", "--detach")).toMatchObject({ exitCode: 0 });
  const again = cli("logs", "fit[id=e]", "--follow", "--stdout");
  await expect.poll(heard(again)).toBe("began e\n");
  // As with a failure, a new `run` takes the cancelled task to be still to do.
  const running = ["c", "a", "b", "d", "e"].map((id) => `fit[id=${id}] ${id === "b" ? "waiting" : "running"}`);
  expect(await states()).toEqual(running);
  expect((await queue()).map(({ id }) => id)).toEqual(jobs);
  openGate(here);
  expect(await again).toMatchObject({ exitCode: 0, stdout: "began e\nended e" });
  expect(await cli("status", "--watch")).toMatchObject({ exitCode: 0 });
  expect(started()).toBe("a=1 b=2 b=2 c=3 c=bad d=4 e=5");
  await here.expectNothingLeft();
});
