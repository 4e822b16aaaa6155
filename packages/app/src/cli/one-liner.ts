// `exec` and `map`. What only a run of their own needs is loaded late, so that `--in` starts quickly.
import { fstatSync } from "node:fs";
import { isatty } from "node:tty";
import { invalidConfig, invalidTask } from "@blockyard/core";
import { type Command, InvalidArgumentError, Option } from "commander";
import { Display } from "../one-liner/display.js";
import { runInPool } from "../one-liner/in-pool.js";
import { type Batches, combinations, records, splitLists, withoutBlanks } from "../one-liner/input.js";
import type { Line } from "../one-liner/line.js";
import type { OwnRunFlags } from "../one-liner/own-run.js";
import { print, say } from "../view/text.js";
import { parseCount } from "./count.js";

const RESOURCES = [
  ["--cores <n>", "cores for each task. A fraction shares one"],
  ["--memory <size>", "memory for each task, like 4G"],
  ["--gpus <n>", "GPUs for each task. A fraction shares one"],
  ["--walltime <time>", "stop a task after this long, like 10m"],
  ["--processes <n>", "MPI ranks for each task"],
  ["--threads-per-process <n>", "cores for each rank"],
  ["--gpus-per-process <n>", "GPUs for each rank"],
] as const;

interface LineFlags
  extends OwnRunFlags,
    Partial<Pick<Line, "jobs" | "keepOrder" | "failFast" | "replace" | "upload" | "download">> {
  readonly retries?: string;
  readonly executor?: string;
  readonly uses?: readonly string[];
  readonly init?: string;
  readonly checkpoint?: boolean;
  readonly in?: string;
  readonly null?: boolean;
  readonly printRunFile?: boolean;
}

export function addExecCommand(program: Command): void {
  lineCommand(program, "exec", "run one command on a block, with its output live and its exit code")
    .argument("<command...>", "its words, or one quoted string for bash")
    .action(async (words: string[], flags: LineFlags, command: Command) => {
      refuseLateFlags(command, words, []);
      const input = fstatSync(0);
      if (input.isFIFO() || (input.isFile() && input.size > 0)) {
        say("The command does not get this stdin. To give it a file, redirect inside the quotes: 'prog < FILE'");
      }
      await carryOut(lineOf(command, words, 0), combinations([]), [], flags);
    });
}

export function addMapCommand(program: Command): void {
  lineCommand(program, "map", "run a command once for each value, or run the commands on stdin")
    .argument("[command...]", "its words, or one quoted string for bash, with {} for the value; then ::: VALUES")
    .option("-j, --jobs <n>", "at most this many tasks at once (default: all that fit)", parseCount)
    .option("-k, --keep-order", "print the output in the order of the values")
    .option("-0, --null", "the values on stdin end in NUL, as from find -print0")
    .option("-I, --replace <text>", "this text stands for the value, and braces for themselves", notEmpty)
    .option("--fail-fast", "stop at the first failure")
    .action(async (typed: string[], flags: LineFlags, command: Command) => {
      const { words, lists } = splitLists(typed);
      refuseLateFlags(command, words, lists.flat());
      if (words.length === 0 && lists.length > 1) throw invalidTask("Several lists need a command to be given to");
      const line = lineOf(command, words, Math.max(1, lists.length));
      if (lists.length > 0) return carryOut(line, combinations(lists), lists, flags);
      // Node reads a folder as an empty file.
      if (fstatSync(0).isDirectory()) throw invalidTask("Stdin is a folder. For its files, write ::: FOLDER/*");
      if (isatty(0)) say(`Type ${words.length > 0 ? "values" : "commands"}, one on each line, and then Ctrl-D.`);
      const lines = records(process.stdin, flags.null ?? false);
      await carryOut(line, words.length > 0 ? withoutBlanks(lines) : lines, [], flags).finally(() =>
        process.stdin.destroy(),
      );
    });
}

function lineCommand(program: Command, name: Line["name"], description: string): Command {
  const command = program.enablePositionalOptions().command(name).description(description).passThroughOptions();
  const repeated = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];
  command
    .option("--executors <name|file>", "use these saved executors (default: local, which is this machine)")
    .addOption(
      new Option("--in <file|dir>", "use the blocks of this live run").conflicts([
        "executors",
        "runDir",
        "printRunFile",
      ]),
    )
    .option("--executor <name>", "where there are several, use only this one; with a,b overflow from a to b");
  for (const [flag, help] of RESOURCES) command.option(flag, help);
  return command
    .option(
      "--uses <name[=n]>",
      "with --in: each task holds one, or n, of this limit of the run (repeatable)",
      repeated,
    )
    .option("--retries <n>", "try a failed task this many times more")
    .option("--checkpoint", "a task saves its state on SIGTERM, and carries on in the next block")
    .option("--init <text>", "shell text to run first, such as `conda activate bio`")
    .option("--upload <path>", "over SSH: copy this to the host first (repeatable)", repeated)
    .option("--download <path>", "over SSH: fetch this at the end (repeatable)", repeated)
    .option("--run-dir <dir>", "keep the run here, to resume it and for status, logs and results")
    .option("--fresh", "with --run-dir: start over, with the old run set aside")
    .option("--print-run-file", "print the run file that this line stands for, and run nothing");
}

function notEmpty(text: string): string {
  if (text === "") throw new InvalidArgumentError("Give some text, such as %.");
  return text;
}

/** Our flags end where the command begins. Taken as its own, `--executors` would leave the work on a login node. */
function refuseLateFlags(command: Command, words: readonly string[], values: readonly string[]): void {
  if (words[0] === "") throw invalidTask("The command is empty");
  const all = command.parent?.args ?? [];
  if (all[all.length - command.args.length - 1] === "--") return;
  const flags = new Set(command.options.flatMap(({ long, short }) => [long, short === "-0" ? undefined : short]));
  const late =
    words.find((word) => /^--(executors|run-dir|print-run-file)(=|$)|^--in=.*\.ya?ml$/.test(word)) ??
    words.find((word, at) => word === "--in" && /\.ya?ml$/.test(words[at + 1] ?? "")) ??
    values.find((value) => flags.has(value.replace(/=.*|(?<=^-j)\d+$/, "")));
  if (late === undefined) return;
  throw invalidTask(`${late} comes too late. Put it before the command; or, if it is the command's own, put -- there`);
}

function lineOf(command: Command, words: readonly string[], lists: number): Line {
  const flags: LineFlags = command.opts();
  const { jobs, keepOrder, failFast, replace, upload = [], download = [], executor, init, retries } = flags;
  const stated = RESOURCES.map(([flag]) => new Option(flag)).flatMap((option) => {
    const text: string | undefined = command.getOptionValue(option.attributeName());
    return text === undefined ? [] : [[option.name().replaceAll("-", "_"), asInYaml(text)]];
  });
  const resources = stated.length > 0 ? Object.fromEntries(stated) : undefined;
  const named = executor?.includes(",") ? executor.split(",") : executor;
  const settings = {
    resources,
    retries: retries && asInYaml(retries),
    executor: named,
    uses: usesOf(flags),
    init,
    checkpoint: flags.checkpoint,
  };
  const name = command.name() as Line["name"];
  return { name, words, lists, replace, settings, upload, download, jobs, keepOrder, failFast };
}

function usesOf({ uses, in: pool }: LineFlags): Record<string, string | number> | undefined {
  if (!uses) return undefined;
  if (pool === undefined) throw invalidTask("--uses is for the `limits` of a live run. Add --in, or use -j instead");
  return Object.fromEntries(uses.map((text) => text.split(/=(.*)/)).map(([name, n = "1"]) => [name, asInYaml(n)]));
}

function asInYaml(text: string): string | number {
  return /^-?\d+(\.\d+)?$/.test(text) ? Number(text) : text;
}

async function carryOut(line: Line, batches: Batches, lists: readonly string[][], flags: LineFlags): Promise<void> {
  if (flags.fresh && flags.runDir === undefined)
    throw invalidConfig("--fresh is for a run that is kept. Add --run-dir");
  if (flags.printRunFile) {
    const { asRunFile } = await import("../one-liner/as-run-file.js");
    return print([await asRunFile(line, { batches, lists, executors: flags.executors }, say)]);
  }
  const display = new Display(line);
  if (flags.in !== undefined) process.exitCode = await runInPool(line, batches, display, flags.in);
  else process.exitCode = await (await import("../one-liner/own-run.js")).runAlone(line, batches, display, flags);
}
