# Many small tasks on a partition whose nodes are shared. Each block asks for 4 cores and 8G, and is charged for no more.
#   blockyard plan primes.yaml --check
#   blockyard run primes.yaml
executors:
  cpu:
    provider:
      type: slurm
      # partition: shared
      # account: my-project
      node_type: shared
      walltime: 20m
      cores_per_node: 4
      mem_per_node: 8G
    workers:
      mem_per_worker: 2G
    scaling:
      max_blocks: 3

tasks:
  primes:
    run: seq "${thousand}000" "${thousand}999" | factor | awk 'NF == 2 { n++ } END { print n }' > "results/$thousand.txt"
    matrix: { thousand: { from: 1, to: 24 } }
    outputs: [results/$thousand.txt]
  total:
    run: xargs cat < "$BLOCKYARD_NEEDED_FILES" | awk '{ n += $1 } END { print n }' > total.txt
    needs: [primes]
    outputs: [total.txt]
