import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { tempDir } from "../../../tests/helpers.js";
import { LineTasks } from "../src/one-liner/entry.js";
import { combinations, records, splitLists } from "../src/one-liner/input.js";
import type { Line } from "../src/one-liner/line.js";

const NASTY = `a b/it's "x" $(touch ran) \`touch ran\`;touch ran *\\.tar.gz`;

function workOf(words: string[], values: string[], more: Partial<Line> = {}) {
  const line: Line = { name: "map", words, lists: values.length, settings: {}, upload: [], download: [], ...more };
  const tasks = new LineTasks(line, { setUp: "", names: [] }, () => {});
  return tasks.taskOf(tasks.cellsOf(values) ?? []).work;
}

test.each([
  ["gzip", ["a b"], ["gzip", "a b"]],
  [
    "cp {} {.} {/} {//} {/.} {#}",
    ["d.x/f.tar.gz"],
    ["cp", "d.x/f.tar.gz", "d.x/f.tar", "f.tar.gz", "d.x", "f.tar", "1"],
  ],
  ["x {.} {//}", ["d.x/f"], ["x", "d.x/f", "d.x"]],
  ["x {2}-{1.} {} a{}", ["p.q", "r"], ["x", "r-p", "p.q", "r", "ap.q r"]],
  ["x $HOME ${1} $$ {a} {}", ["$value"], ["x", "$HOME", "${1}", "$$", "{a}", "$value"]],
])("the words %s with %j", (words, values, expected) => {
  expect(workOf(words.split(" "), values).command).toEqual(expected);
});

test("-I leaves braces alone", () => {
  expect(workOf(["grep", "a{3}", "{}", "%"], ["f"], { replace: "%" }).command).toEqual(["grep", "a{3}", "{}", "f"]);
});

test.each([
  [["printf %s {} | cat"]],
  [["printf %s"]],
  [['printf %s "{}"']],
  [["printf %s '{}'"]],
  [["printf %s $'{}'"]],
  [['printf %s "$(printf %s {})"']],
  [['printf %s "`printf %s {}`"']],
  [["# it's a comment\n(printf %s {})"]],
  [[": \\' \"'\"; cat <<< {} | tr -d '\\n'"]],
  [['printf %s "$value"']],
  [["value=$(echo 2); printf %s {}"]],
  [["echo a b | while read -r key value; do printf %s {}; done"]],
  [["for value in 1; do printf %s {}; done"]],
  [[". <(echo val''ue=2); printf %s {}"]],
  [[`trap 'printf %s "$value_dir/$value_name"' EXIT`]],
  [["sh", "-c", "value=2; printf %s {}"]],
  [["bash", "--rcfile", "/dev/null", "-c", "printf %s {}"]],
  [["sh", "-c", "printf %s {}"]],
  [["env", "bash", "-o", "pipefail", "-ec", "printf %s '{}' | cat"]],
  [["sh", "-c", 'printf %s "$1"', "sh", "{}"]],
])("%j gets a hostile value whole, and runs none of it", (words) => {
  const cwd = tempDir();
  const { command, surroundings } = workOf(words, [NASTY]);
  const [program = "", ...args] = typeof command === "string" ? ["bash", "-euc", command] : command;
  const env = { PATH: process.env.PATH, ...surroundings?.env };
  expect(execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] })).toBe(NASTY);
  expect(readdirSync(cwd)).toEqual([]);
});

test.each([
  ["echo $(({} * 2))", /arithmetic/],
  ["[[ {} -gt 3 ]]", /arithmetic/],
  ["echo ${PATH:{}}", /arithmetic/],
  ["cd x && eval echo {}", /second shell/],
  ["timeout 5 bash -lc 'echo {}'", /second shell/],
  ["trap 'rm {}.tmp' EXIT; true", /second shell/],
  ["if eval test -e {}; then :; fi", /second shell/],
  ['bash -c "echo $(basename {})"', /second shell/],
  ['"$SHELL" -c "echo {}"', /second shell/],
  ["echo start;", /cannot be added/],
  ["wc -l # count", /cannot be added/],
  ["cat <<E\n{}\nE", /here-document/],
  ["echo {2}", /1 list of values/],
  ["echo {%}", /not among the placeholders/],
  ["echo {} $vlaue", /Did you mean value/],
])("%j is refused", (script, message) => {
  expect(() => workOf([script], ["a[$(touch ran)]"])).toThrow(message);
});

test("a command of several lines, as -0 allows, may begin with a comment", () => {
  expect(workOf([], ["# first\necho a"]).command).toBe("# first\necho a");
});

test("arithmetic takes whole numbers", () => {
  expect(workOf(["echo $((({} + 1) * 2)) {}"], ["-4"]).command).toBe('echo $(((${value} + 1) * 2)) "${value}"');
});

test("lists give every combination, and an empty one gives none", () => {
  const rows = (typed: string): string[] => [...combinations(splitLists(typed.split(" ")).lists)].flat().map(String);
  expect(rows("x ::: a b ::: 1 2")).toEqual(["a,1", "a,2", "b,1", "b,2"]);
  expect(rows("x ::: a b :::")).toEqual([]);
});

test.each([
  ["\uFEFFé\r\n b \nlast", false, ["é", " b ", "last"], undefined],
  ["a\nb\0c\r\0", true, ["a\nb", "c\r"], undefined],
  ["a\nb\0c\n", false, ["a"], /Line 2 .* add -0/],
  [Buffer.from("a\n\xe9\n", "latin1"), false, ["a"], /Line 2 .* not UTF-8/],
  [`a\n${"x".repeat(100_001)}`, false, ["a"], /Line 2 .* over the limit/],
])("stdin %# is read however it is cut", async (text, byNul, expected, refusal) => {
  const bytes = Buffer.from(text);
  for (const cut of [1, 4, bytes.length]) {
    const values: string[] = [];
    const read = async (): Promise<void> => {
      const stream = Readable.from([bytes.subarray(0, cut), bytes.subarray(cut)]);
      for await (const batch of records(stream, byNul)) values.push(...batch.flat());
    };
    await (refusal ? expect(read()).rejects.toThrow(refusal) : read());
    expect(values).toEqual(expected);
  }
});
