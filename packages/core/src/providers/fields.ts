import * as z from "zod";
import { count, memory, positiveCount, positiveDuration } from "../config/fields.js";
import { mpiSchema } from "../mpi/options.js";
import { nodesPerBlock } from "./block-size.js";
import { sshSchema } from "./ssh-options.js";

const port = z.int().min(1).max(65_535);

/** The keys that every built-in provider has. Memory parses to MiB and time to milliseconds. */
export const providerFields = {
  nodesPerBlock: nodesPerBlock.optional().describe("A number, or a range of sizes. Default 1"),
  coresPerNode: positiveCount.optional().describe("Physical cores to ask for on each node"),
  memPerNode: memory.optional().describe("Memory to ask for on each node"),
  gpusPerNode: count.optional().describe("GPUs to ask for on each node"),
  threadsPerCore: positiveCount.optional().describe("Converts cores to the scheduler's CPUs"),
  walltime: positiveDuration
    .optional()
    .describe(
      "How long a block may live. Default 1h where there is a scheduler, or a Slurm partition's limit if that is less",
    ),
  workerInit: z.string().optional().describe("Runs in a login bash before the managers start"),
  oversubscribe: z.boolean().default(false).describe("Offer the hinted size even where the node has less"),
  nodePath: z
    .string()
    .regex(/^[^~$][^$]*$/, "takes no ~ or $. Give an absolute path, or a name on the PATH")
    .optional()
    .describe("Node.js on the nodes"),
  address: z.string().min(1).optional().describe("The address that managers dial"),
  interface: z.string().min(1).optional().describe("The network interface that managers dial"),
  ports: z
    .strictObject({ from: port, to: port })
    .refine(({ from, to }) => from <= to, "`from` is above `to`. Swap them")
    .optional()
    .describe("A range to listen in. Executors on one host must agree on this, `address` and `interface`"),
  mpi: mpiSchema.optional().describe("How MPI tasks are launched"),
  ssh: sshSchema.optional().describe("A login node or workstation to work through"),
};

export type ProviderFields = z.output<z.ZodObject<typeof providerFields>>;
