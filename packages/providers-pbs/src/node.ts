// What a manager knows of PBS. In its bundle, this file stands for the whole package.
import { type NodeScheduler, positive } from "@blockyard/core/resources";

export const pbs: NodeScheduler = {
  type: "pbs",
  // PBS exports neither memory nor GPUs.
  probe: (env) => (env.PBS_JOBID ? { cpus: positive(env.NCPUS) } : undefined),
};
