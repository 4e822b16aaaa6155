import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pbs } from "@blockyard/providers-pbs";
import { slurm } from "@blockyard/providers-slurm";
import { expect, onTestFinished, test, vi } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { readExecutors } from "../../src/config/saved-executors.js";
import { executorsFile } from "../../src/run-file/executors-starter.js";
import { loadRunFile } from "../../src/run-file/load.js";
import { packRunFile } from "../../src/run-file/pack.js";

const BIG = "executors:\n  big:\n    provider: { type: slurm, cores_per_node: 64 }\n";
const TASKS = "tasks: { a: { run: x } }\n";

function withSaved(files: Record<string, string>): string {
  const dir = tempDir({ "config/blockyard/perlmutter.yaml": BIG, ...files });
  vi.stubEnv("XDG_CONFIG_HOME", join(dir, "config"));
  onTestFinished(() => void vi.unstubAllEnvs());
  return dir;
}

test.each([
  ["perlmutter", "big"],
  ["local", "local"],
  ["sub/bare.yaml", "small"],
  ["sub/pool.yaml", "small"],
  ["sub/plain.yaml", "local"],
])("`executors: %s` gives %s", (text, name) => {
  const dir = withSaved({
    "config/blockyard/local.yaml": BIG,
    "sub/bare.yaml": "small: { workers: { cores_per_worker: 2 } }",
    "sub/pool.yaml": "executors: bare.yaml",
    "sub/plain.yaml": TASKS,
    "run.yaml": `executors: ${text}\n${TASKS}`,
  });
  expect(Object.keys(loadRunFile(join(dir, "run.yaml")).options.executors)).toEqual([name]);
});

test("the flag replaces a file's own executors, and a pack carries them to where they are not saved", async () => {
  const dir = withSaved({ "run.yaml": `executors: not-saved-here\n${TASKS}` });
  const flags = { executors: "perlmutter" };
  writeFileSync(join(dir, "run.pack.json"), await packRunFile(loadRunFile(join(dir, "run.yaml"), flags)));
  vi.stubEnv("XDG_CONFIG_HOME", join(dir, "elsewhere"));
  expect(loadRunFile(join(dir, "run.pack.json"), flags).options.executors.big?.provider.coresPerNode).toBe(64);
});

test.each([
  ["perlmuter", "", /Did you mean perlmutter\?\nThe names are: perlmutter, local/],
  ["x.yaml", BIG.replace("cores_per_node", "cores"), /x\.yaml:3: executors\.big\.provider\.cores: unknown key/],
  ["x.yaml", `${BIG}scaling: { max_node_hours: 1 }`, /x\.yaml:4: scaling: this would be ignored/],
  ["x.yaml", "executors: x.yaml", /lead back to it/],
  ["x.yaml", "", /holds no executors/],
])("%s holding %j is refused", (text, content, message) => {
  expect(() => readExecutors(text, withSaved({ "x.yaml": content }))).toThrow(message);
});

test.each([
  {
    scheduler: slurm,
    answers: {
      "sinfo --noheader --format": "debug*\ngpu\n",
      "sinfo --noheader --exact":
        "debug*|128|2:32:2|256000|(null)|30:00|NO|x\ngpu|64|2:32:1|512000|gpu:4|2-00:00:00|EXCLUSIVE|x\n",
      "id -un": "u\n",
      "sacctmgr --noheader --parsable2 show associations user=u": "chem|||\nphys|8|3|\n",
      "sacctmgr --noheader --parsable2 show user": "u|phys\n",
    },
    provider: { partition: "debug", account: "phys", coresPerNode: 64, walltime: 1_800_000 },
    maxBlocks: 3,
    listed: /# gpu +64 cores +500G +4 GPUs +2d +whole nodes/,
  },
  {
    scheduler: pbs,
    answers: {
      "qstat -B": "Server: s\n    default_queue = short\n    pbs_version = 23.06\n",
      "qstat -Q":
        "Queue: short\n    resources_max.walltime = 00:20:00\n\nQueue: off\n    enabled = False\n\nQueue: long\n    enabled = True\n",
      pbsnodes: "n1\n     resources_available.ncpus = 32\n     resources_available.mem = 64gb\n",
    },
    provider: { queue: "short", coresPerNode: 32, walltime: 1_200_000 },
    maxBlocks: 4,
    listed: /one of: short, long\n/,
  },
])(
  "what $scheduler.type says is filled in, and reads back",
  async ({ scheduler, answers, provider, maxBlocks, listed }) => {
    const ask = async (argv: string[]): Promise<string> =>
      Object.entries(answers).find(([start]) => argv.join(" ").startsWith(start))?.[1] ?? "";
    const target = {
      type: scheduler.type,
      queueKey: scheduler.queueKey,
      queues: [],
      ...(await scheduler.findQueues(ask)),
    };
    const text = executorsFile("site", { target, facts: await scheduler.describeSite?.(ask), ssh: "me@login" });
    expect(text).toMatch(listed);
    expect(readExecutors("x.yaml", tempDir({ "x.yaml": text })).parsed.cluster).toMatchObject({
      provider: { ...provider, ssh: { host: "me@login" } },
      scaling: { maxBlocks },
    });
  },
);
