# One command for each input file. Put another file in fastq/ and run again: only it and the table are done.
#
#   blockyard run campaign.yaml                # see results/gc.tsv
#   blockyard run campaign.yaml --set min_quality=30

params: { min_quality: 20 }

tasks:
  filter:
    files: fastq/{sample}_R1.fastq # gives $file and $sample
    run: awk -v min_quality="$min_quality" -f filter.awk "$file" > "results/$sample.fastq"
    inputs: [$file, filter.awk] # edit one, and what depends on it runs again
    outputs: [results/$sample.fastq]
    # init: conda activate bio                 # once per warm shell, not once per task

  gc:
    each: filter
    needs: [filter]
    run: |
      awk -v name="$sample" '
        NR % 4 == 2 { bases += length($0); gc += gsub(/[GC]/, "") }
        END { printf "%s\t%d\t%.3f\n", name, NR / 4, gc / bases }
      ' "results/$sample.fastq" > "results/$sample.gc"
    outputs: [results/$sample.gc]

  table:
    needs: [gc]
    run: |
      printf 'sample\treads\tgc\n' > results/gc.tsv
      xargs cat < "$BLOCKYARD_NEEDED_FILES" >> results/gc.tsv
    outputs: [results/gc.tsv]
