# Uses every node of the job that it is started in, and submits nothing.
#   sbatch slurm.sh          or          qsub pbs.sh
# If the job ends first, submit it again: finished tasks are not repeated.
executors:
  job:
    provider:
      type: allocation

tasks:
  sample:
    run: sleep 0.5; echo "seed $seed ran on $BLOCKYARD_NODE"
    matrix: { seed: { from: 1, to: 16 } }
    stdout: results/$seed.txt
