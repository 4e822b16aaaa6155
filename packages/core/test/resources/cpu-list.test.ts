import fc from "fast-check";
import { expect, test } from "vitest";
import { formatCpuList, parseCpuList } from "../../src/resources/cpu-list.js";

test("ranges, single CPUs, spaces and repeats are read", () => {
  expect(parseCpuList("8, 0-2,1 - 3\n")).toEqual([0, 1, 2, 3, 8]);
  expect(parseCpuList("")).toEqual([]);
  expect(formatCpuList([8, 0, 1, 2, 2, 10, 11])).toBe("0-2,8,10-11");
});

test.each(["3-1", "a", "0,,1", "-1", "0-", "1.5", "0-99999999999"])("%j is refused", (text) => {
  expect(() => parseCpuList(text)).toThrow(/is not a list of CPUs. Write it like/);
});

test("any set of CPUs reads back as itself", () => {
  const property = fc.property(fc.uniqueArray(fc.nat(40), { maxLength: 30 }), (cpus) => {
    expect(parseCpuList(formatCpuList(cpus))).toEqual(cpus.toSorted((a, b) => a - b));
  });
  fc.assert(property, { seed: 3 });
});

test("any text is read as ascending CPUs, or refused with the remedy", () => {
  const property = fc.property(fc.string({ unit: fc.constantFrom(..."0139-, \nx."), maxLength: 8 }), (text) => {
    let cpus: number[];
    try {
      cpus = parseCpuList(text);
    } catch (error) {
      expect(error).toMatchObject({ code: "INVALID_CONFIG", message: expect.stringContaining("Write it like") });
      return;
    }
    expect(cpus.every((cpu, i) => Number.isInteger(cpu) && cpu > (cpus[i - 1] ?? -1))).toBe(true);
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
});
