import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { gated } from "../slurm/programs.js";
import { expectNoJobs, project, queue, slurm } from "./helpers.js";

test("work overflows from a full partition, whose queued job is cancelled while the tasks run elsewhere", async () => {
  const provider = { type: "slurm", cores_per_node: 2, poll_interval: "300ms", oversubscribe: true };
  const here = project({
    "run.json": JSON.stringify({
      executors: {
        full: { provider: { ...provider, partition: "pinned" }, scaling: { overflow_after: "2s" } },
        spare: { provider, scaling: { max_blocks: 3 } },
      },
      tasks: { md: { run: gated("go"), matrix: { i: [1, 2] }, executor: ["full", "spare"] } },
    }),
  });
  const hog = await slurm(
    ..."sbatch --parsable -p pinned -N 2 --exclusive -o /dev/null --wrap".split(" "),
    "sleep 600",
  );
  const ours = async (): Promise<string[]> => (await queue()).flatMap(({ id, state }) => (id === hog ? [] : state));
  await expect.poll(() => queue()).toMatchObject([{ state: "RUNNING" }]);

  const running = here.blockyard(["run", "run.json", "--json"]);
  await expect.poll(() => readdirSync(here.dir).filter((name) => name.startsWith("begun-go-n"))).toHaveLength(2);
  await expect.poll(ours).toEqual(["RUNNING"]);
  here.write({ go: "" });
  const { exitCode, stdout, stderr } = await running;
  expect(exitCode, stderr).toBe(0);
  const { blocks } = JSON.parse(stdout);
  expect(blocks.submitted).toBe(2);
  expect(blocks.recently_ended).toContainEqual(
    expect.objectContaining({ executor: "full", reason: "no longer needed" }),
  );
  await slurm("scancel", hog);
  await expectNoJobs();
});
