import { join } from "node:path";
import { type Provider, start } from "blockyard";
import { expect, onTestFinished, test } from "vitest";
import { tempDir } from "./helpers.js";

/** A provider whose one job never starts, with some of its methods replaced until `mend` is called. */
async function yardWith(faulty: object) {
  let cancelled = false;
  const sound: Provider = {
    type: "jsub",
    layout: { nodes: 1, hints: { cores: 1 }, pollIntervalMs: 50 },
    render: () => "",
    submit: async () => ({ type: "accepted", jobId: "1" }),
    status: async (_host, ids) => ids.map(() => ({ type: cancelled ? "gone" : "queued" })),
    find: async () => ["1"],
    cancel: async () => {
      cancelled = true;
    },
  };
  const provider = { ...sound, ...faulty };
  const dir = tempDir();
  const yard = await start({ executors: { site: { provider } }, workDir: dir, runDir: join(dir, "run") });
  const mend = () => void Object.assign(provider, sound);
  onTestFinished(() => {
    mend();
    return yard.close({ cancel: true });
  });
  const notices: string[] = [];
  yard.on("notice", ({ message }) => notices.push(message));
  yard.exec(["true"]);
  return { notices, mend, site: () => yard.status().executors.site, blocks: () => yard.status().blocks };
}

test.each([undefined, null, "running", [], [undefined], [{ type: "RUN" }], { type: "queued" }].map((a) => [a]))(
  "a status of %j means that the provider could not ask, and names it",
  async (answer) => {
    const { notices, mend, site, blocks } = await yardWith({ status: async () => answer });
    await expect
      .poll(() => notices)
      .toEqual([expect.stringMatching(/Could not ask.*status method of provider "jsub" gave/)]);
    expect(site()?.problem).toContain('provider "jsub"');
    mend();
    await expect.poll(() => site()?.problem).toBeUndefined();
    expect(blocks()).toMatchObject([{ state: "queued" }]);
  },
);

test("a submit that gives nothing may have made a job, which is looked for until the search can be read", async () => {
  const { mend, site, blocks } = await yardWith({ submit: async () => {}, find: async () => {} });
  await expect.poll(() => site()?.problem).toMatch(/submit method.*gave undefined.*find method.*gave undefined/);
  mend();
  await expect.poll(blocks).toMatchObject([{ state: "queued", jobId: "1" }]);
});
