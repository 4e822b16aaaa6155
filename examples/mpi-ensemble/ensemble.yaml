# An ensemble of MPI runs, each followed by a one-core analysis that uses whatever cores the runs leave free.
#   blockyard run ensemble.yaml
executors:
  cpu:
    provider:
      type: slurm
      # partition: compute
      # account: my-project
      # worker_init: module load openmpi
      nodes_per_block: 2
      cores_per_node: 2
      walltime: 20m

tasks:
  build:
    run: mpicc -O2 -o pi pi.c
    inputs: [pi.c]
    outputs: [pi]
  simulate:
    run: ./pi "$seed" 1000000
    matrix: { seed: { from: 1, to: 3 } }
    resources: { processes: 3 } # more than a node has, so each run spans both
    needs: [build]
    stdout: results/$seed.out
  analyse:
    run: awk '{ print $1 - atan2(0, -1) }' "results/$seed.out"
    each: simulate
    needs: [simulate]
    stdout: results/$seed.error
