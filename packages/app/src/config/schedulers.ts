import { flux } from "@blockyard/providers-flux";
import { pbs } from "@blockyard/providers-pbs";
import { slurm } from "@blockyard/providers-slurm";

/** The only list of them. One whose jobs can run inside another's comes before it. */
export const SCHEDULERS = [flux, slurm, pbs] as const;
