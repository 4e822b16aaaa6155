// How the tests look at, and empty, the queue of the scheduler that SCHEDULER names.

interface QueueCommands {
  /** Prints the id and the state of each of the user's jobs, one a line. */
  readonly list: string;
  /** The states of a job that is on its way out. */
  readonly leaving: RegExp;
  /** Takes a job's id. */
  readonly remove: string;
  /** Removes all of the user's jobs. It may fail where there are none. */
  readonly clear: string;
}

const COMMANDS: Record<string, QueueCommands> = {
  slurm: { list: "squeue -h -o '%i %t'", leaving: /CG/, remove: "scancel", clear: "scancel --user=hpc" },
  gridengine: { list: "qstat | awk 'NR > 2 { print $1, $5 }'", leaving: /d/, remove: "qdel", clear: "qdel -u hpc" },
  htcondor: { list: "condor_q -af:j JobStatus", leaving: /[34]/, remove: "condor_rm", clear: "condor_rm hpc" },
};

export const scheduler: string = process.env.SCHEDULER ?? "slurm";
export const queueCommands = COMMANDS[scheduler] as QueueCommands;
