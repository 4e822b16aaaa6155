// What a manager knows of HTCondor. In its bundle, this file stands for the whole package.
import { type NodeScheduler, positive } from "@blockyard/core/resources";

/** Thread counts that HTCondor sets to the whole job's CPUs, and that Blockyard does not set by itself. */
const OTHER_THREAD_COUNTS = [
  ...["PYTHON_CPU_COUNT", "TF_NUM_THREADS", "TF_LOOP_PARALLEL_ITERATIONS"],
  ...["CUBACORES", "ROOT_MAX_THREADS"],
];

export const htcondor: NodeScheduler = {
  type: "htcondor",
  probe(env, read) {
    if (!env._CONDOR_MACHINE_AD) return undefined;
    const slot = read(env._CONDOR_MACHINE_AD) ?? "";
    const amount = (name: string): number | undefined =>
      positive(new RegExp(`^${name} = (\\d+)(\\.0)?$`, "im").exec(slot)?.[1]);
    const mb = amount("Memory");
    return {
      cpus: amount("Cpus"),
      gpus: amount("GPUs"),
      memory: mb === undefined ? undefined : { mb, source: "the HTCondor slot's Memory" },
    };
  },
  countsSuspensions: true,
  slotAsJob(_node, slot, env) {
    if (!env._CONDOR_MACHINE_AD) return undefined;
    const inherited = OTHER_THREAD_COUNTS.filter((name) => env[name] !== undefined);
    return Object.fromEntries(inherited.map((name) => [name, String(slot.cores.length)]));
  },
};
