# Blocks of two whole nodes, for sites that favour few large jobs. Slurm is asked how large the nodes are.
#   blockyard plan sweep.yaml --check
#   blockyard run sweep.yaml
executors:
  nodes:
    provider:
      type: slurm
      # partition: compute
      # account: my-project
      # worker_init: module load python
      node_type: wholenode
      nodes_per_block: 2
      walltime: 30m
    scaling:
      max_blocks: 4
      max_node_hours: 4 # whole nodes are charged, so set a budget

tasks:
  sample:
    run: sleep 0.5; echo "seed $seed ran on $BLOCKYARD_NODE in $BLOCKYARD_BLOCK"
    matrix: { seed: { from: 1, to: 16 } }
    stdout: results/$seed.txt
