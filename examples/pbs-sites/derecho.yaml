# Derecho (NCAR): many 32-rank MPI runs on whole CPU nodes. Written from the site's guide, and not run there.
#   blockyard plan derecho.yaml --check
#   blockyard run derecho.yaml
executors:
  cpu:
    provider:
      type: pbs
      account: my-project
      queue: main
      walltime: 1h
      nodes_per_block: 2
      node_type: wholenode # all 128 cores are charged
      cores_per_node: 128
      mem_per_node: 235G
      discover: false # the hints say it all
      chunk_resources: { mpiprocs: 128, ompthreads: 1 }
      job_resources: { job_priority: economy } # or regular, or premium
      launcher: mpiexec -n {nodes} -ppn 1 --cpu-bind none
      mpi: { launcher: pals }
    scaling:
      max_blocks: 4
      max_node_hours: 8

tasks:
  member:
    run: [hostname] # your MPI program
    resources: { processes: 32 }
    matrix: { seed: { from: 1, to: 16 } }
    stdout: results/$seed.txt
