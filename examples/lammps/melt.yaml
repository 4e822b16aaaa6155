executors:
  cpu:
    provider: { type: slurm, nodes_per_block: 2, cores_per_node: 1, walltime: 12h }
    scaling: { max_blocks: 2 }
tasks:
  melt:
    run: stdbuf -oL lmp -in in.melt -log none
    inputs: [in.melt]
    outputs: [melt.data]
    stdout: melt.log
    resources: { processes: 2, processes_per_node: 1, walltime: 3d }
    checkpoint: { signal: none, before: 5m }
