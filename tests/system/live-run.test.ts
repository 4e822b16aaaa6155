import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { asRoot, expectNoJobs, project, type Running, userPath } from "./helpers.js";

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
