import { join } from "node:path";
import { PROTOCOL_VERSION } from "@blockyard/core/protocol";
import { execa } from "execa";
import { expect, test } from "vitest";
import { blocksOf, kill, linesOf, untilBegun } from "../recovery-scenarios.js";
import { buildRelease, RELEASES } from "../upgrade/releases.js";
import { clusterDir, expectNoJobs, project, queue } from "./helpers.js";

/** On the `pinned` partition two of these blocks run, and the third waits in the queue. */
const RUN_FILE = `
lease: 1h
heartbeat_timeout: 1h
executors:
  cpu:
    provider: { type: slurm, partition: pinned, cores_per_node: 2, walltime: 10m, poll_interval: 500ms }
    scaling: { max_blocks: 3 }
tasks:
  wait:
    matrix: { n: { from: 1, to: 6 } }
    max_node_losses: 0
    run: echo $n >>began.log; until [[ -e go-$n ]]; do sleep 0.1; done; echo "result $n"; echo $n >>ended.log
`;

// The first release stands for the rest, which tests/upgrade covers. It cannot read the squeue of any Slurm after 22.05.
test
  .runIf(process.env.SLURM_SUITE === "bookworm")
  .each(RELEASES.slice(0, 1).filter(({ protocol }) => protocol !== PROTOCOL_VERSION))(
  "the running and queued jobs of $commit are replaced, and what they had finished is kept",
  async (release) => {
    const installed = join(clusterDir, release.commit);
    await execa("cp", ["-aT", await buildRelease(release), installed]);
    await execa("chmod", ["-R", "a+rX", installed]);
    const { dir, run, write, blockyard } = project({ "run.yaml": RUN_FILE });
    const first = run(["node", join(installed, "dist/cli.js"), "run", "run.yaml"]);
    await untilBegun(dir, 4);
    await expect.poll(() => blocksOf(dir).filter(({ jobId }) => jobId)).toHaveLength(3);
    expect((await queue()).map(({ state }) => state).sort()).toEqual(["PENDING", "RUNNING", "RUNNING"]);
    await kill(first);
    const [finished, ...cut] = linesOf(dir, "began.log");
    write({ [`go-${finished}`]: "" });
    await expect.poll(() => linesOf(dir, "ended.log")).toEqual([finished]);

    const second = blockyard(["run", "run.yaml", "--json"]);
    await untilBegun(dir, 8);
    const all = ["1", "2", "3", "4", "5", "6"];
    write(Object.fromEntries(all.map((n) => [`go-${n}`, ""])));
    const { exitCode, stderr } = await second;
    expect(exitCode, stderr).toBe(0);
    expect(stderr.match(/Another release of Blockyard/g)).toHaveLength(1);
    expect(linesOf(dir, "began.log").sort()).toEqual([...all, ...cut].sort());
    const { stdout } = await blockyard(["logs", "run.yaml", "wait", "--stdout"]);
    expect(stdout.split("\n").sort()).toEqual(all.map((n) => `result ${n}`));
    expect(new Set(blocksOf(dir).map(({ end }) => end))).toEqual(new Set(["released"]));
    await expectNoJobs();
  },
);
