import { unreadableEntries } from "@blockyard/core/providers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { resultOf, scriptedHost } from "../../core/test/providers/helpers.js";
import { askAccounting } from "../src/accounting.js";
import { directive, formatDirective, parseDirectives } from "../src/directives.js";
import { readSubmission } from "../src/jobs.js";
import { parseNodes } from "../src/nodes.js";
import { readStatus } from "../src/status.js";
import { countGresGpus, formatSize, formatWalltime, parseSizeMb, parseWalltimeMs } from "../src/units.js";

const seeded = { seed: 3, numRuns: 300 };
const awkward = fc.string({ unit: fc.constantFrom(..."ab-=# '\"\\$%é"), minLength: 1 });

test("a directive's value survives being written and read", () => {
  const survives = (value: string): void => {
    expect(parseDirectives(formatDirective(directive("comment", value)))).toMatchObject([{ name: "comment", value }]);
  };
  fc.assert(fc.property(awkward, survives), seeded);
});

test("any entry gives directives or an issue", () => {
  const answers = (entry: string): void => {
    const [issue] = unreadableEntries([`-${entry}`], parseDirectives);
    if (issue) expect(issue.message).toMatch(/never closed|not an sbatch option/);
    else expect(parseDirectives(`-${entry}`)).not.toEqual([]);
  };
  fc.assert(fc.property(awkward, answers), seeded);
});

test("a comment after a directive is not part of it", () => {
  expect(parseDirectives("#SBATCH -C nvme  # it's faster")).toMatchObject([{ words: ["-C", "nvme"] }]);
});

test("times and sizes survive being written and read", () => {
  const survives = (amount: number): void => {
    expect(parseWalltimeMs(formatWalltime(amount * 1000))).toBe(amount * 1000);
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
  expect(parseWalltimeMs(text)).toBe(seconds * 1000);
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
    expect(readStatus(result, ["42"], false).get("42")?.type).not.toBe("gone");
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

test("squeue and sacct give each job its own exit code, and a pending job its whole reason", async () => {
  const codes = fc.array(fc.integer({ min: 1, max: 255 }), { minLength: 1 });
  const readsBack = async (exitCodes: number[], reason: string): Promise<void> => {
    const numbers = exitCodes.map((_, index) => String(index + 1));
    const ends = exitCodes.map((exitCode) => ({ type: "gone", end: "failed", exitCode }));
    const queue = exitCodes.map((code, index) => `${numbers[index]}|FAILED|${code << 8}|NonZeroExitCode\n`).join("");
    const statuses = readStatus(resultOf({ stdout: `${queue}0|PENDING|0|${reason}\n` }), [...numbers, "0"], false);
    expect([...statuses.values()]).toEqual([...ends, { type: "queued", reason }]);
    const stdout = exitCodes.map((code, index) => `${numbers[index]}|FAILED|${code}:0\n`).join("");
    expect([...(await askAccounting(scriptedHost({ sacct: { stdout } }), { numbers })).values()]).toEqual(ends);
  };
  await fc.assert(fc.asyncProperty(codes, fc.stringMatching(/^[a-z][a-z|, [\]]*[a-z]$/), readsBack), seeded);
});

test("a list of generic resources gives the sum of its GPUs", () => {
  const entry = fc.record({
    name: fc.constantFrom("gpu", "gres/gpu", "gpu:a100", "gpu:1g.5gb", "gpumem", "shard"),
    count: fc.nat(16),
    sockets: fc.constantFrom("", "(S:0-1)", "(IDX:0,2)"),
  });
  const property = fc.property(fc.array(entry), (entries) => {
    const counts = entries.filter(({ name }) => name !== "gpumem" && name !== "shard").map(({ count }) => count);
    const text = entries.map(({ name, count, sockets }) => `${name}:${count}${sockets}`).join();
    expect(countGresGpus(text)).toBe(counts.length === 0 ? undefined : counts.reduce((a, b) => a + b));
  });
  fc.assert(property, seeded);
});
