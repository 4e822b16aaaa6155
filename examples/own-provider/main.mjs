// A provider for a scheduler whose commands are jsub, jstat and jdel.

import { start } from "blockyard";

const quote = (word) => `'${word.replaceAll("'", `'\\''`)}'`;

/** The scheduler's live jobs, as { id, name, state }. Throws if it could not be asked. */
async function liveJobs(host) {
  const { exitCode, stdout, stderr } = await host.run(["jstat", "--json"]);
  if (exitCode !== 0) throw new Error(stderr);
  return JSON.parse(stdout);
}

/** @type {import("blockyard").Provider} */
const provider = {
  type: "jsub",
  layout: { nodes: 1, hints: { cores: 1 }, pollIntervalMs: 1000 },
  render: (job) => `#!/bin/bash\nexec ${job.managerCommand.map(quote).join(" ")}\n`,
  async submit(host, job) {
    const { exitCode, stdout, stderr } = await host.run(["jsub", "-n", job.tag, "-o", job.logPath, job.scriptPath]);
    if (exitCode === 0) return { type: "accepted", jobId: stdout.trim() };
    return { type: exitCode === undefined ? "unknown" : "rejected", message: stderr };
  },
  async status(host, jobIds) {
    const jobs = await liveJobs(host);
    return jobIds.map((id) => {
      const job = jobs.find((each) => each.id === id);
      if (job === undefined) return { type: "gone" };
      return { type: job.state === "run" ? "running" : "queued" };
    });
  },
  find: async (host, tag) => (await liveJobs(host)).filter(({ name }) => name === tag).map(({ id }) => id),
  async cancel(host, jobIds) {
    const { exitCode, stderr } = await host.run(["jdel", "--ignore-missing", ...jobIds]);
    if (exitCode !== 0) throw new Error(stderr);
  },
};

const yard = await start({ executors: { site: { provider } } });
console.log(await yard.submit((a, b) => a + b, [1, 2]));
await yard.close();
