import { readFile } from "node:fs/promises";
import { BlockyardError, invalidConfig, messageOf } from "@blockyard/core";
import { parseConfig, positiveCount } from "@blockyard/core/config";
import { offerNode, slurmCpusPerCore } from "@blockyard/core/engine";
import type { Host } from "@blockyard/core/providers";
import { type Probe, positive, shortName, workersSchema } from "@blockyard/core/resources";
import { LocalHost } from "@blockyard/hosts/local";
import { askGrant, type Grant, type GrantedHost, nodeFileHosts } from "@blockyard/providers-pbs";
import { countGpus, countsCores, expandCounts, expandHostlist } from "@blockyard/providers-slurm";
import { type Machine, probeNode, slurmMemory } from "@blockyard/worker-pool/probe";
import * as z from "zod";
import { NodeList, nodeListOf } from "./node-list.js";

export interface DiscoverOptions {
  /** How many of the scheduler's CPUs make a core. By default it is measured, if this is one of the job's nodes. */
  readonly threadsPerCore?: number;
}

type Env = Machine["env"];

const optionsSchema = z.strictObject({ threadsPerCore: positiveCount.optional() });

/** The nodes of the Slurm or PBS job that this process is inside, or else this machine. */
export async function discoverAllocation(options: DiscoverOptions = {}): Promise<NodeList> {
  const checked = parseConfig(optionsSchema, options, { keys: "camel", at: ["options"] });
  return allocationOf({ env: process.env, probe: await probeNode(), host: new LocalHost() }, checked);
}

export async function allocationOf(
  { env, probe, host }: { env: Env; probe: Probe; host: Host },
  options: DiscoverOptions,
): Promise<NodeList> {
  const hostlist = env.SLURM_JOB_NODELIST ?? env.SLURM_NODELIST;
  if (!hostlist && !env.PBS_NODEFILE) {
    const here = { name: probe.hostname, layout: { nodes: 1, hints: {} }, workers: workersSchema.parse({}) };
    return nodeListOf([{ spec: offerNode(probe, here).node }]);
  }
  const nodes = hostlist ? slurmNodes(hostlist, env) : await pbsNodes(env, probe, host);
  const here = nodes.find(({ name }) => shortName(name) === shortName(probe.hostname));
  const threads = options.threadsPerCore ?? (here ? await cpusPerCore(here, probe, hostlist, host) : 1);
  return new NodeList(
    nodes.map((node) => ({
      name: node.name,
      cores: Math.ceil(node.cpus / threads),
      // Only this node's ids can be known here. Those of the others are positions in their own grants.
      gpus: (node === here ? probe.inheritedGpus?.map(({ id }) => id) : undefined) ?? node.gpus,
      memory: memoryOf(node.memoryMb ?? (node === here ? probe.memoryMb : undefined)),
    })),
  );
}

/** Either scheduler counts what the site told it to. Under PBS that shows only when there are too few cores for it. */
async function cpusPerCore(here: GrantedHost, probe: Probe, hostlist: string | undefined, host: Host): Promise<number> {
  if (!hostlist) return here.cpus > probe.cores.length ? (probe.cores[0]?.cpus.length ?? 1) : 1;
  const measured = slurmCpusPerCore(here.cpus, probe.cores);
  return measured > 1 && (await countsCores(host, hostlist)) ? 1 : measured;
}

function memoryOf(mb: number | undefined): string | undefined {
  return mb ? `${mb}M` : undefined;
}

function slurmNodes(hostlist: string, env: Env): GrantedHost[] {
  const names = expandHostlist(hostlist);
  const counts = env.SLURM_JOB_CPUS_PER_NODE ? expandCounts(env.SLURM_JOB_CPUS_PER_NODE) : [];
  const asked = (request: string | undefined): number => (request ? countGpus(request) : 0);
  const gpus =
    asked(env.SLURM_GPUS_PER_NODE) || Math.floor(asked(env.SLURM_GPUS) / names.length) || asked(env.SLURM_GPUS_ON_NODE);
  return names.map((name, i) => {
    const cpus = counts[i] ?? positive(env.SLURM_CPUS_ON_NODE) ?? 1;
    return { name, cpus, gpus, memoryMb: slurmMemory(env, cpus, gpus)?.mb };
  });
}

async function pbsNodes(env: Env, probe: Probe, host: Host): Promise<GrantedHost[]> {
  const text = await readFile(env.PBS_NODEFILE ?? "", "utf8").catch((cause: unknown) => {
    const message = `PBS_NODEFILE cannot be read (${messageOf(cause)}). Run this on the job's first node`;
    throw invalidConfig(message, cause);
  });
  const grant = await pbsGrant(env, host);
  return nodeFileHosts(text, env.NCPUS).map(({ name, cpus }) => {
    const granted = grant?.hosts.find((each) => each.name === shortName(name));
    if (!granted) return { name, cpus };
    // Where GPUs come with a whole node unasked, as on Aurora, PBS does not count them.
    return { ...granted, name, gpus: granted.gpus || (grant?.exclusive ? probe.foundGpus.length : 0) };
  });
}

/** Only the server knows each node's memory and GPUs, and some sites do not let compute nodes ask it. */
async function pbsGrant(env: Env, host: Host): Promise<Grant | undefined> {
  try {
    return env.PBS_JOBID ? await askGrant(host, env.PBS_JOBID) : undefined;
  } catch (error) {
    if (error instanceof BlockyardError) return undefined;
    throw error;
  }
}
