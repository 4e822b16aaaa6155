import type { BlockLayout } from "@blockyard/core/providers";
import type { Core, Probe } from "@blockyard/core/resources";

export function grantedCores({ job, cores }: Probe, layout: BlockLayout): number | undefined {
  if (job?.cpus === undefined) return undefined;
  const measured = layout.oversubscribe ? 1 : cpusPerCore(job.cpus, cores);
  return Math.ceil(job.cpus / (layout.hints.threadsPerCore ?? measured));
}

/**
 * How many of the `cpus` that Slurm granted make one of the `cores` in the mask. Sites count either threads or cores.
 * A mask with gaps was cut for this job, so one CPU for each of its cores means the latter. One without may be a
 * whole machine, of which the job has half the threads.
 */
export function cpusPerCore(cpus: number, cores: readonly Core[]): number {
  const mask = cores.flatMap((core) => core.cpus);
  const hasGaps = mask.some((cpu) => cpu >= mask.length);
  return hasGaps && cpus === cores.length ? 1 : (cores[0]?.cpus.length ?? 1);
}
