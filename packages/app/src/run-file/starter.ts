import { formatMemory, plural } from "@blockyard/core";
import type { Queues, Scheduler } from "@blockyard/core/providers";
import { commandFor } from "../runs/target.js";

export type StarterTarget =
  { readonly cores: number; readonly memoryMb: number } | (Pick<Scheduler, "type" | "queueKey"> & Queues);

const TASKS = `tasks:
  square:
    # Parameters reach the command as environment variables. It runs in bash, with -euo pipefail.
    run: echo "$((n * n))" > "results/square-$n.txt"
    matrix: { n: { from: 1, to: 10 } }       # one task for each combination
    outputs: [results/square-$n.txt]         # its folder is made, and it is made again if it is missing and wanted
    # inputs: [data/$n.dat, analyse.py]      # the task runs again when their contents change
    # table: samples.csv                     # or one for each row of a CSV, TSV or JSON file
    # files: data/{sample}.dat               # or one for each match, with $file and $sample
    # resources: { cores: 1, memory: 1G, walltime: 10m }
    # init: conda activate myenv             # once per warm shell
    # retries: 1

  total:
    needs: [square]                          # no parameter is shared, so this waits for all of them
    # The file in this variable lists the outputs of the needed tasks.
    run: xargs cat < "$BLOCKYARD_NEEDED_FILES" | awk '{ sum += $1 } END { print sum }' > results/total.txt
    outputs: [results/total.txt]
`;

/** The commented run file that `init` writes. It runs as it stands. */
export function starterFile(file: string, site: StarterTarget, schemaPath: string): string {
  return `# yaml-language-server: $schema=${schemaPath}
#
# Check it:      ${commandFor("plan", { file })}
# Try it:        ${commandFor("run", { file }, "--limit", "3")}
# Run or resume: ${commandFor("run", { file })}

${executorsSection(site)}
${TASKS}`;
}

export function executorsSection(site: StarterTarget): string {
  if ("cores" in site) {
    return `executors:
  here:
    provider:
      type: local                            # this machine: ${plural(site.cores, "core")} and ${formatMemory(site.memoryMb)}
      # cores_per_node: 1                    # use no more than this
    workers:
      cores_per_worker: 1                    # what a task gets unless it states resources
      # mem_per_worker: 1G
`;
  }
  const key = site.queueKey;
  const queue = site.usual ? `${key}: ${JSON.stringify(site.usual)}` : `# ${key}: NAME`;
  const choices = site.queues.length > 1 ? ` # one of: ${site.queues.join(", ")}` : "";
  return `executors:
  cluster:
    provider:
      type: ${site.type}${key ? `\n      ${(queue.padEnd(38) + choices).trimEnd()}` : ""}
      # account: NAME
      walltime: 30m                          # of each job
      cores_per_node: 2                      # the part of a node that each job asks for
      # mem_per_node: 8G
      # worker_init: module load python      # runs on the nodes before any task
      # ssh: { host: login, workdir: ~/campaign, download: [results/] }   # to drive it from another machine
    workers:
      cores_per_worker: 1                    # what a task gets unless it states resources
      # mem_per_worker: 2G
    scaling:
      max_blocks: 2                          # the most jobs at once
      # max_node_hours: 100                  # stop before spending more
`;
}
