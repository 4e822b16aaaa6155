// Finds the cause of a failure in what a task printed. It is seldom the very last line.

const WINDOW_CHARACTERS = 16_384;
const WINDOW_LINES = 100;
const EXCERPT_LINES = 8;
const LINE_CHARACTERS = 280;
const TELLING_LINES = 3;

/** What launchers and interpreters add after any failure. */
const EPILOGUE = new RegExp(
  [
    /^srun: (?:error: \S+: tasks? [\d,-]+: (?:Exited with|Terminated|Killed)|Terminating|Job step aborted|launch\/|Force)/,
    /^(?:slurmstepd: |\[\S+\] )error: \*\*\* STEP \S+ ON \S+ CANCELLED AT \S+ \*\*\*$/,
    /^[\d.]+s: job\.exception (?:\S+ )?type=(?:rank|exec) severity=0 (?:rank \d|PMI_Abort)|^flux-job: task\(s\) /,
    /^\[\S+\] (?:\d+ more process|Set MCA parameter)/,
    /^(?:Abort\(\d+\) on node .*)?application called MPI_Abort/,
    /^Execution halted$|^Try '.* --help'|^Node\.js v\d|^g?make(?:\[\d+\])?: \*\*\* \[/,
  ]
    .map(({ source }) => source)
    .join("|"),
);
const RULE = /^[-=]{40,}$/;
/** Open MPI and Hydra put paragraphs between rules. Others than these, such as a lack of slots, are causes. */
const BOXED_EPILOGUE =
  /^(?:Primary job +terminated|MPI_ABORT was invoked|\S+ detected that one or more processes exited|\S+ has exited due to process rank|= +BAD TERMINATION)/;
const COMPLAINT =
  /error|exception|fatal|fail|panic|abort|fault\b|cannot|can't|could not|unable|invalid|denied|no such|not found|exceeded|out of|killed/i;
/** Words that say only that something went wrong. */
const VAGUE = new Set(
  `a abort aborted aborting above an and at check code command details due error errors exit exited exiting failed failure
  fatal for giving in job log logs non occurred of on pipeline process program run script see status step stopping task
  terminated terminating the to up was with zero`.split(/\s+/),
);

export interface Excerpt {
  /** A few lines. Whatever is left out before or within them is marked `…`. */
  readonly text: string;
  /** The one that best says why. */
  readonly cause: string;
  /** Those that tell this failure from others. */
  readonly telling: readonly string[];
}

export function wordsOf(text: string): string[] {
  return text.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
}

function isComplaint(line: string): boolean {
  // What is indented is a stack frame or quoted code.
  if (/^\s{2}|^\t|warning/i.test(line) || !COMPLAINT.test(line)) return false;
  return wordsOf(line.toLowerCase()).filter((word) => !VAGUE.has(word) && !/\d/.test(word)).length >= 2;
}

function clip(line: string): string {
  if (line.length <= LINE_CHARACTERS) return line;
  return `${line.slice(0, 0.7 * LINE_CHARACTERS)} … ${line.slice(-0.3 * LINE_CHARACTERS)}`;
}

function lastLines(text: string): string[] {
  const from = text.lastIndexOf("\n", text.length - WINDOW_CHARACTERS) + 1;
  // A progress bar keeps its last state.
  const lines = text.slice(from).split("\n").slice(-WINDOW_LINES);
  return lines.map((line) => clip(line.trimEnd().split("\r").at(-1) as string)).filter(Boolean);
}

function withoutEpilogue(lines: readonly string[]): string[] {
  let boxed = false;
  return lines.filter((line, at) => {
    if (!RULE.test(line)) return !boxed && !EPILOGUE.test(line);
    boxed = BOXED_EPILOGUE.test(lines[at + 1] ?? "");
    return false;
  });
}

function excerptFrom(lines: readonly string[], complaints: readonly string[]): Excerpt {
  const last = lines.at(-1) ?? "";
  const [first = last] = complaints;
  const at = lines.lastIndexOf(first);
  const cut = lines.length - EXCERPT_LINES;
  const shown = at < cut ? [first, "…", ...lines.slice(cut + 2)] : cut > 0 ? ["…", ...lines.slice(cut)] : lines;
  const closing = complaints.length > 0 ? [last] : lines.slice(-TELLING_LINES);
  return { text: shown.join("\n"), cause: first, telling: [...new Set([...complaints, ...closing])] };
}

export function excerptOfOutput({ stdout, stderr }: { readonly stdout: string; readonly stderr: string }): Excerpt {
  const complaintsIn = (lines: string[]): string[] => [...new Set(lines.filter(isComplaint))].slice(-TELLING_LINES);
  const all = lastLines(stderr);
  const errors = withoutEpilogue(all);
  if (errors.length > 0) return excerptFrom(errors, complaintsIn(errors));
  // Many simulation codes complain on stdout. The rest of it is results, which differ from task to task.
  const printed = withoutEpilogue(lastLines(stdout));
  const complaints = complaintsIn(printed);
  return { ...excerptFrom(printed.length > 0 ? printed : all, complaints), telling: complaints };
}

export function excerptOfStack(stack: string): string {
  return stack.split("\n", EXCERPT_LINES).map(clip).join("\n");
}
