import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { example } from "./helpers.js";
import { type Laptop, laptop } from "./ssh-helpers.js";

const RESULT = "results/variants.vcf";

/** The example as it is, but for its folder on the cluster. */
function variants(files: Record<string, string>): Laptop {
  const here = laptop(files);
  here.write({ "campaign.yaml": (example("variants")["campaign.yaml"] ?? "").replace("~/variants", here.workDir) });
  return here;
}

/** Gives how many tasks ran. */
async function run(here: Laptop): Promise<number> {
  const { exitCode, stdout, stderr } = await here.blockyard(["run", "campaign.yaml", "--json"]);
  expect(exitCode, stderr).toBe(0);
  const { succeeded, reused } = JSON.parse(stdout).tasks;
  return succeeded - reused;
}

/** From the same inputs, in new folders on both sides. */
async function freshResult(edited: Laptop): Promise<string> {
  const names = ["lanes.csv", ...readdirSync(join(edited.dir, "data")).map((name) => `data/${name}`)];
  const here = variants(Object.fromEntries(names.map((name) => [name, edited.read(name)])));
  await run(here);
  return here.read(RESULT);
}

/** One file of each task, with when it was written. This shows what ran without asking Blockyard. */
function outputsOf({ workDir }: Laptop): Map<string, number> {
  const paths = readdirSync(workDir, { recursive: true, encoding: "utf8" });
  const outputs = paths.filter((path) => /^(index\/.*bwt|regions\/chr1|(lanes|samples|calls|results)\/)/.test(path));
  return new Map(outputs.map((path) => [path, statSync(join(workDir, path)).mtimeMs]));
}

function samplesIn(vcf: string): string[] | undefined {
  return /^#CHROM.*\tFORMAT\t(.*)/m.exec(vcf)?.[1]?.split("\t");
}

const INDEX = ["index/genome.fa.bwt", "regions/chr1.bed"];
const lanes = (...names: string[]): string[] => names.map((name) => `lanes/${name}.bam`);
const samples = (...names: string[]): string[] => names.map((name) => `samples/${name}.bam`);
const calls = (...numbers: number[]): string[] => [...numbers.map((number) => `calls/chr${number}.vcf`), RESULT];

test("after each edit of a variant-calling pipeline, only the right tasks run, and the result is a fresh run's", async () => {
  const here = variants(example("variants"));
  const makeData = async (): Promise<void> => expect((await here.run(["node", "make-data.mjs"])).exitCode).toBe(0);
  await makeData();
  expect(await run(here)).toBe(14);
  // What was planted: 10 variants on each of 3 chromosomes in each of 3 samples.
  expect(here.read(RESULT).match(/\t1\/1:/g)).toHaveLength(90);

  let fresh = here.read(RESULT);
  const expectRerun = async (expected: string[], inputs: "edited" | "as before"): Promise<void> => {
    const [before, earlier] = [outputsOf(here), fresh];
    const [count, result] = await Promise.all([run(here), inputs === "edited" ? freshResult(here) : fresh]);
    fresh = result;
    const written = [...outputsOf(here)].flatMap(([path, ms]) => (before.get(path) === ms ? [] : [path]));
    expect([written.sort(), count]).toEqual([expected.sort(), expected.length]);
    expect(here.read(RESULT)).toBe(fresh);
    expect(fresh !== earlier).toBe(inputs === "edited");
  };

  // A sample is added.
  here.write({ "lanes.csv": `${here.read("lanes.csv")}damson,1\ndamson,2\n` });
  await makeData();
  await expectRerun([...lanes("damson.1", "damson.2"), ...samples("damson"), ...calls(1, 2, 3)], "edited");
  expect(samplesIn(fresh)).toEqual(["ash", "birch", "cedar", "damson"]);

  // A FASTQ file loses half of its reads.
  here.write({ "data/ash.2.fq": `${here.read("data/ash.2.fq").split("\n").slice(0, 3600).join("\n")}\n` });
  await expectRerun([...lanes("ash.2"), ...samples("ash"), ...calls(1, 2, 3)], "edited");

  // The reference loses a chromosome, whose calls stay on the disk, and its coordinates move.
  here.write({ "data/genome.fa": here.read("data/genome.fa").split(">chr3")[0]?.replace("\n", "\nGATTACA") ?? "" });
  const everyLane = lanes("ash.1", "ash.2", "birch.1", "cedar.1", "cedar.2", "damson.1", "damson.2");
  await expectRerun([...INDEX, ...everyLane, ...samples("ash", "birch", "cedar", "damson"), ...calls(1, 2)], "edited");
  expect(fresh).not.toContain("chr3");

  // Intermediate files are deleted.
  for (const path of [...lanes("cedar.1", "ash.1"), ...samples("cedar")]) rmSync(join(here.workDir, path));
  await expectRerun([], "as before");

  // The final file is deleted.
  for (const dir of [here.dir, here.workDir]) rmSync(join(dir, RESULT));
  await expectRerun([RESULT], "as before");

  // A sample is removed. Of the deleted files, those that the calls need are made again.
  here.write({ "lanes.csv": here.read("lanes.csv").replace("birch,1\n", "") });
  await expectRerun([...lanes("cedar.1"), ...samples("cedar"), ...calls(1, 2)], "edited");
  expect(samplesIn(fresh)).toEqual(["ash", "cedar", "damson"]);
  await here.expectNothingLeft();
}, 360_000);
