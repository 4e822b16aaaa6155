import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeFiles } from "./helpers.js";
import { json, project } from "./recovery-project.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

test.skipIf(!hasSshClient)("this machine and a workstation make one pool, and the files come home", async () => {
  const { configFile, home } = await sshServer();
  const provider = { type: "local", cores_per_node: 1, oversubscribe: true };
  const ssh = { host: "far", config_file: configFile, workdir: "~/work", download: ["done-*"] };
  const run = "touch begun; until [ -e go ]; do sleep 0.05; done; touch done-$i";
  const { dir, blockyard } = project({
    "run.yaml": JSON.stringify({
      executors: { far: { provider: { ...provider, ssh } }, here: { provider } },
      tasks: { work: { run, matrix: { i: [1, 2, 3, 4] }, executor: ["here", "far"] } },
    }),
  });
  const folders = [dir, join(home, "work")];
  const running = blockyard("run", "--json");
  await expect.poll(() => folders.every((folder) => existsSync(join(folder, "begun")))).toBe(true);
  for (const folder of folders) writeFiles(folder, { go: "" });
  expect(await json(running)).toMatchObject({ tasks: { succeeded: 4 }, blocks: { submitted: 2 } });
  expect([1, 2, 3, 4].filter((i) => !existsSync(join(dir, `done-${i}`)))).toEqual([]);
});

test.skipIf(!hasSshClient)("plan and run warn of a task that may not be on the host of one that it needs", async () => {
  const { configFile } = await sshServer();
  const far = { provider: { type: "local", ssh: { host: "far", config_file: configFile } } };
  const executors = { here: {}, beside: {}, far };
  const make = { run: "touch made", outputs: ["made"], executor: "here" };
  const use = { run: "true", needs: ["make"] };
  const sites = { run: "true", matrix: { site: ["here", "far"] }, executor: "$site" };
  const tasks = {
    make,
    count: { run: "true", executor: "here" },
    listed: { ...use, inputs: ["made"], executor: ["here", "far"] },
    undeclared: { ...use, needs: ["count"], executor: ["here", "far"] },
    fixed: { ...use, executor: "far" },
    near: { ...use, executor: ["here", "beside"] },
    values: { ...use, needs: ["count"], executor: "far" },
    each: { ...sites, run: "touch made-$site", outputs: ["made-$site"] },
    alongside: { ...sites, needs: ["each"] },
  };
  const { dir, blockyard } = project({ "run.yaml": JSON.stringify({ executors, tasks }) });
  const warning = "may run on another host than a needed task. Files do not pass between hosts";
  const { stdout, stderr } = await blockyard("plan");
  expect(stdout, stderr).toContain(`Warning: listed, undeclared, fixed ${warning}`);

  writeFiles(dir, { "run.yaml": JSON.stringify({ executors, tasks: { make, anywhere: use } }) });
  const warned = expect.stringContaining(`Warning: anywhere ${warning}`);
  expect(await blockyard("run")).toMatchObject({ exitCode: 0, stderr: warned });
  expect(await blockyard("run")).toMatchObject({ exitCode: 0, stderr: expect.not.stringContaining(warning) });
});
