import { cpSync, mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { root } from "../helpers.js";
import { homes, queue } from "./helpers.js";
import { type Laptop, laptop, sshConfig } from "./ssh-helpers.js";

/** On the laptop only, so the nodes have neither the package nor cloudpickle. */
const installed = join(mkdtempSync(join(homes.laptop, "python-")), "site-packages");
const env = { PYTHONPATH: installed };

beforeAll(async () => {
  await execa("/usr/bin/python3", ["-m", "pip", "install", "--quiet", "--target", installed, "cloudpickle"]);
  cpSync(join(root, "python/blockyard"), join(installed, "blockyard"), { recursive: true });
  await execa(process.execPath, [join(root, "scripts/standalone.mjs"), join(installed, "blockyard/engine")]);
  await execa("chmod", ["-R", "a+rX", join(installed, "..")]);
});

function providerOf({ workDir }: Laptop, ssh: object = { host: "login" }): object {
  return { type: "slurm", cores_per_node: 2, poll_interval: "500ms", ssh: { ...ssh, workdir: workDir } };
}

test("from the laptop, a NumPy loop grows and shrinks its blocks, survives a segfault, and runs mpi4py on two nodes", async () => {
  const here = laptop({
    "adaptive.py": readFileSync(new URL("fixtures/adaptive.py", import.meta.url)),
    "landscape.py": "def heights(points, peak):\n    return -((points - peak) ** 2).sum(axis=1)\n",
  });
  const provider = providerOf(here);
  const executors = {
    narrow: { provider, scaling: { max_blocks: 3, idle_timeout: "2s" } },
    wide: { provider: { ...provider, partition: "pinned", nodes_per_block: 2, mpi: { launcher: "openmpi" } } },
  };
  const { exitCode, stdout, stderr } = await here.run(["python3", "adaptive.py", JSON.stringify(executors)], { env });
  expect(exitCode, stderr).toBe(0);
  const { ranks, submitted, ...seen } = JSON.parse(stdout);
  expect(seen).toEqual({ blocks: [3, 1, 3, 1], best: [0.3, -0.7], failed: { 50: "WORKER_CRASHED" }, sum: 4900 });
  expect(ranks.toSorted()).toEqual(["p1", "p1", "p2", "p2"].map((node) => [node, [6, 12]]));
  expect(submitted).toBeLessThanOrEqual(8);
  await here.expectNothingLeft();
}, 300_000);

test("a program answers for its key's passphrase, and leaves no job, running or queued, when it is killed", async () => {
  const config = sshConfig("IdentityFile id", "IdentitiesOnly yes");
  const here = laptop({ config, id: readFileSync(join(homes.laptop, ".ssh/id_ed25519")) });
  expect((await here.run(["sh", "-ec", "chmod 600 id; ssh-keygen -p -N secret -f id"])).exitCode).toBe(0);
  const provider = providerOf(here, { host: "far", config_file: "config" });
  const executors = {
    now: { provider },
    later: { provider: { ...provider, scheduler_options: ["--begin=now+1hour"] } },
  };
  const source = `import json, sys, time, blockyard
pool = blockyard.Executor(json.loads(sys.argv[1]), ssh_prompt=lambda question: print(question, flush=True) or "secret")
[future.result() for future in [pool.options(executor=name).submit(time.sleep, 999) for name in ("now", "later")]]`;
  const running = here.run(["python3", "-c", source, JSON.stringify(executors)], { env });
  await expect.poll(async () => (await queue()).map(({ state }) => state).sort()).toEqual(["PENDING", "RUNNING"]);
  running.kill("SIGKILL");
  expect((await running).stdout).toMatch(/passphrase/i);
  await expect.poll(() => queue()).toEqual([]);
  await here.expectNothingLeft();
});

test("a Python program uploads and downloads between its tasks", async () => {
  const here = laptop({ "in.txt": "abc" });
  const source = `import json, pathlib, sys, blockyard
with blockyard.Executor(json.loads(sys.argv[1])) as pool:
    sent = pool.upload(pathlib.Path("in.txt"))
    pool.run("tr a-z A-Z <in.txt >out.txt").result()
    print(json.dumps([sent, pool.download("out.txt", executor="far"), pool.upload()["files"]]))`;
  const executors = JSON.stringify({ far: { provider: providerOf(here) } });
  const { stdout, stderr } = await here.run(["python3", "-c", source, executors], { env });
  const copied = { files: 1, bytes: 3, unchanged: 0 };
  expect(JSON.parse(stdout || "null"), stderr).toEqual([copied, copied, 0]);
  expect(here.read("out.txt")).toBe("ABC");
});
