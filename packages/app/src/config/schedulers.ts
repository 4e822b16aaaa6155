import { flux } from "@blockyard/providers-flux";
import { gridengine } from "@blockyard/providers-gridengine";
import { htcondor } from "@blockyard/providers-htcondor";
import { pbs } from "@blockyard/providers-pbs";
import { slurm } from "@blockyard/providers-slurm";

/** The only list of them. One whose jobs can run inside another's comes before it. */
export const SCHEDULERS = [flux, slurm, pbs, gridengine, htcondor] as const;
