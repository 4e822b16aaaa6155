// What a manager knows of Grid Engine. In its bundle, this file stands for the whole package.
import { type Environment, type NodeScheduler, positive, shortName } from "@blockyard/core/resources";

/** JOB_ID alone would not do: other schedulers, and users, set it too. */
export const JOB_VARIABLE = "SGE_JOB_SPOOL_DIR";

export interface JobHost {
  readonly name: string;
  readonly cpus: number;
}

/** The hosts of a `PE_HOSTFILE`, which has a line for each queue on each. The first runs the job's script. */
export function parseHostFile(text: string): JobHost[] {
  const slots = new Map<string, number>();
  for (const [, name = "", count] of text.matchAll(/^(\S+)[ \t]+(\d+)/gm)) {
    slots.set(name, (slots.get(name) ?? 0) + Number(count));
  }
  return [...slots].map(([name, cpus]) => ({ name, cpus }));
}

/** On a job's first host, NSLOTS counts the slots of them all. */
function slotsHere(env: Environment, read: (path: string) => string | undefined): number | undefined {
  const hosts = parseHostFile((env.PE_HOSTFILE && read(env.PE_HOSTFILE)) || "");
  const here = hosts.find(({ name }) => shortName(name) === shortName(env.HOSTNAME ?? ""));
  if (hosts.length === 0) return positive(env.NSLOTS);
  return here?.cpus ?? Math.min(...hosts.map(({ cpus }) => cpus));
}

export const gridengine: NodeScheduler = {
  type: "gridengine",
  // Memory and GPUs are counters that each site names for itself, and a job is not told of them.
  probe: (env, read) => (env[JOB_VARIABLE] ? { cpus: slotsHere(env, read) } : undefined),
  // With it, an mpirun inside a one-process task would spread over the whole job.
  stepVariables: ["PE_HOSTFILE"],
  countsSuspensions: true,
  // Scripts written for Grid Engine take their thread count from NSLOTS.
  slotAsJob: (_node, slot, env) => (env[JOB_VARIABLE] ? { NSLOTS: String(slot.cores.length), NHOSTS: "1" } : undefined),
};
