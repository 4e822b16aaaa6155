import type { ThisNode } from "@blockyard/core/providers";
import { expect, test } from "vitest";
import type { Answer } from "../../core/test/providers/helpers.js";
import { allocation } from "../src/grant.js";
import { capture, replaying } from "./helpers.js";

const FLUX_URI = "local:///tmp/flux/local-0";
const GUEST = { "id -u": { stdout: "1000\n" } };
const ENDED = { "flux getattr security.owner": capture("getattr without a broker") };

const hostWith = (answers: Record<string, Answer>) => replaying({ "id -u": { stdout: "0\n" }, ...answers });
const inspect = (answers: Record<string, Answer>, env = {}) =>
  allocation.inspect(hostWith(answers), { FLUX_URI, ...env }, { isFirst: true });
const nodes = async (answers: Record<string, Answer>, env: object) =>
  (await allocation.listNodes({ host: hostWith(answers), env } as unknown as ThisNode))?.nodes;

test("an instance gives its nodes, and its time if it has a limit", async () => {
  expect(await inspect({})).toMatchObject({ name: "The Flux instance", nodes: 4, remainingMs: undefined, notices: [] });
  const job = { "flux job timeleft": { stdout: "18\n" }, "flux getattr jobid": { stdout: "fUafe55\n" } };
  expect(await inspect(job)).toMatchObject({ name: "Flux job fUafe55", remainingMs: 18_000 });
  expect((await inspect({ "flux job timeleft": { exitCode: 1 } })).notices).toEqual([
    expect.stringMatching(/Set walltime/),
  ]);
});

test.each([
  ["the site's instance", GUEST, {}, /not yours/],
  ["an instance that has ended", ENDED, {}, /no Flux instance is running/],
  ["a task of flux run", {}, { FLUX_JOB_ID: "fBTVMCSj" }, /task of Flux job fBTVMCSj/],
])("%s is no allocation", async (_, answers, env, message) => {
  await expect(inspect(answers, env)).rejects.toMatchObject({
    code: "INVALID_CONFIG",
    message: expect.stringMatching(message),
  });
});

test("the nodes are those of the user's instance or job, and never the whole site's", async () => {
  const g1 = { name: "g1", cpus: 16, gpus: 4 };
  expect(await nodes({}, { FLUX_URI })).toEqual([
    ...["n08", "n09", "n10"].map((name) => ({ name, cpus: 8, gpus: 0 })),
    g1,
  ]);
  expect(await nodes(GUEST, { FLUX_URI, FLUX_JOB_ID: "fBTVMCSj" })).toEqual([g1]);
  expect(await nodes(GUEST, { FLUX_URI })).toBeUndefined();
  expect(await nodes(ENDED, { FLUX_URI })).toBeUndefined();
  expect(await nodes({}, {})).toBeUndefined();
});
