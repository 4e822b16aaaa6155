// A scheduler that exists only in this file gets all that Slurm and PBS get, through the contract alone.
import { join } from "node:path";
import { parseConfig } from "@blockyard/core/config";
import { offerNode } from "@blockyard/core/engine";
import { batchFields, type Provider, type Scheduler } from "@blockyard/core/providers";
import { rankVariablesIn, type Slot, slotAsJob, WHOLE, workersSchema } from "@blockyard/core/resources";
import { allocationProvider } from "@blockyard/runtime";
import { probeNode } from "@blockyard/worker-pool/probe";
import { execa } from "execa";
import { expect, test } from "vitest";
import * as z from "zod";
import { type BuiltInProvider, builtInProvider, providerSchemaWith } from "../packages/app/src/config/providers.js";
import { SCHEDULERS } from "../packages/app/src/config/schedulers.js";
import { allocationOf } from "../packages/app/src/scheduling/discover.js";
import { launchMpi } from "../packages/core/src/mpi/launch.js";
import { answering, jobIn } from "../packages/core/test/providers/helpers.js";
import { nodeOf, probeOf } from "../packages/core/test/resources/samples.js";
import { machineOf, Processor } from "../packages/worker-pool/test/probe/machines.js";
import { tempDir } from "./helpers.js";

const schema = z.strictObject({ type: z.literal("toy"), ...batchFields, toyBox: z.string() });

/** It describes a job in a file, counts half cores, and may run inside a Slurm job. */
const toy: Scheduler<typeof schema> = {
  type: "toy",
  schema,
  provider: ({ toyBox, nodesPerBlock = 1 }) => ({
    type: "toy",
    layout: { nodes: nodesPerBlock, hints: {} },
    render: () => `#TOY --box=${toyBox}`,
    submit: async () => ({ type: "accepted", jobId: "1" }),
    status: async (_, ids) => ids.map(() => ({ type: "gone" })),
    find: async () => [],
    cancel: async () => {},
  }),
  findQueues: async () => undefined,
  probe: (env, read) =>
    env.TOY_JOB ? { cpus: Number(read(env.TOY_JOB)), memory: { mb: 300, source: "the toy's file" } } : undefined,
  nodeNameVariable: "TOY_NODE",
  rankVariable: "TOY_RANK",
  stepVariables: ["TOY_STEP_*"],
  slotAsJob: (_, slot, env) => (env.TOY_JOB ? { TOY_CORES: String(slot.cores.length) } : undefined),
  grantedCores: ({ job }) => job?.cpus && job.cpus / 2,
  mpi: {
    launcher: {
      name: "toyrun",
      launch: (ranks) => ({ lines: ranks.map((_, rank) => `TOY_RANK=${rank} SLURM_PROCID=0 "$@"`) }),
    },
    reset: "unset TOY_STEP_ID\n",
  },
  allocation: {
    variable: "TOY_JOB",
    commands: { interactive: "toysh", launcher: "toyrun" },
    inspect: async (host) => ({
      name: "Toy job 7",
      nodes: Number((await host.run(["toystat"])).stdout),
      exclusive: true,
      script: ({ managerCommand }) => ({ setup: [], launch: [`toyrun ${managerCommand.join(" ")}`] }),
    }),
    listNodes: async ({ env }) => (env.TOY_JOB ? { nodes: [{ name: "t1", cpus: 3 }] } : undefined),
  },
};

const schedulers = [toy, ...SCHEDULERS] as const;
const workers = workersSchema.parse({});
const env = { TOY_JOB: "/toy/job", TOY_NODE: "t1", SLURM_JOB_ID: "42", SLURM_JOB_NODELIST: "n[1-9]" };
const host = answering(() => ({ stdout: "3", stderr: "", exitCode: 0 }));
const slot: Slot = { node: "t1", cores: [0], coreShares: [WHOLE], gpus: [], memoryMb: 0 };

test("its keys are checked, and give its provider", () => {
  const parse = (given: object) => parseConfig(providerSchemaWith(schedulers), given, { keys: "snake" });
  expect(() => parse({ type: "toy", toy_bx: "red" })).toThrow("Did you mean toy_box?");
  const options = parse({ type: "toy", toy_box: "red", nodes_per_block: 2 });
  const provider = builtInProvider(options as BuiltInProvider, workers, schedulers);
  expect([provider.layout.nodes, provider.render(jobIn(tempDir()))]).toEqual([2, "#TOY --box=red"]);
});

test("its job is an allocation, before the Slurm job around it", async () => {
  const within = (variables: typeof env | object): Provider =>
    allocationProvider({ type: "allocation", oversubscribe: false }, workers, schedulers, { ...variables });
  const provider = within(env);
  await provider.discover?.(host);
  expect(provider.layout).toMatchObject({ nodes: 3, exclusive: true });
  expect(provider.render(jobIn(tempDir()))).toMatch(/^toyrun /m);
  await expect(within({}).discover?.(host)).rejects.toThrow(/TOY_JOB.*toysh.*type: toy, /);

  const nodes = await allocationOf({ env, probe: probeOf(), host }, {}, schedulers);
  expect([...nodes].map(({ name, cores }) => [name, cores.length])).toEqual([["t1", 3]]);
});

test("a node in its job offers what it granted", async () => {
  const probe = await probeNode(schedulers, machineOf({ ...new Processor(8).files(), "toy/job": "6" }, env));
  expect(probe).toMatchObject({ job: { scheduler: "toy", cpus: 6 }, sources: { memory: "the toy's file" } });
  const { node } = offerNode(probe, { name: "n", layout: { nodes: 1, hints: {} }, workers, schedulers });
  expect([node.hostname, node.cores.length, node.memoryMb]).toEqual(["t1", 3, 300]);
  expect(slotAsJob(node, slot, env, schedulers)).toMatchObject({ TOY_CORES: "1", SLURM_CPUS_ON_NODE: "1" });
  expect(rankVariablesIn({ ...env, TOY_RANK: "0", TOY_STEP_ID: "1" }, schedulers)).toEqual(["TOY_RANK", "TOY_STEP_ID"]);
});

test("its launcher starts an MPI task's ranks", async () => {
  const node = { ...nodeOf("t1", { cores: 2 }), pinned: false };
  const ranks = [0, 1].map((core) => ({ node, slot: { ...slot, cores: [core] } }));
  const { command, files = {} } = launchMpi(
    { command: 'echo "$BLOCKYARD_RANK ${TOY_STEP_ID-cleared}"' },
    { ranks, manual: false, scheduler: "toy", schedulers },
  );
  const dir = tempDir(files);
  const paths = Object.fromEntries(Object.keys(files).map((name) => [name, join(dir, name)]));
  const { stdout } = await execa("bash", ["-euc", command as string], { env: { ...paths, TOY_STEP_ID: "1" } });
  expect(stdout).toBe("0 cleared\n1 cleared");
});
