# Drives a Slurm cluster from a laptop. Put your login node, or its alias in ~/.ssh/config, in `host`.
# The counts in inputs/ are made up from known half-lives.
executors:
  cluster:
    provider:
      type: slurm
      cores_per_node: 2
      walltime: 10m
      ssh:
        host: login
        workdir: ~/decay
        upload: [inputs/]
        download: [results/]
    scaling:
      max_blocks: 2

tasks:
  subtract_background:
    files: inputs/{isotope}.tsv
    run: awk 'NR > 1 { print $1, $2 - $3 }' "$file"
    inputs: [$file] # edit one here, and the next run uploads it and redoes that isotope
    stdout: results/$isotope.net
  fit:
    call: ./fit.ts#halfLife
    each: subtract_background
    needs: [subtract_background]
    inputs: [results/$isotope.net]
