// Makes up data/genome.fa, and data/SAMPLE.LANE.fq for each row of lanes.csv. Files that are there already are kept.
// Each sample differs from the genome at 10 places on each chromosome.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";

const CHROMOSOMES = ["chr1", "chr2", "chr3"];
const LENGTH = 4000;
const READ_LENGTH = 100;
const READS_PER_CHROMOSOME = 600;
const VARIANTS_PER_CHROMOSOME = 10;

/** A whole number below `limit` that depends only on the words. */
const draw = (limit, ...words) => createHash("md5").update(words.join()).digest().readUInt32BE() % limit;

const basesOf = (chromosome) => Array.from({ length: LENGTH }, (_, at) => "ACGT"[draw(4, chromosome, at)]);

function readsOf(sample, lane, chromosome) {
  const bases = basesOf(chromosome);
  for (let variant = 1; variant <= VARIANTS_PER_CHROMOSOME; variant++) {
    const at = 350 * variant + draw(200, sample, chromosome, variant);
    bases[at] = "CGTA"["ACGT".indexOf(bases[at])];
  }
  return Array.from({ length: READS_PER_CHROMOSOME }, (_, read) => {
    const start = draw(LENGTH - READ_LENGTH, sample, lane, chromosome, read);
    const sequence = bases.slice(start, start + READ_LENGTH).join("");
    return `@${sample}.${lane}.${chromosome}.${read}\n${sequence}\n+\n${"I".repeat(READ_LENGTH)}\n`;
  }).join("");
}

function make(path, textOf) {
  if (!existsSync(path)) writeFileSync(path, CHROMOSOMES.map(textOf).join(""));
}

mkdirSync("data", { recursive: true });
make("data/genome.fa", (chromosome) => `>${chromosome}\n${basesOf(chromosome).join("")}\n`);
for (const row of readFileSync("lanes.csv", "utf8").trim().split(/\r?\n/).slice(1)) {
  const [sample, lane] = row.split(",");
  make(`data/${sample}.${lane}.fq`, (chromosome) => readsOf(sample, lane, chromosome));
}
