import { expect, test } from "vitest";
import { isPlainCommand } from "../src/runners/shell/sole-command.js";

const variables = { file: "", n: "", glob: "*.txt" };

test.each(['psi4 "inputs/$file.in" --basis=${n} "*.txt"\n', "./fit -n $n \\\n  '$n \\ \"' out/$n.txt"])(
  "%j is plain",
  (script) => expect(isPlainCommand(script, variables)).toBe(true),
);

test.each([
  "cat $other",
  "cat $constructor",
  "cat *.txt",
  "cat $glob",
  "cat $1",
  "cat $$",
  "cat $[n=1]",
  'cat "${n:=1}"',
  'cat "${n[$file]}"',
  'cat "$file',
  "cat >",
  "cat >&29",
  "cat <<EOF",
  "n=1 cat",
  `cat ${"$n".repeat(1000)}"`,
])("script %# is not plain", (script) => expect(isPlainCommand(script, variables)).toBe(false));
