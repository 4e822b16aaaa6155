# Polaris (ALCF): one task on each of a node's four A100s. Written from the site's guide, and not run there.
#   blockyard plan polaris.yaml --check
#   blockyard run polaris.yaml
executors:
  gpu:
    provider:
      type: pbs
      account: my-project
      queue: debug # prod needs nodes_per_block of 10 or more
      walltime: 30m
      nodes_per_block: 2
      node_type: wholenode
      cores_per_node: 32
      threads_per_core: 2
      gpus_per_node: 4
      memory_flag: none
      discover: false # the hints say it all
      job_resources: { filesystems: "home:eagle" } # name every one that the tasks use
      scheduler_options: ["-l place=scatter"]
      launcher: mpiexec -n {nodes} --ppn 1 --cpu-bind none --depth=64
      interface: bond0
      mpi: { launcher: pals }
    workers:
      gpus_per_worker: 1
      cpu_affinity: block-reverse # GPU 0 is nearest to the last eight cores

tasks:
  where:
    run: echo "$BLOCKYARD_NODE GPU $CUDA_VISIBLE_DEVICES"; grep Cpus_allowed_list /proc/self/status
    matrix: { seed: { from: 1, to: 16 } }
    stdout: results/$seed.txt
