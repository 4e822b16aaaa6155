import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { readSnapshot } from "@blockyard/journal";
import { expect, test } from "vitest";
import { standInPbs } from "../packages/providers-pbs/test/stand-in.js";
import { cliPath, expectNoProcesses, processesOf, runCli, tempDir, writeFiles } from "./helpers.js";
import { json, local, project } from "./recovery-project.js";
import { blocksOf, gated, linesOf, runDirIn, untilBegun } from "./recovery-scenarios.js";

const REACH = "address: 127.0.0.1, oversubscribe: true";

test("inside a stand-in PBS job, a killed run's allocation block is taken back, and its tasks go on", async () => {
  const pbs = standInPbs();
  const dir = tempDir(gated(`{ provider: { type: allocation, ${REACH} } }`, 3));
  const run = `'${process.execPath}' '${cliPath}' run run.yaml --json`;
  const header = "#!/bin/bash\n#PBS -l select=2:ncpus=1,place=scatter\n#PBS -l walltime=00:10:00";
  writeFiles(dir, { "job.sh": `${header}\ncd "$PBS_O_WORKDIR"; PATH=$PBS_O_PATH\n${run}\n${run} >summary.json\n` });
  execFileSync("qsub", ["-f", "job.sh"], { cwd: dir });
  await untilBegun(dir, 2);
  process.kill(readSnapshot(runDirIn(dir))?.coordinator.pid as number, "SIGKILL");

  const adopted = { coordinator: { number: 2 }, tasks: { running: 2 } };
  await expect.poll(() => readSnapshot(runDirIn(dir))).toMatchObject(adopted);
  writeFiles(dir, { go: "" });
  await expect.poll(() => pbs.jobs()).toMatchObject([{ state: "F" }]);
  const summary = JSON.parse(readFileSync(join(dir, "summary.json"), "utf8"));
  expect(summary).toMatchObject({ tasks: { succeeded: 3 }, blocks: { submitted: 1 } });
  expect(linesOf(dir, "began.log").sort()).toEqual(["1", "2", "3"]);
  await expectNoProcesses(dir);
});

test("SIGTERM to the run and then to its group, as from `timeout`, leaves no job though a submit is under way", async () => {
  const pbs = standInPbs();
  const dir = tempDir(gated(`{ provider: { type: pbs, cores_per_node: 2, poll_interval: 500ms, ${REACH} } }`, 2));
  const hold = `touch '${dir}/submitted'; until [ -e '${dir}/answer' ]; do sleep 0.1; done`;
  writeFiles(dir, { "bin/qsub": `#!/bin/sh\nid=$('${pbs.bin}/qsub' "$@")\n${hold}\necho "$id"\n` });
  // The second signal can reach a command that is just being started, before it has left the group.
  const dieOnce = `mkdir '${dir}/died' 2>/dev/null && kill -TERM $$`;
  writeFiles(dir, { "bin/qdel": `#!/bin/sh\n${dieOnce}\nexec '${pbs.bin}/qdel' "$@"\n` });
  const env = { PATH: `${dir}/bin:${process.env.PATH}` };
  const running = runCli(["run", "run.yaml"], dir, { env, detached: true });
  await expect.poll(() => existsSync(join(dir, "submitted"))).toBe(true);
  for (const pid of [running.pid as number, -(running.pid as number)]) process.kill(pid, "SIGTERM");
  writeFiles(dir, { answer: "" });

  const { exitCode, stderr } = await running;
  expect(exitCode, stderr).toBe(130);
  expect(existsSync(join(dir, "died"))).toBe(true);
  expect(blocksOf(dir), stderr).toMatchObject([{ state: "ended", jobId: pbs.jobs()[0]?.id }]);
  await expect.poll(() => pbs.jobs()).toMatchObject([{ state: "F" }]);
  await expectNoProcesses(dir);
});

test("a task whose manager is killed does not start again until its first attempt has gone", async () => {
  // It takes no notice of SIGTERM, so it lasts for as long as the guardian allows.
  const run =
    "trap '' TERM; exec 7>lock; flock -n 7 || echo twice >>began; nap=600; [[ ! -e killed ]] || nap=0; echo once >>began; sleep $nap";
  const { dir, blockyard } = project({
    "run.yaml": `executors: { cpu: ${local(2)} }\ntasks: { stubborn: { run: "${run}" } }`,
  });
  const running = blockyard("run", "--json");
  await expect.poll(() => linesOf(dir, "began")).toEqual(["once"]);
  writeFiles(dir, { killed: "" });
  const manager = processesOf(dir).find(({ command }) => /^\S*node .*--block \S+$/.test(command));
  process.kill(manager?.pid as number, "SIGKILL");
  expect(await json(running)).toMatchObject({ outcome: "succeeded" });
  expect(linesOf(dir, "began")).toEqual(["once", "once"]);
  await expectNoProcesses(dir);
});
