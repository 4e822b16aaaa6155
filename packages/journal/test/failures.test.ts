import { expect, test } from "vitest";
import { type FailureGroup, groupFailure } from "../src/failures.js";

const RULE = "-".repeat(74);
const OPEN_MPI = `${RULE}
Primary job  terminated normally, but 1 process returned
a non-zero exit code. Per user-direction, the job has been aborted.
${RULE}
${RULE}
mpirun detected that one or more processes exited with non-zero status, thus causing
the job to be terminated. The first process to do so was:

  Process name: [[41137,1],0]
  Exit code:    3
${RULE}
`;

function grouped(...outputs: { stdout?: string; stderr?: string }[]): FailureGroup[] {
  const groups: FailureGroup[] = [];
  for (const [at, output] of outputs.entries()) {
    groupFailure(groups, { key: `t${at}`, name: "t", output: { exitCode: 1, stdout: "", stderr: "", ...output } });
  }
  return groups;
}

test.each([
  ["R's", "Execution halted\n"],
  ["a script's", "ERROR: pipeline step failed, see above\n"],
  ["a trap's", "removing the scratch folder\n"],
  [
    "Flux's",
    "1.097s: job.exception f2NUEW95 type=rank severity=0 rank 1 on n1 exited with code 5\nflux-job: task(s) exited with exit code 5\n",
  ],
  ["srun's", "srun: error: n1: tasks 0-3: Exited with exit code 1\nsrun: Terminating StepId=12.1\n"],
  ["Open MPI's", OPEN_MPI],
])("causes stay apart, and in sight, before %s last words", (_, closing) => {
  const causes = ["Error: the basis set is unknown", "write: Disk quota exceeded", "the mesh is too coarse"];
  const groups = grouped(...[...causes, ...causes].map((cause) => ({ stderr: `step 1\n${cause}\n${closing}` })));
  expect(groups.map(({ count, tail }) => [count, tail])).toEqual(
    causes.map((cause) => [2, expect.stringContaining(cause)]),
  );
});

test("one cause is one kind, whatever was printed before it", () => {
  const outputs = ["alpha", "beta"].map((word) => ({ stderr: `reading ${word}\n/${word}/in.dat: No such file\n` }));
  expect(grouped(...outputs).map(({ count }) => count)).toEqual([2]);
});

test("a cause far from the end, or on stdout, is shown, and every cut is marked", () => {
  const frames = Array.from({ length: 30 }, (_, at) => `  at frame${at}\n`).join("");
  const [far, printed, long, boxed] = grouped(
    { stderr: `starting\nIOException: the index is damaged\n${frames}` },
    { stdout: "step 10\nERROR: Lost atoms: original 400 current 398\n", stderr: OPEN_MPI },
    { stderr: `bad input: ${"word ".repeat(8000)}end\n` },
    { stderr: `${RULE}\nThere are not enough slots available\n${RULE}\n` },
  );
  expect(far?.tail).toMatch(/^IOException: the index is damaged\n…\n( {2}at frame\d+\n?){6}$/);
  expect(printed?.cause).toBe("ERROR: Lost atoms: original 400 current 398");
  expect(long?.tail).toMatch(/^bad input: .{100,200} … .{50,100}end$/);
  expect(boxed?.tail).toBe("There are not enough slots available");
});
