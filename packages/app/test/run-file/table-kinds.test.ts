import { commandsSource, LIMITS } from "@blockyard/campaign";
import { expect, test } from "vitest";
import { campaignOf, keysOf, parametersOf } from "./helpers.js";

async function read(name: string, text: string, keys = "", run = "python x.py") {
  const { groups, notices } = await campaignOf(`t: { run: '${run}', table: { file: ${name}, ${keys} } }`, {
    [name]: text,
  });
  return { rows: parametersOf(groups[0]), keys: keysOf(groups[0]), notices };
}

const SHEET = "[Header],\nDate,2025-01-02\n,\n[Reads],\n151,\n[Data],\nId,Dose\n007,3.10\nb c,1e3\n[Cloud],\nx,y\n";

test.each([
  ["t.txt", "007,3.10\nb c,1e3\n", "columns: [id, dose]"],
  ["t.txt", "# made today\n007;3.10\n\nb c;1e3;\n", "columns: [ID, Dose]"],
  ["t.txt", "名前\t量\n007\t3.10\nb c\t1e3\n", "header_line: 1, columns: [id, dose]"],
  ["t.txt", '  Id    Dose\n 007 \t 3.10  \n# two words\n"b c"  1e3\n', "delimiter: space"],
  ["t.txt", '# id dose\n007 3.10\n"b c" 1e3\n', "delimiter: space"],
  ["t.txt", '#\n007 3.10\n"b c" 1e3\n', "delimiter: space, columns: [id, dose]"],
  ["t.txt", "sep=;\n007;3.10\nb c;1e3\n", "columns: [id, dose]"],
  ["t.json", '```json\n[["007", 3.10], ["b c", 1e3]]\n```', "columns: [id, dose]"],
  ["t.csv", SHEET.replace(/(?<=^|,)[^,\n]*(?=,|\n)/gm, '"$&"'), ""],
  ["t.csv", SHEET, ""],
  ["t.csv", SHEET, "header_line: 7"],
  ["t.json", '[{"id": "007", "dose": 3.10},\n {"Dose": 1e3, "id": "b c"}]', ""],
  ["t.json", '[["007", 3.10], ["b c", 1e3]]', "columns: [id, dose]"],
  ["t.jsonl", '\uFEFF{"id": "007", "dose": 3.10}\r\n\r\n{"id": "b c", "dose": 1e3}', ""],
])("%s with %j and { %s } gives the same two tasks", async (name, text, keys) => {
  expect((await read(name, text, keys, "echo $id")).keys).toEqual(["t[dose=3.10,id=007]", 't[dose=1e3,id="b c"]']);
});

test("a JSON table's values stay as typed, whatever their kind", async () => {
  const text = '[{"a": 12345678901234567890, "b": {"c": [1.50, "2"]}, "d": true}, {"a": NaN, "b": null}]';
  expect((await read("t.json", text)).rows).toEqual([
    { a: "12345678901234567890", b: '{"c":[1.50,"2"]}', d: "true" },
    { a: "NaN", b: "", d: "" },
  ]);
});

test("a title above rows that have no header is pointed out", async () => {
  const { notices } = await read("t.csv", "Spring,\na,x\n", "columns: [id, n]");
  expect(notices).toEqual([expect.stringMatching(/t\.csv:1: .*If it is a title.*header_line: 1/)]);
});

test("row names are a parameter, and row numbers only if they are read", async () => {
  expect((await read("t.csv", ",group\nmouse_a,wt\n2,ko\n")).keys[0]).toBe("t[group=wt,row_name=mouse_a]");
  expect((await read("t.csv", '"","group"\n"1","wt"\n')).keys).toEqual(["t[group=wt]"]);
  expect((await read("t.csv", ",group\n1001,wt\n", "", "echo $row_name")).keys).toEqual(["t[group=wt,row_name=1001]"]);
});

test.each([
  ["s1\ns2\ns3\n", 2, /"s1" is taken for the header.*columns: \[id\]/, "columns: [id]", 3],
  ["s1\ns2\ns3\n", 2, /header_line: 1 ends this note/, "header_line: 1", 2],
  ["wt,a.fq\nko,b.fq\n", 1, /columns: \[c1, c2\]/, "columns: [c1, c2]", 2],
  ["Index   Sample\n1       a\n", 1, /delimiter: space/, "delimiter: space", 1],
  ["Id\na\n# 2 control\n", 1, /t\.txt:3: the line is taken for a comment.*comments: false/, "comments: false", 2],
])("%j gets a note, whose remedy ends it", async (text, before, note, remedy, after) => {
  const run = text.startsWith("Id\n") ? "echo $id" : undefined;
  const [doubted, stated] = [await read("t.txt", text, "", run), await read("t.txt", text, remedy, run)];
  expect([doubted.rows.length, doubted.notices]).toEqual([before, [expect.stringMatching(note)]]);
  expect([stated.rows.length, stated.notices]).toEqual([after, []]);
});

test.each([
  ["t.txt", "s1\ns2\n", "", /no parameter is named id.*columns: \[id\]/s],
  ["t.txt", "1\n2\n", "", /"1" cannot name a parameter.*columns:/],
  ["t.txt", "id\na\n", "columns: [id]", /t\.txt:1: the row repeats `columns`/],
  ["t.txt", "a 1\n", "columns: [id, n]", /columns: \[id, n\], delimiter: space/],
  ["t.txt", "a,1\nb,2,3\n", "columns: [id, n]", /t\.txt:2: the row has 3 cells, but `columns` names 2/],
  ["t.txt", "id a b\nx   2\n", "delimiter: space", /t\.txt:2: the row has 2 cells.*Write "" for an empty cell/],
  ["t.txt", '"id" "n"\n"m1" "a" 5\n', "delimiter: space", /header_line: 1, columns: \[row_name, id, n\]/],
  ["t.csv", "[A_Data]\nid,n\na,1\n\n[B_Data]\nid,m\na,2\n", "", /2 for \[A_Data\], 6 for \[B_Data\]/],
  ["t.json", '[{"id": 1},\n{"id": 2,}]', "", /t\.json:2: not valid JSON/],
  ["t.json", '{"id": 1}\n{"id": 2}', "", /name it \.jsonl/],
  ["t.json", '{"id": {"0": "a"}}', "", /orient="records"/],
  ["t.json", '["a"]', "", /entry 1: a is not an object.*columns: \[id\]/],
  ["t.jsonl", '{"id": 1}\n\n{"id": 1, "ID": 2}', "", /t\.jsonl:3: two keys give id/],
  ["t.jsonl", "\n", "", /has no rows/],
])("%s with %j and { %s } is refused with the remedy", async (name, text, keys, message) => {
  await expect(read(name, text, keys, "echo $id")).rejects.toThrow(message);
});

test("another tool's directive is refused if it changes what runs, and otherwise pointed out", async () => {
  const load = (line: string) => campaignOf("t: { commands: c.txt }", { "c.txt": `echo 1\n${line}\necho 2\n` });
  for (const line of ["#DISBATCH BARRIER", "#DISBATCH PREFIX cd a;", "#SWARM -g 2 --module R", "#SBATCH --array=1-3"]) {
    await expect(load(line)).rejects.toThrow(`c.txt:2: "${line}" is for another tool`);
  }
  expect((await load("#SWARM -g 24\n#SWARM -t 2")).notices).toEqual([expect.stringMatching(/c\.txt:2: .*`resources`/)]);
  expect((await load("#swarm -f c.txt --module R")).notices).toEqual([]);
});

test("too many commands are refused before any is read", () => {
  const text = `#DISBATCH BARRIER\n${"x\n".repeat(LIMITS.tasks + 1)}`;
  const refuse = (message: string): never => {
    throw new Error(message);
  };
  expect(() => commandsSource(text, "c", refuse)).toThrow("more lines than the limit of 5,000,000 tasks");
});
