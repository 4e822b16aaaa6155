import { expect, test } from "vitest";
import { scriptedHost } from "../../core/test/providers/helpers.js";
import { askGrant } from "../src/grant.js";

const squeue = { stdout: "43|PENDING|1|9:00:00|OK\n42|RUNNING|2|1:00:00|NO\n" };
const details = (jobId: number, gres: string[]): string =>
  `JobId=${jobId} JobName=x\n${gres.map((each, i) => `     Nodes=n${i} CPU_IDs=0-3 Mem=0 GRES=${each}\n`).join("")}`;

test.each([
  [["gpu:a100:2(IDX:0-1)", "gpu:a100:2(IDX:1,3)"], 2],
  [["gpu:a100:2(IDX:0-1)", ""], undefined],
])("nodes with %j have %s GPUs each, whatever the job's siblings have", async (gres, gpusPerNode) => {
  const host = scriptedHost({ squeue, scontrol: { stdout: details(43, ["gpu:8"]) + details(42, gres) } });
  expect(await askGrant(host, "42")).toEqual({ nodes: 2, exclusive: true, remainingMs: 3_600_000, gpusPerNode });
});

test("a site that hides scontrol still gives the job's nodes and time", async () => {
  expect(await askGrant(scriptedHost({ squeue }), "42")).toEqual({ nodes: 2, exclusive: true, remainingMs: 3_600_000 });
});

test("a job that is not running is refused", async () => {
  await expect(askGrant(scriptedHost({ squeue }), "43")).rejects.toThrow("names job 43, which is not running");
});
