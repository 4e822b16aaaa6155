import { readFileSync } from "node:fs";

/** Fits a straight line to the logarithm of the counts, and gives the half-life in minutes. */
export function halfLife({ isotope }: { isotope: string }): number {
  const lines = readFileSync(`results/${isotope}.net`, "utf8").trim().split("\n");
  const points = lines.map((line) => line.split(" ").map(Number) as [minute: number, counts: number]);
  const middle = points.reduce((sum, [minute]) => sum + minute, 0) / points.length;
  const rise = points.reduce((sum, [minute, counts]) => sum + (minute - middle) * Math.log(counts), 0);
  const run = points.reduce((sum, [minute]) => sum + (minute - middle) ** 2, 0);
  return Number(((-Math.LN2 * run) / rise).toFixed(1));
}
