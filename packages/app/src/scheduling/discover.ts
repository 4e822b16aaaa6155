import { readFile } from "node:fs/promises";
import { parseConfig, positiveCount } from "@blockyard/core/config";
import { offerNode } from "@blockyard/core/engine";
import type { JobNodes, Scheduler, ThisNode } from "@blockyard/core/providers";
import { type Probe, shortName, workersSchema } from "@blockyard/core/resources";
import { LocalHost } from "@blockyard/hosts/local";
import { probeNode } from "@blockyard/worker-pool/probe";
import * as z from "zod";
import { SCHEDULERS } from "../config/schedulers.js";
import { NodeList, nodeListOf } from "./node-list.js";

export interface DiscoverOptions {
  /** How many of the scheduler's CPUs make a core. By default it is measured, if this is one of the job's nodes. */
  readonly threadsPerCore?: number;
}

const optionsSchema = z.strictObject({ threadsPerCore: positiveCount.optional() });

/** The nodes of the scheduler's job that this process is inside, or else this machine. */
export async function discoverAllocation(options: DiscoverOptions = {}): Promise<NodeList> {
  const checked = parseConfig(optionsSchema, options, { keys: "camel", at: ["options"] });
  return allocationOf({ env: process.env, probe: await probeNode(SCHEDULERS), host: new LocalHost() }, checked);
}

export async function allocationOf(
  here: Omit<ThisNode, "readText">,
  options: DiscoverOptions,
  schedulers: readonly Scheduler[] = SCHEDULERS,
): Promise<NodeList> {
  const { probe } = here;
  for (const { allocation } of schedulers) {
    const job = await allocation?.listNodes({ ...here, readText: (path) => readFile(path, "utf8") });
    if (job) return nodesOf(job, probe, options);
  }
  const alone = { name: probe.hostname, layout: { nodes: 1, hints: {} }, workers: workersSchema.parse({}), schedulers };
  return nodeListOf([{ spec: offerNode(probe, alone).node }]);
}

async function nodesOf({ nodes, cpusPerCore }: JobNodes, probe: Probe, options: DiscoverOptions): Promise<NodeList> {
  const here = nodes.find(({ name }) => shortName(name) === shortName(probe.hostname));
  const threads = options.threadsPerCore ?? (here && (await cpusPerCore?.(here))) ?? 1;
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

function memoryOf(mb: number | undefined): string | undefined {
  return mb ? `${mb}M` : undefined;
}
