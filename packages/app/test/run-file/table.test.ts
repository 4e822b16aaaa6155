import { nameOfHeading, tableSource } from "@blockyard/campaign";
import { stringify } from "csv-stringify/sync";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Rows } from "../../../campaign/src/graph/rows.js";
import type { TableFile } from "../../../campaign/src/graph/table-file.js";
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
      "UTF-16, as Excel's Unicode Text": Buffer.from(
        '\uFEFFmolecule\tmem_gb\tnote\r\n h2o \t007\t\r\nnh4\t3.10\t"ion, charged"\r\n',
        "utf16le",
      ),
      "big-endian UTF-16": Buffer.from(
        '\uFEFFmolecule,mem_gb,note\nh2o,007,\nnh4,3.10,"ion, charged"\n',
        "utf16le",
      ).swap16(),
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

test.each([
  ["# molecule,basis\nh2o,sto\n", { molecule: "h2o", basis: "sto" }, 1],
  ["# molecule\nh2o\n", { molecule: "h2o" }, 1],
  ["# molecule, by size\nmolecule,basis\nh2o,sto\n", { molecule: "h2o", basis: "sto" }, 0],
  ["# molecule\nname,basis\nh2o,sto\n", { name: "h2o", basis: "sto" }, 0],
])("a comment is the header, with a note, only where nothing else names a parameter: %j", async (text, row, notes) => {
  const { values, notices } = await read(text, {}, ["molecule"]);
  expect(values).toEqual([row]);
  expect(notices).toEqual(Array(notes).fill("t.csv: the headings are taken from the comment on line 1."));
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
  ['a,b\nx,"1,200.5"\n', /t\.csv:2: b is "1,200\.5"/],
  ["a,b\nx,−1.5\ny,−2\n", /t\.csv:2: b is "−1\.5", which most programs read as no number/],
  ["a,b\nx,#DIV/0!\n", /a spreadsheet's error/],
  ["a,b\n,kg\nx,1\ny,2\n", /t\.csv:2: b is "kg", in a column of numbers/],
  ["a,b\nx,1\nTotal,1\n", /t\.csv:3: this looks like a line of totals/],
])("what is doubtful in %j is pointed out", async (text, notice) => {
  expect((await read(text)).notices).toEqual([expect.stringMatching(notice)]);
});

test.each([
  [Buffer.from("a\ncafé\n", "latin1"), /not UTF-8 text \(see line 2\)\. Save it as UTF-8/],
  [Buffer.from("a\nx\n", "utf16le"), /NUL character on line 1.*Save it as UTF-8/],
  [Buffer.from("\uFEFFa\nxy", "utf16le").subarray(0, -1), /see line 2\)\. Save it as UTF-8/],
  [Buffer.from([0xff, 0xfe, 0, 0, 0x61, 0, 0, 0]), /NUL character on line 1.*Save it as UTF-8/],
  ["a\nx\0\0\n", /NUL character on line 2/],
])("bytes %# are refused with their line and the remedy", async (bytes, message) => {
  await expect(campaignOf("t: { run: 'true', table: t.csv }", { "t.csv": bytes })).rejects.toThrow(message);
});

test("a heading's name is settled: as a heading, it gives itself", () => {
  const heading = fc.string({ unit: fc.constantFrom(..."abAB12 _-(é℃"), maxLength: 12 });
  fc.assert(
    fc.property(heading, (text) => {
      const name = nameOfHeading(text);
      expect(name).toMatch(/^(?:[a-z\d]+(?:_[a-z\d]+)*)?$/);
      expect(nameOfHeading(name)).toBe(name);
    }),
    { seed: 7 },
  );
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
