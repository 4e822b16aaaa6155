import { invalidConfig } from "@blockyard/core";

/** More nodes than any machine has. It keeps a damaged count from filling memory. */
const MAX_NODES = 1_000_000;

/** Expands `4(x2),8`, the form of `SLURM_JOB_CPUS_PER_NODE`, to one count per node. */
export function expandCounts(text: string): number[] {
  const counts: number[] = [];
  for (const part of text.split(",")) {
    const [, count, times = 1] = /^(\d+)(?:\(x(\d+)\))?$/.exec(part.trim()) ?? [];
    if (count === undefined || counts.length + Number(times) > MAX_NODES) {
      throw invalidConfig(`"${text}" is not a Slurm list of counts like 4(x2),8`);
    }
    for (let i = 0; i < Number(times); i++) counts.push(Number(count));
  }
  return counts;
}
