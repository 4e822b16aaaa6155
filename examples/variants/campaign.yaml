# Calls variants on a Slurm cluster, from a laptop. The cluster needs bwa, samtools and bcftools.
# Put your login node, or its alias in ~/.ssh/config, in `host`.
#
#   node make-data.mjs               # makes up a genome, and reads for each row of lanes.csv
#   blockyard run campaign.yaml      # see results/variants.vcf
#
# Add or remove a row, or edit a FASTQ file or the reference, and run again: only what that affects is redone.

executors:
  cluster:
    provider:
      type: slurm
      cores_per_node: 2
      walltime: 10m
      # worker_init: module load bwa samtools bcftools
      ssh:
        host: login
        workdir: ~/variants
        upload: [data/]
        download: [results/]

params: { reference: data/genome.fa }

tasks:
  index:
    run: |
      mkdir index && cp "$reference" index/genome.fa
      bwa index index/genome.fa
      samtools faidx index/genome.fa
    inputs: [$reference]
    outputs: [index]

  align:
    table: lanes.csv
    needs: [index]
    run: |
      bwa mem -R "@RG\tID:$sample.$lane\tSM:$sample" index/genome.fa "data/$sample.$lane.fq" |
        samtools sort -o "lanes/$sample.$lane.bam"
    inputs: [data/$sample.$lane.fq]
    outputs: [lanes/$sample.$lane.bam]

  merge:
    each: align
    group_by: [sample] # one task for all the lanes of a sample
    needs: [align]
    run: samtools merge -b "$BLOCKYARD_NEEDED_FILES" "samples/$sample.bam"
    outputs: [samples/$sample.bam]

  split:
    needs: [index]
    run: |
      mkdir regions
      awk '{ print $1 "\t0\t" $2 > ("regions/" $1 ".bed") }' index/genome.fa.fai
    outputs: [regions]

  call:
    files: regions/{chromosome}.bed # matched once the needed tasks have ended
    # `order_only` keeps a task's outputs out of $BLOCKYARD_NEEDED_FILES, which so lists only the samples.
    needs: [merge, { task: split, order_only: true }, { task: index, order_only: true }]
    run: |
      bcftools mpileup --no-version -f index/genome.fa -T "$file" -b "$BLOCKYARD_NEEDED_FILES" |
        bcftools call --no-version -mv -o "calls/$chromosome.vcf"
    outputs: [calls/$chromosome.vcf]

  gather:
    needs: [call]
    run: bcftools concat --no-version -f "$BLOCKYARD_NEEDED_FILES" -o results/variants.vcf
    outputs: [results/variants.vcf]
