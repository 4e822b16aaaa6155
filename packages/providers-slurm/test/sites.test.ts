import { expect, test } from "vitest";
import { job, providerOf, requested } from "./helpers.js";

/** Each site's rules, as its user guide or a published configuration gives them. None of these was submitted there. */
const SITES: [name: string, options: object, directives: string][] = [
  [
    "Frontier: account and node count, with neither tasks nor GPUs",
    {
      ...{ partition: "batch", account: "chm101", constraint: "nvme", node_type: "wholenode", nodes_per_block: 4 },
      ...{ cores_per_node: 64, gpus_per_node: 8, gpu_flag: "none", memory_flag: "none", scheduler_options: ["-S 0"] },
    },
    "--partition=batch --account=chm101 --constraint=nvme --nodes=4 --exclusive -S 0",
  ],
  [
    "Perlmutter: the node type is chosen by constraint",
    { qos: "regular", constraint: "gpu&hbm80g", node_type: "wholenode", gpus_per_node: 4, gpu_flag: "gpus-per-node" },
    "--qos=regular --constraint=gpu&hbm80g --nodes=1 --exclusive --mem=0 --gpus-per-node=4",
  ],
  [
    "Expanse, shared: both nodes and tasks, and GPUs as a total",
    {
      ...{ partition: "gpu-shared", account: "abc123", node_type: "shared", cores_per_node: 10, mem_per_node: "90G" },
      ...{ gpus_per_node: 1, gpu_flag: "gpus", scheduler_options: ["--ntasks=1"] },
    },
    "--partition=gpu-shared --account=abc123 --nodes=1 --cpus-per-task=10 --mem=90G --gpus=1 --ntasks=1",
  ],
  [
    "Expanse, whole nodes",
    {
      ...{ partition: "gpu", account: "abc123", node_type: "wholenode", nodes_per_block: 2, gpus_per_node: 4 },
      ...{ gpu_flag: "gpus", scheduler_options: ["--ntasks=2"] },
    },
    "--partition=gpu --account=abc123 --nodes=2 --exclusive --mem=0 --gpus=8 --ntasks=2 --gpus-per-node=4",
  ],
  [
    "Delta, CPU: the most memory without extra charge",
    {
      ...{ partition: "cpu", account: "abcd-delta-cpu", constraint: "scratch", cores_per_node: 32 },
      ...{ mem_per_node: "63040M", memory_flag: "per-cpu" },
    },
    "--partition=cpu --account=abcd-delta-cpu --constraint=scratch --nodes=1 --ntasks-per-node=1 --cpus-per-task=32 --mem-per-cpu=1970M",
  ],
  [
    "Delta, GPU",
    {
      ...{ partition: "gpuA100x4", account: "abcd-delta-gpu", cores_per_node: 32, gpus_per_node: 2 },
      ...{ gpu_flag: "gpus-per-node", scheduler_options: ["--mem-per-gpu=62200M", "--gpu-bind=closest"] },
    },
    "--partition=gpuA100x4 --account=abcd-delta-gpu --nodes=1 --ntasks-per-node=1 --cpus-per-task=32 --gpus-per-node=2 --mem-per-gpu=62200M --gpu-bind=closest",
  ],
  [
    "Anvil, whole nodes: multiples of 128 cores and no memory flag",
    {
      ...{
        partition: "wholenode",
        node_type: "wholenode",
        nodes_per_block: 2,
        cores_per_node: 128,
        memory_flag: "none",
      },
      ...{ scheduler_options: ["--ntasks=256"], mpi: { args: ["--mpi=pmi2"] } },
    },
    "--partition=wholenode --nodes=2 --exclusive --ntasks=256",
  ],
  [
    "Anvil, GPU: both --gres and --gpus-per-node",
    {
      ...{ partition: "gpu", cores_per_node: 64, memory_flag: "none", worker_init: "module load modtree/gpu" },
      scheduler_options: ["--gres gpu:2", "--gpus-per-node=2"],
    },
    "--partition=gpu --nodes=1 --ntasks-per-node=1 --cpus-per-task=64 --gres gpu:2 --gpus-per-node=2",
  ],
  [
    "Great Lakes: two partitions, memory per GPU and no node count",
    {
      ...{ partition: "gpu_mig40,gpu", cores_per_node: 4, gpus_per_node: 1, gpu_flag: "gpus", mem_per_node: "60G" },
      ...{ memory_flag: "per-gpu", drop_directives: ["nodes"], launcher: "srun -u --export=ALL" },
    },
    "--partition=gpu_mig40,gpu --ntasks-per-node=1 --cpus-per-task=4 --mem-per-gpu=60G --gpus=1",
  ],
  [
    "Phoenix: a QOS, and memory per GPU as the only memory flag",
    {
      ...{ partition: "gpu-a100", account: "gts-abc", qos: "inferno", cores_per_node: 8, gpus_per_node: 2 },
      ...{ mem_per_node: "24G", memory_flag: "per-gpu" },
    },
    "--partition=gpu-a100 --account=gts-abc --qos=inferno --nodes=1 --ntasks-per-node=1 --cpus-per-task=8 --mem-per-gpu=12G --gres=gpu:2",
  ],
];

test.each(SITES)("%s", (_, options, directives) => {
  expect(requested(providerOf(options)).join(" ")).toBe(directives);
});

test("Great Lakes needs the managers' step to keep PATH", () => {
  expect(providerOf().render(job)).toMatch(/srun .*--export=ALL/s);
});
