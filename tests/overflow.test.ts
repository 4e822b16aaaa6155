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
