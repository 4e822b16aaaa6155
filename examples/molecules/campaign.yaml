# A spreadsheet of molecules through three stages: a program for each row, a function of its output, and one table.
#
#   blockyard plan campaign.yaml
#   blockyard run campaign.yaml --limit 2      # try two rows
#   blockyard run campaign.yaml                # then the rest; see results/summary.csv

tasks:
  orbitals:
    run: node huckel.mjs "$bonds"
    table: molecules.csv
    inputs: [huckel.mjs]
    resources: { memory: "${memory_mb}M", walltime: 1m } # an empty cell means the default

  energy:
    call: ./analyse.ts#piEnergy
    inputs: [analyse.ts]
    each: orbitals
    needs: [orbitals] # the one with the same row

  summary:
    call: ./analyse.ts#summarise
    needs: [energy] # all of them, since no parameter is shared
    allow_failed_needs: true
    outputs: [results/summary.csv]
