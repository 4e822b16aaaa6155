import fc from "fast-check";
import { expect, test } from "vitest";
import { expandHostlist } from "../../src/batch/hostlist.js";

test.each([
  ["n1", "n1"],
  ["n[098-101]", "n098 n099 n100 n101"],
  ["n[9-10],gpu1,n[3,1,1]", "n9 n10 gpu1 n3 n1 n1"],
  ["r[1-2]n[01-02]", "r1n01 r1n02 r2n01 r2n02"],
  ["n[1-2]-ib", "n1-ib n2-ib"],
])("%s is %s", (text, names) => {
  expect(expandHostlist(text).join(" ")).toBe(names);
});

test.each(["n[3-1]", "n[1-", "n1]", "n[]", "n[a-b]", "n[[1]]", "n[0-99999999999]", "a[1-9999]b[1-9999]"])(
  "%s is refused",
  (text) => {
    expect(() => expandHostlist(text)).toThrow(/is not a host list/);
  },
);

test("any ranges expand to their names, in order", () => {
  const run = fc.record({
    prefix: fc.stringMatching(/^[a-z][a-z0-9-]{0,4}$/),
    from: fc.nat(120),
    more: fc.nat(12),
    width: fc.nat(4),
  });
  const property = fc.property(fc.array(run), (runs) => {
    const pad = (n: number, width: number): string => String(n).padStart(width, "0");
    const text = runs.map(
      ({ prefix, from, more, width }) => `${prefix}[${pad(from, width)}-${pad(from + more, width)}]`,
    );
    const names = runs.flatMap((r) =>
      Array.from({ length: r.more + 1 }, (_, i) => r.prefix + pad(r.from + i, r.width)),
    );
    expect(expandHostlist(text.join())).toEqual(names);
  });
  fc.assert(property, { seed: 6 });
});
