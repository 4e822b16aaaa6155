# Aurora (ALCF): one task on each of a node's twelve GPU tiles. Written from the site's guide, and not run there.
# A job may start at most 1,000 multi-node mpiexec launches. A block uses one, and each MPI task another.
#   blockyard plan aurora.yaml --check
#   blockyard run aurora.yaml
executors:
  tiles:
    provider:
      type: pbs
      account: my-project
      queue: debug
      walltime: 30m
      nodes_per_block: 2
      node_type: wholenode
      cores_per_node: 104
      threads_per_core: 2
      memory_flag: none
      drop_directives: [ngpus] # the site's select has no GPU term
      discover: false # the hints say it all, and pbsnodes would list ten thousand nodes
      job_resources: { filesystems: "home:flare" }
      scheduler_options: ["-l place=scatter"]
      launcher: mpiexec -n {nodes} --ppn 1 --cpu-bind none
      worker_init: export ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE # tiles are named card.tile
      mpi: { launcher: pals }
    workers:
      available_accelerators: ["0.0", "0.1", "1.0", "1.1", "2.0", "2.1", "3.0", "3.1", "4.0", "4.1", "5.0", "5.1"]
      cpu_affinity: # eight cores for each tile, with their second threads. Cores 0 and 52 are left to the system
        - 1-8,105-112
        - 9-16,113-120
        - 17-24,121-128
        - 25-32,129-136
        - 33-40,137-144
        - 41-48,145-152
        - 53-60,157-164
        - 61-68,165-172
        - 69-76,173-180
        - 77-84,181-188
        - 85-92,189-196
        - 93-100,197-204

tasks:
  where:
    run: echo "$BLOCKYARD_NODE tile $ZE_AFFINITY_MASK"; grep Cpus_allowed_list /proc/self/status
    matrix: { seed: { from: 1, to: 48 } }
    stdout: results/$seed.txt
