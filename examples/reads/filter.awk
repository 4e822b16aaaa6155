# Keeps the FASTQ reads whose mean quality is at least min_quality.
BEGIN { for (code = 33; code < 127; code++) phred[sprintf("%c", code)] = code - 33 }
{ read[NR % 4] = $0 }
NR % 4 == 0 {
  sum = 0
  for (i = 1; i <= length($0); i++) sum += phred[substr($0, i, 1)]
  if (sum >= min_quality * length($0)) print read[1] "\n" read[2] "\n" read[3] "\n" $0
}
