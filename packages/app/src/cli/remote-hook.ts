import { SshHost } from "@blockyard/hosts/ssh";
import { readHistory } from "@blockyard/journal";
import type { Command } from "commander";
import { wireExecutors } from "../config/executors.js";
import { bringHome, detachRemotely, reloadRemotely } from "../remote/move.js";
import { type Pointer, readPointer } from "../remote/pointer.js";
import { hostOf, RemoteRun, withFlags } from "../remote/remote-run.js";
import { type FileFlags, loadRunFile } from "../run-file/load.js";
import { EXIT } from "../runs/exit-codes.js";
import { runDirOf, type Target } from "../runs/target.js";
import { isTerminal, say } from "../view/text.js";
import { showTransfer } from "../view/transfers.js";
import { targetAndTask } from "./options.js";
import { saveReport } from "./report.js";

const FORWARDED = ["status", "tasks", "logs", "results", "report", "cancel"];

interface Flags extends FileFlags {
  readonly runDir?: string;
  readonly detach?: boolean;
  readonly fresh?: boolean;
  readonly output?: string;
  readonly block?: string;
  readonly follow?: boolean;
}

/** Comes before each command that takes a run file. One that belongs on an SSH host runs there, and we exit. */
export async function reachRemoteRun(command: Command): Promise<void> {
  const name = command.name();
  const flags: Flags = command.opts();
  const [first, second] = command.processedArgs;
  // The host takes the file's name from us. A task that passed for one there would have `cancel` end the whole run.
  const takesTask = command.registeredArguments[1]?.name() === "task";
  const target: Target = takesTask
    ? targetAndTask(first, second, flags.runDir).target
    : { file: first, runDir: flags.runDir };
  if (![...FORWARDED, "run", "plan", "reload"].includes(name) || (target.file ?? target.runDir) === undefined) return;
  const args = [name, ...(command.parent?.args.slice(1) ?? [])];
  const pointer = readPointer(runDirOf(target));

  if (pointer && name === "plan") {
    say(`What the run has done on ${pointer.ssh.host} since it was detached is not counted.`);
    return;
  }

  let code: number | undefined;
  if (name === "run") code = await placeRun(target, flags, args, pointer);
  else if (name === "reload") code = pointer && (await reloadRemotely(pointer, target, args));
  else if (pointer && !isBlockOfOurs(target, flags)) code = await forward(pointer, target, flags, args);
  if (code === undefined) return;
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
  process.exit(code);
}

/** Moves the run to the side where it is to go on. Gives an exit code if that is the host. */
async function placeRun(target: Target, flags: Flags, args: string[], pointer?: Pointer): Promise<number | undefined> {
  if (!flags.detach && !pointer) return undefined;
  const runFile = loadRunFile(target.file as string, flags);
  const executors = wireExecutors(runFile.options.executors, { notify: say, onTransfer: showTransfer });
  const [host, other] = new Set(executors.map(({ host }) => host));
  if (flags.detach && host instanceof SshHost && !other) {
    return detachRemotely({ runFile, target, host, executors, args, fresh: flags.fresh }).finally(() => host.close());
  }
  if (pointer) await bringHome(target, runFile.dir);
  if (flags.detach && other)
    say("The executors are on several hosts, so the coordinator stays here. Keep this machine on.");
  return undefined;
}

/** A block from before the run was detached is reached as the journal here describes it. */
function isBlockOfOurs(target: Target, { block }: Flags): boolean {
  return block !== undefined && readHistory(runDirOf(target)).blocks.has(block);
}

async function forward(pointer: Pointer, target: Target, flags: Flags, args: string[]): Promise<number> {
  const run = new RemoteRun(hostOf(pointer), pointer);
  try {
    if (args[0] !== "report") {
      const { columns, rows } = process.stdout;
      return await run.command(args, {
        target,
        screen: isTerminal(process.stdout) ? { columns, rows } : undefined,
        interruptible: flags.follow,
      });
    }
    const capture: Buffer[] = [];
    const code = await run.command(withFlags(args, "--output", "-"), { target, capture });
    if (code === EXIT.succeeded) await saveReport(Buffer.concat(capture), target, flags.output);
    return code;
  } finally {
    await run.host.close();
  }
}
