/** Three stages over a table. `simulate` fails where its input says "bad", and every task notes in ran/ that it ran. */
export const PIPELINE_TASKS = `
tasks:
  simulate:
    table: samples.csv
    run: |
      echo >> "ran/simulate-$sample"
      if grep -q bad "inputs/$sample"; then echo "unreadable input" >&2; exit 4; fi
      echo $(($(cat "inputs/$sample") * factor))
    stdout: out/$sample.txt
  double:
    call: ./double.ts#double
    each: simulate
    needs: [simulate]
  collect:
    needs: [double]
    run: echo >> ran/collect; cp "$BLOCKYARD_NEEDS" collected.jsonl
`;

export const PIPELINE_FILES: Record<string, string> = {
  "samples.csv": "Sample;Factor\r\na;1\r\nb;10\r\nc;100\r\nd;1000\r\n",
  "inputs/a": "1",
  "inputs/b": "bad",
  "inputs/c": "3",
  "inputs/d": "bad",
  "ran/.keep": "",
  "double.ts": `import { appendFileSync, readFileSync } from "node:fs";
export function double({ sample }: { sample: string }, [simulated]: { stdout_file: string }[]): number {
  appendFileSync("ran/double-" + sample, "\\n");
  return 2 * Number(readFileSync(simulated.stdout_file, "utf8"));
}`,
};

export const PIPELINE_FIX: Record<string, string> = { "inputs/b": "2", "inputs/d": "4" };

/** How often each task has run, after one run with the bad inputs and one with the fix. */
export const PIPELINE_RUNS: Record<string, number> = {
  "simulate-a": 1,
  "simulate-b": 2,
  "simulate-c": 1,
  "simulate-d": 2,
  "double-a": 1,
  "double-b": 1,
  "double-c": 1,
  "double-d": 1,
  collect: 1,
};

export const PIPELINE_VALUES: number[] = [2, 40, 600, 8000];

export function jsonLines(text: string): Record<string, unknown>[] {
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}
