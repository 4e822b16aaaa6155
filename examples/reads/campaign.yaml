# One command for each input file. Put another file in fastq/ and run again: only it and the table are done.
#
#   blockyard run campaign.yaml                # see results/gc.tsv

tasks:
  filter:
    files: fastq/{sample}_R1.fastq # gives $file and $sample
    run: awk -v min_quality=20 -f filter.awk "$file"
    stdout: results/$sample.fastq
    # init: conda activate bio                 # once per warm shell, not once per task

  gc:
    each: filter
    needs: [filter]
    run: |
      awk -v name="$sample" '
        NR % 4 == 2 { bases += length($0); gc += gsub(/[GC]/, "") }
        END { printf "%s\t%d\t%.3f\n", name, NR / 4, gc / bases }
      ' "results/$sample.fastq"
    stdout: results/$sample.gc

  table:
    needs: [gc]
    run: printf 'sample\treads\tgc\n'; cat results/*.gc
    stdout: results/gc.tsv
