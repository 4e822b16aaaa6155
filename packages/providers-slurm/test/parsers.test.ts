import fc from "fast-check";
import { expect, test } from "vitest";
import { directive, formatDirective, parseDirectives } from "../src/directives.js";
import { parseNodes } from "../src/discovery.js";
import { readQueue } from "../src/status.js";
import { readSubmission } from "../src/submission.js";
import { countGresGpus, formatSize, formatTime, parseSizeMb, parseTimeMs } from "../src/units.js";
import { resultOf } from "./helpers.js";

const seeded = { seed: 3, numRuns: 300 };
const awkward = fc.string({ unit: fc.constantFrom(..."ab-=# '\"\\$%é"), minLength: 1 });

test("a directive's value survives being written and read", () => {
  const survives = (value: string): void => {
    const { directives, issues } = parseDirectives([formatDirective(directive("comment", value))]);
    expect({ directives, issues }).toMatchObject({ directives: [{ name: "comment", value }], issues: [] });
  };
  fc.assert(fc.property(awkward, survives), seeded);
});

test("any entry gives directives or an issue", () => {
  const answers = (entry: string): void => {
    const { directives, issues } = parseDirectives([`-${entry}`]);
    expect(directives.length > 0).not.toBe(issues.length > 0);
  };
  fc.assert(fc.property(awkward, answers), seeded);
});

test("a comment after a directive is not part of it", () => {
  expect(parseDirectives(["#SBATCH -C nvme  # it's faster"]).directives).toMatchObject([{ words: ["-C", "nvme"] }]);
});

test("times and sizes survive being written and read", () => {
  const survives = (amount: number): void => {
    expect(parseTimeMs(formatTime(amount * 1000))).toBe(amount * 1000);
    expect(parseSizeMb(formatSize(amount))).toBe(amount);
  };
  fc.assert(fc.property(fc.integer({ min: 1, max: 1e7 }), survives), seeded);
});

test.each([
  ["90", 5400],
  ["30:00", 1800],
  ["2:00:00", 7200],
  ["1-2", 93_600],
  ["1-2:30", 95_400],
  ["infinite", Infinity],
  ["0", Infinity],
])("Slurm reads the time %s as %d seconds", (text, seconds) => {
  expect(parseTimeMs(text)).toBe(seconds * 1000);
});

test.each([
  ["(null)", undefined],
  ["gpu", 1],
  ["gpu:a100", 1],
  ["gpu:a100:4(S:0,1),gpu:1g.5gb:7(S:1),tmpdisk:10G", 11],
  ["gpumem:80,shard:8", undefined],
])("%s is %s GPUs", (gres, count) => {
  expect(countGresGpus(gres)).toBe(count);
});

test("no output of a command that failed makes a job gone or accepted, unless it says so", () => {
  const noise = fc.string({ unit: fc.constantFrom(..."42|;:*\n RUN") });
  const careful = (stdout: string, stderr: string): void => {
    const result = resultOf({ exitCode: 1, stdout, stderr });
    expect(readQueue(result, ["42"], false).get("42")?.type).not.toBe("gone");
    expect(readSubmission(result).type).not.toBe("accepted");
    for (const row of parseNodes(stdout)) expect(row.cores).not.toBeNaN();
  };
  fc.assert(fc.property(noise, noise, careful), seeded);
});

test("sinfo's rows read back as the nodes that they describe", () => {
  const count = fc.integer({ min: 1, max: 64 });
  const readsBack = (sockets: number, perSocket: number, threads: number, gpus: number): void => {
    const row = `p*|${sockets * perSocket * threads}|${sockets}:${perSocket}:${threads}|1000|gpu:x:${gpus}|5:00|NO|a,b\r\n`;
    expect(parseNodes(row)).toMatchObject([
      { cores: sockets * perSocket, threadsPerCore: threads, gpus, features: ["a", "b"] },
    ]);
  };
  fc.assert(fc.property(count, count, count, count, readsBack), seeded);
});
