import fc from "fast-check";
import { expect, test } from "vitest";
import { checkMpiCommand, splitSharedOutput } from "../../src/mpi/command.js";
import { tokenize } from "../../src/mpi/shell-text.js";
import { shellJoin } from "../../src/shell-quote.js";

const seeded = { seed: 4, numRuns: 500 };
const shellish = fc.string({ unit: fc.constantFrom(..."a1 \n;&|<>(){}$`'\"\\#-") });

test.each([
  "./sim -in melt.in",
  "\n# the run\n./sim \\\n  --steps 10;\n",
  "./sim\r\n",
  'OMP_PLACES=cores ./sim "a; b" \'c | d\' e\\&f "$(date; id)" ${name:-a;b} `a|b` $((1 | 2))',
  "./sim > out 2>&1 < in &> all",
  "./sim <(sort a | uniq) $'it\\'s; fine'",
  "./sim <<'END'\none; two\nthree\nEND\n",
  'bash -c "a && b"',
  "./sim a#b # and; a comment",
])("%j is one command", (command) => {
  expect(() => checkMpiCommand(command, false)).not.toThrow();
});

test.each([
  "./prepare\n./sim",
  "./prepare; ./sim",
  "cd out && ./sim",
  "./sim || true",
  "./sim | tee log",
  "./sim &",
  "(./sim)",
  "for i in 1 2; do ./sim; done",
  "./sim <<END\ninput\nEND\n./analyse",
  './sim "$(echo ")")"; ./analyse',
])("%j is refused, showing the manual form", (command) => {
  expect(() => checkMpiCommand(command, false)).toThrow(/every rank would run.*launch: "manual".*\$BLOCKYARD_LAUNCH/s);
  expect(() => checkMpiCommand(command, true)).not.toThrow();
});

test.each([
  ["mpirun -n 4 ./sim"],
  ["A=1 /usr/bin/srun ./sim"],
  ["$BLOCKYARD_LAUNCH ./sim"],
  [["mpiexec", "./sim"]],
  ["flux run -n4 ./sim"],
])("%j would start a launcher on every rank", (command) => {
  expect(() => checkMpiCommand(command, false)).toThrow(expect.objectContaining({ code: "INVALID_TASK" }));
});

test.each([
  ['./sim > "out/${name}.log" 2>&1 # all of it', "./sim ", '> "out/${name}.log" 2>&1'],
  ["./sim < in >> $name", "./sim < in ", ">> $name"],
  ["./sim > out.$BLOCKYARD_RANK 2>&1", "./sim > out.$BLOCKYARD_RANK 2>&1", ""],
  ["./sim > $(hostname)", "./sim > $(hostname)", ""],
  ["./sim '>' out", "./sim '>' out", ""],
])("the ranks of %j share only output that they would all name alike", (command, each, shared) => {
  expect(splitSharedOutput(command)).toEqual({ each, shared });
});

test("quoted words are one command, whatever they hold", () => {
  const oneWordEach = (words: string[]): void => {
    expect(tokenize(shellJoin(["./sim", ...words])).map(({ kind }) => kind)).toEqual([
      "word",
      ...words.map(() => "word"),
    ]);
  };
  fc.assert(fc.property(fc.array(shellish), oneWordEach), seeded);
});

test("any text splits into tokens that follow one another", () => {
  const inOrder = (text: string): void => {
    let end = 0;
    for (const token of tokenize(text)) {
      expect(token.start).toBeGreaterThanOrEqual(end);
      end = token.start + token.text.length;
      expect(text.slice(token.start, end) || undefined).toBe(token.text);
    }
  };
  fc.assert(fc.property(shellish, inOrder), seeded);
});
