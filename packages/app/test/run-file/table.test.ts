import { stringify } from "csv-stringify/sync";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { nameOfHeading } from "../../src/campaign/names.js";
import { Rows } from "../../src/campaign/rows.js";
import type { TableFile } from "../../src/campaign/spec.js";
import { tableSource } from "../../src/run-file/sources/table.js";
import { campaignOf, parametersOf } from "./helpers.js";

class Refusal extends Error {}

async function read(text: string, table: Partial<TableFile> = {}, used: string[] = []) {
  const notices: string[] = [];
  const refuse = (message: string): never => {
    throw new Refusal(message);
  };
  const context = { used: new Set(used), notify: (notice: string) => notices.push(notice), refuse };
  const rows = new Rows([await tableSource(text, { file: "t.csv", ...table }, context)]);
  return { notices, rows, values: Array.from({ length: rows.count }, (_, row) => rows.parameters(row)) };
}

const CLEAN = [
  { molecule: "h2o", mem_gb: "007", note: "" },
  { molecule: "nh4", mem_gb: "3.10", note: "ion, charged" },
];

describe("a table gives the same tasks as the clean file", () => {
  test.each(
    Object.entries({
      clean: 'molecule,mem_gb,note\nh2o,007,\nnh4,3.10,"ion, charged"\n',
      semicolons: "molecule;mem_gb;note\nh2o;007;\nnh4;3.10;ion, charged\n",
      tabs: "molecule\tmem_gb\tnote\nh2o\t007\t\nnh4\t3.10\tion, charged",
      "a BOM and CRLF": '\uFEFFmolecule,mem_gb,note\r\nh2o,007,\r\nnh4,3.10,"ion, charged"\r\n',
      "CR alone": 'molecule,mem_gb,note\rh2o,007,\rnh4,3.10,"ion, charged"\r',
      "blank rows": '\n\nmolecule,mem_gb,note\n,,\nh2o,007,\n  \nnh4,3.10,"ion, charged"\n,,\n\n',
      "a title": 'Spring campaign\nmolecule,mem_gb,note\nh2o,007,\nnh4,3.10,"ion, charged"\n',
      "a padded title": "Spring, 2025;;\n;;\nmolecule;mem_gb;note\nh2o;007;\nnh4;3.10;ion, charged\n",
      "a title with the delimiter in it": 'Spring, 2025\n\nmolecule,mem_gb,note\nh2o,007,\nnh4,3.10,"ion, charged"\n',
      "a sep line": "sep=;\nmolecule;mem_gb;note\nh2o;007;\nnh4;3.10;ion, charged\n",
      "headings in any case": 'MOLECULE,Mem (GB), Note\nh2o,007,\nnh4,3.10,"ion, charged"\n',
      "spaces around cells": 'molecule, mem_gb, note\nh2o , 007, \nnh4, 3.10, "ion, charged"\n',
      "empty columns": 'molecule,,mem_gb,note,,\nh2o,,007,,,\nnh4,,3.10,"ion, charged",,\n',
      "a data frame's index": ',molecule,mem_gb,note\n0,h2o,007,\n1,nh4,3.10,"ion, charged"\n',
      comments: '# made by hand, in May\nmolecule,mem_gb,note\nh2o,007,\n# later\nnh4,3.10,"ion, charged"\n',
      "a repeated header": 'molecule,mem_gb,note\nh2o,007,\nmolecule,mem_gb,note\nnh4,3.10,"ion, charged"\n',
      "a Markdown fence": '```csv\nmolecule,mem_gb,note\nh2o,007,\nnh4,3.10,"ion, charged"\n```\n',
      "a short row": 'molecule,mem_gb,note\nh2o,007\nnh4,3.10,"ion, charged"\n',
    }),
  )("%s", async (_, text) => {
    const { groups } = await campaignOf("t: { run: 'true', table: t.csv }", { "t.csv": text });
    expect(parametersOf(groups[0])).toEqual(CLEAN);
  });
});

test.each([
  ["Mem (GB)", "mem_gb"],
  ["SampleID", "sample_id"],
  ["memGb", "mem_gb"],
  ["pH", "ph"],
  ["H2O", "h2o"],
  [" Température ", "temperature"],
])("the heading %j gives %s", (heading, name) => {
  expect(nameOfHeading(heading)).toBe(name);
});

test("values of a single column may hold any delimiter", async () => {
  const values = ["1,3-butadiene", 'a"; b', "$(rm x)", "c;d"];
  expect((await read(`name\n${values.join("\n")}\n`, {}, ["name"])).values).toEqual(values.map((name) => ({ name })));
});

test("the names that the task reads find a single column's header under a title", async () => {
  expect((await read("Spring campaign\nmolecule\nh2o\n", {}, ["molecule"])).values).toEqual([{ molecule: "h2o" }]);
});

test("rows are known by the line they start on, past titles, gaps and quoted line breaks", async () => {
  const { rows } = await read('Title\n\na,b\n1,"x\ny"\n\n2,z\n');
  expect([rows.describe(0, []), rows.describe(1, [])]).toEqual(["t.csv:4", "t.csv:7"]);
});

test.each([
  ["a,b\n1,2\n3,4,5\n", /t\.csv:3: the row has 3 cells, but line 1 has 2 headings/],
  ["a,b\nx,y,z\nu,v,w\n", /t\.csv:2: the row has 3 cells/],
  ['a,b\n1,2\n3,"4\n5,6\n', /t\.csv:3: a quote is never closed/],
  ["a,b;c\n1,2;3\n", /by commas or by semicolons.*delimiter: semicolon/],
  ["Mem GB,mem_gb\n1,2\n", /"Mem GB" and "mem_gb" both give mem_gb/],
  ["h2o,12\nnh4,13\n", /"12" cannot name a parameter/],
  ["a,,b\n1,x,2\n", /t\.csv:2: column 2 holds "x" but has no heading/],
  ["HTTP Proxy,b\n1,2\n", /http_proxy would replace a variable/],
  [`a,b\n1,${"x".repeat(100_001)}\n`, /t\.csv:2: a value is over the limit of 100,000 bytes/],
  ["a,b\n", /has no rows/],
  ["\n \n", /is empty/],
])("refusal %# names its cause", async (text, message) => {
  await expect(read(text)).rejects.toThrow(message);
});

test("the delimiter and the header's line can be stated", async () => {
  expect((await read("a,b;c\n1,2;3\n", { delimiter: "semicolon" })).values).toEqual([{ a_b: "1,2", c: "3" }]);
  expect((await read("made,today\na,b\n1,2\n", { headerLine: 2 })).values).toEqual([{ a: "1", b: "2" }]);
});

test.each([
  ["Title\na,b\n1,2\n", /headings are taken from line 2/],
  ["a,b\n1,2\n3\n", /t\.csv:3: the row has too few cells/],
  ["a;b\nx;1,5\n", /t\.csv:2: b is "1,5"/],
  ["a,b\nx,#DIV/0!\n", /a spreadsheet's error/],
  ["a,b\n,kg\nx,1\ny,2\n", /t\.csv:2: b is "kg", in a column of numbers/],
  ["a,b\nx,1\nTotal,1\n", /t\.csv:3: this looks like a line of totals/],
])("what is doubtful in %j is pointed out", async (text, notice) => {
  expect((await read(text)).notices).toEqual([expect.stringMatching(notice)]);
});

test("a table that is not UTF-8 is refused with the remedy", async () => {
  for (const bytes of [Buffer.from("a\ncafé\n", "latin1"), Buffer.from("\uFEFFa\nx\n", "utf16le")]) {
    await expect(campaignOf("t: { run: 'true', table: t.csv }", { "t.csv": bytes })).rejects.toThrow(
      /Save it as UTF-8/,
    );
  }
});

const awkward = fc.string({ unit: fc.constantFrom(..."ab1 ,;\t\n\"'$#\\é"), maxLength: 8 });

test("whatever a CSV writer saves is read back as that text", async () => {
  const row = fc.record({ id: fc.nat().map((id) => `r${id}`), one: awkward, two: awkward });
  await fc.assert(
    fc.asyncProperty(fc.array(row, { minLength: 1 }), fc.constantFrom(",", ";", "\t"), async (rows, delimiter) => {
      const text = stringify(rows, { header: true, delimiter, quoted_match: /^\s|\s$/ });
      expect((await read(text, {}, ["id"])).values).toEqual(rows);
    }),
    { seed: 7, numRuns: 300 },
  );
});

test("any text is either read or refused", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(awkward, { maxLength: 8 }), async (lines) => {
      try {
        expect((await read(lines.join("\n"))).values.length).toBeGreaterThan(0);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
      }
    }),
    { seed: 7, numRuns: 500 },
  );
});
