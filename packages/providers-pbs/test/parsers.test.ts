import fc from "fast-check";
import { expect, test } from "vitest";
import { formatDirective, parseDirectives } from "../src/directives.js";
import { grantOf, nodeFileHosts } from "../src/grant.js";
import { pbsSchema } from "../src/options.js";
import { parseChunk, parseRecords } from "../src/records.js";
import { readStatus } from "../src/status.js";
import { formatSize, formatWalltime, parseSizeMb, parseWalltimeMs } from "../src/units.js";
import { said } from "./helpers.js";

test("a select chunk gives back its resources, whatever its count and though a value holds =", () => {
  const resources = fc.dictionary(fc.stringMatching(/^[a-z_]{1,8}$/), fc.stringMatching(/^[\w=.]{0,8}$/));
  const property = fc.property(fc.nat(), resources, (count, named) => {
    const chunk = [count, ...Object.entries(named).map((pair) => pair.join("="))].join(":");
    expect([...parseChunk(chunk)]).toEqual(Object.entries(named));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("times, sizes and directives read back as they were written", () => {
  const text = fc.string({ minLength: 1 });
  const property = fc.property(fc.nat(), text, (amount, value) => {
    expect(parseWalltimeMs(formatWalltime(amount * 1000))).toBe(amount * 1000);
    expect(parseSizeMb(formatSize(amount))).toBe(amount);
    expect(parseDirectives(formatDirective({ flag: "-A", value }))).toEqual([{ flag: "-A", value }]);
  });
  fc.assert(property, { seed: 1 });
});

test("any attributes survive a listing, and no text makes a job look gone", () => {
  const value = fc.string().map((text) => text.trim());
  const attributes = fc.dictionary(fc.stringMatching(/^[A-Za-z][\w.]*$/), value);
  const property = fc.property(
    attributes,
    fc.string({ unit: "binary" }),
    fc.constantFrom("\n", "\r\n"),
    (given, noise, end) => {
      const lines = Object.entries(given).map(([key, text]) => `    ${key} = ${text}`);
      expect(parseRecords(["Job Id: 7.h", ...lines, ""].join(end)).get("7.h")).toEqual(new Map(Object.entries(given)));
      expect(readStatus(["7.h"], said(noise, noise, 153))).toMatchObject([{ type: "unknown" }]);
      expect(grantOf(new Map(Object.entries({ exec_host: "a/0", exec_vnode: noise })), 0).hosts).toHaveLength(1);
    },
  );
  fc.assert(property, { seed: 1 });
});

test("any entry is accepted, or refused by its place in the list", () => {
  const entry = fc.string({ unit: fc.constantFrom(..."al-=,: '\"\\"), minLength: 1 });
  const property = fc.property(fc.constantFrom("-", "-l ", "-W "), entry, (flag, text) => {
    const { error } = pbsSchema.safeParse({ type: "pbs", schedulerOptions: ["-P x", flag + text] });
    for (const { path } of error?.issues ?? []) expect(path).toEqual(["schedulerOptions", 1]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a node file gives each host once, with a CPU for each of its lines", () => {
  const property = fc.property(
    fc.array(fc.constantFrom("a", "b.site", "c-1")),
    fc.constantFrom("\n", "\r\n"),
    (names, end) => {
      const hosts = [...new Set(names)].map((name) => ({ name, cpus: names.filter((each) => each === name).length }));
      expect(nodeFileHosts(names.join(end) + end, undefined)).toEqual(hosts);
    },
  );
  fc.assert(property, { seed: 1 });
});
