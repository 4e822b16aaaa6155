import { expect, test } from "vitest";
import { scriptedHost } from "../../core/test/providers/helpers.js";
import { askGrant } from "../src/grant.js";

const squeue = { stdout: "43|PENDING|1|9:00:00|OK\n42|RUNNING|2|1:00:00|NO\n" };
const GRANT = { nodes: 2, exclusive: true, remainingMs: 3_600_000, suspended: false, notices: [] };
const details = (jobId: number, gres: string[]): string =>
  `JobId=${jobId} JobName=x\n${gres.map((each, i) => `     Nodes=n${i} CPU_IDs=0-3 Mem=0 GRES=${each}\n`).join("")}`;

test.each([
  [["gpu:a100:2(IDX:0-1)", "gpu:a100:2(IDX:1,3)"], 2],
  [["gpu:a100:2(IDX:0-1)", ""], undefined],
])("nodes with %j have %s GPUs each, whatever the job's siblings have", async (gres, gpusPerNode) => {
  const host = scriptedHost({ squeue, scontrol: { stdout: details(43, ["gpu:8"]) + details(42, gres) } });
  expect(await askGrant(host, "42")).toEqual({ ...GRANT, gpusPerNode });
});

test("a site that hides scontrol still gives the job's nodes and time", async () => {
  expect(await askGrant(scriptedHost({ squeue }), "42")).toEqual({ ...GRANT });
});

test("a job that is not running is refused", async () => {
  await expect(askGrant(scriptedHost({ squeue }), "43")).rejects.toThrow("names job 43, which is not running");
});

test.each([
  ["OverSubscribe=NO Exclusive=NO", false],
  ["OverSubscribe=NO Exclusive=USER", false],
  ["OverSubscribe=NO Exclusive=NODE", true],
  ["OverSubscribe=NO Contiguous=0", true],
])("a job with %s has whole nodes: %s", async (fields, exclusive) => {
  const host = scriptedHost({ squeue, scontrol: { stdout: `JobId=42 JobName=x\n   ${fields}\n` } });
  expect(await askGrant(host, "42")).toMatchObject({ exclusive });
});

test("without scontrol, a shared job of Slurm 26.05 is still known to be shared", async () => {
  const host = scriptedHost({ squeue: [squeue, { stdout: "NO                  \n" }] });
  expect(await askGrant(host, "42")).toMatchObject({ exclusive: false });
});

test("a suspended job still has its grant, and a field that cannot be read costs only itself", async () => {
  const host = scriptedHost({
    squeue: { stdout: "42|SUSPENDED|1K|soon|OK\n" },
    scontrol: { stdout: "JobId=42 JobName=x\n   NumNodes=1024 NumCPUs=1024\n" },
  });
  expect(await askGrant(host, "42")).toMatchObject({
    nodes: 1024,
    suspended: true,
    notices: [expect.stringContaining('"soon"')],
  });
});

test.each([{ stderr: "squeue: error: Invalid user: 4242" }, { stdout: "42 RUNNING 2" }])(
  "%j does not mean that the job is over",
  async (answer) => {
    await expect(askGrant(scriptedHost({ squeue: answer }), "42")).rejects.toMatchObject({
      code: "SCHEDULER_UNAVAILABLE",
    });
  },
);

test("a job whose end was moved has the time until that end, not what its limit in minutes leaves", async () => {
  const local = new Date(Date.now() + 30_000 - new Date().getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  const host = scriptedHost({
    squeue: { stdout: "42|RUNNING|1|1:58|OK\n" },
    scontrol: { stdout: `JobId=42 JobName=x\n   EndTime=${local} Deadline=N/A\n` },
  });
  expect((await askGrant(host, "42")).remainingMs).toBeLessThanOrEqual(30_000);
});
