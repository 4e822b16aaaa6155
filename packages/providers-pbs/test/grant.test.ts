import { expect, test } from "vitest";
import { answering } from "../../core/test/providers/helpers.js";
import { askGrant, grantOf } from "../src/grant.js";
import { capture, full, jobOf } from "./captures.js";

test("a grant adds up the chunks and vnodes of each host", () => {
  const hostsOf = (lines: string) => grantOf(jobOf(lines), 0).hosts;
  const shape = (id: number) => hostsOf(capture("select-place-shapes", full(id)).stdout.replace(/^NCPUS.*\n/, ""));
  expect(shape(1009)).toEqual([{ name: "pbs-n1", cpus: 4 }]);
  expect(shape(1014)).toEqual([{ name: "pbs-n1", cpus: 8 }]);
  expect(shape(1015)).toEqual([
    { name: "pbs-n1", cpus: 2, gpus: 2 },
    { name: "pbs-n2", cpus: 4 },
  ]);
  const sockets = "    exec_host = a.example/0*6\n    exec_vnode = (a[0]:ncpus=4:mem=1048576kb+a[1]:ncpus=2:mem=1gb)\n";
  expect(hostsOf(sockets)).toEqual([{ name: "a", cpus: 6, memoryMb: 2048 }]);
});

test("the time left comes from the start, since the time used is reported late", () => {
  const job = jobOf(
    "    stime = Fri Dec  4 11:00:00 2026\n    Resource_List.walltime = 01:00:00\n    resources_used.walltime = 00:18:00\n",
  );
  expect(grantOf(job, Date.parse("2026-12-04T11:20:00Z")).remainingMs).toBe(40 * 60_000);
  expect(grantOf(jobOf(""), 0).remainingMs).toBeUndefined();
});

test("time for which the job was suspended is not used up", () => {
  const job = jobOf(
    "    stime = Fri Dec  4 11:00:00 2026\n    Resource_List.walltime = 01:00:00\n    resources_used.walltime = 00:18:00\n",
  );
  const minutes = (grantOf(job, Date.parse("2026-12-04T14:00:00Z")).remainingMs ?? 0) / 60_000;
  expect(Math.round(minutes)).toBe(40);
});

const ask = (fields: string) =>
  askGrant(
    answering(() => ({ stdout: `Welcome\nJob Id: 7\n${fields}` })),
    "7",
  );

test("a suspended job still has its grant, and a field that cannot be read costs only itself", async () => {
  expect(await ask(" job_state = S\n exec_host = a/0*4\n exec_vnode = ?\n Resource_List.walltime = 1h")).toMatchObject({
    suspended: true,
    hosts: [{ name: "a", cpus: 4 }],
    notices: [expect.stringContaining('"1h"')],
  });
});

test("a state that is new to us does not mean that the job is over", async () => {
  await expect(ask(" job_state = Z")).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
  await expect(ask(" job_state = E")).rejects.toThrow("not running");
});
