import { describe, expect, test } from "vitest";
import { scriptedHost } from "../../core/test/providers/helpers.js";
import { capture } from "./captures.js";
import { job, providerOf, requested } from "./helpers.js";

const SQUEUE = "squeue --noheader --me --all --states=all";
const STATUS = `${SQUEUE} '--Format=JobID:|,State:|,exit_code:|,Reason:'`;
const IDS = ["1", "2", "3", "4", "5", "6", "7", "8", "9"];

describe.each(["22.05", "24.11", "26.05"])("what Slurm %s answered", (release) => {
  const said = (command: string) => capture(`slurm-${release}`, command);

  test("every state and exit code is read", async () => {
    const host = scriptedHost({ squeue: said(`${STATUS} --jobs=${IDS}`) });
    expect(await providerOf().status(host, IDS)).toEqual([
      { type: "gone", end: "completed", exitCode: 0 },
      { type: "gone", end: "failed", exitCode: 3 },
      { type: "gone", end: "failed", exitCode: 137 },
      { type: "running" },
      { type: "suspended" },
      { type: "queued", reason: "JobHeldUser" },
      { type: "queued", reason: expect.stringContaining("PartitionTimeLimit"), never: true },
      { type: "gone", end: "cancelled" },
      { type: "gone", end: "failed", exitCode: 181 },
    ]);
  });

  test.each([[["9999"]], [["9998", "9999"]]])("forgotten jobs are gone: %j", async (ids) => {
    const host = scriptedHost({ squeue: said(`${STATUS} --jobs=${ids}`) });
    expect(await providerOf().status(host, ids)).toEqual(ids.map(() => ({ type: "gone" })));
  });

  test("a job is found by its name", async () => {
    const host = scriptedHost({ squeue: said(`${SQUEUE} --name=runs '--format=%i|%j'`) });
    expect(await providerOf().find(host, "runs")).toEqual(["4"]);
  });

  test("nodes are sized, and a partition of whole nodes is recognised", async () => {
    const sinfo = said("sinfo --noheader --exact '--format=%P|%c|%z|%m|%G|%l|%h|%f'");
    const scontrol = said("scontrol --oneliner show partition");
    const discover = (partition: string) => {
      const stdout = sinfo.stdout.match(new RegExp(`^${partition}.*\n`, "gm"))?.join("");
      return providerOf({ partition, cores_per_node: 1 }).discover?.(
        scriptedHost({ sinfo: { stdout }, scontrol, sacct: {} }),
      );
    };
    expect(await discover("shared")).toMatchObject({ largest: { memoryMb: 64_000 }, notices: [] });
    expect((await discover("whole"))?.notices).toEqual([expect.stringMatching(/^3 cores of each node's 4 will idle/)]);
  });

  test.each(["-p nope", "--mem=999G"])("%s is rejected", async (flags) => {
    const host = scriptedHost({ sbatch: said(`sbatch --parsable -o /dev/null ${flags} --wrap true`) });
    expect(await providerOf().submit(host, job)).toMatchObject({ type: "rejected" });
  });
});

test.each(["22.05", "24.11"])("a user whom Slurm %s cannot look up has not lost their jobs", async (release) => {
  const host = scriptedHost({ squeue: capture(`slurm-${release}`, `${STATUS} --jobs=4`) });
  const unknown = { type: "unknown", message: "squeue: error: Invalid user: 4243" };
  expect(await providerOf().status(host, ["4"])).toEqual([unknown]);
  expect(await providerOf().status(host, ["4", "5"])).toEqual([unknown, unknown]);
  await expect(providerOf().find(host, job.tag)).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
});

test.each(["-s", "--exclusive=user", "--exclusive=topo"])(
  "%s replaces --exclusive, and gives no whole node",
  (given) => {
    const provider = providerOf({ scheduler_options: [given] });
    expect(requested(provider)).not.toContain("--exclusive");
    expect(provider.layout.exclusive).toBe(false);
  },
);

test("one QOS's limit does not condemn a job that names two", async () => {
  const host = scriptedHost({ squeue: { stdout: "7|PENDING|0:0|QOSMinGRES" } });
  expect(await providerOf({ qos: "a,b" }).status(host, ["7"])).toEqual([{ type: "queued", reason: "QOSMinGRES" }]);
});

test.each(["cpu=4,gres/gpu=2", "gres/gpu:a100=2,license/x=1,cpu=4", "cpu:4,gres:gpu:2"])(
  "--tres-per-task=%s sizes the block",
  (list) => {
    const provider = providerOf({ scheduler_options: [`--tres-per-task=${list}`] });
    expect(provider.layout).toMatchObject({ exclusive: false, hints: { cores: 4, gpus: 2 } });
    expect(requested(provider).join(" ")).not.toMatch(/--cpus-per-task|--gres/);
    expect(() => providerOf({ scheduler_options: [`--tres-per-task=${list}`, "-n2"] })).toThrow(/only one task's GPUs/);
  },
);
