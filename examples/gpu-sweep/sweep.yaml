# Twelve small trainings, four to a GPU, then one that has a device to itself. Run: blockyard run sweep.yaml
executors:
  gpu:
    # A rehearsal, which pretends to two GPUs where there are none. On a cluster, use something like
    #   provider: { type: slurm, partition: gpu, cores_per_node: 8, gpus_per_node: 2 }
    provider: { type: local, cores_per_node: 8, gpus_per_node: 2, oversubscribe: true }
    workers:
      gpus_per_worker: 0.25 # eight workers on a node, each with its share of the cores

tasks:
  trial:
    run: awk -v rate="$rate" -v momentum="$momentum" -v steps=200 -f train.awk > "results/trial-$rate-$momentum.tsv"
    matrix:
      rate: [0.0001, 0.0003, 0.001, 0.002]
      momentum: [0, 0.5, 0.9]
    inputs: [train.awk]
    outputs: [results/trial-$rate-$momentum.tsv]

  final:
    run: |
      read -r _ rate momentum _ < <(LC_ALL=C xargs sort -g < "$BLOCKYARD_NEEDED_FILES")
      awk -v rate="$rate" -v momentum="$momentum" -v steps=20000 -f train.awk > results/final.tsv
    needs: [trial]
    resources: { gpus: 1 }
    outputs: [results/final.tsv]
