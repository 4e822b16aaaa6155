import { hasCode, invalidConfig, plural } from "@blockyard/core";
import { formatBytes } from "@blockyard/hosts/ssh";
import { readSnapshot } from "@blockyard/journal";
import type { Command } from "commander";
import { wireExecutors } from "../config/executors.js";
import { fetchResults, outputsAsRun } from "../remote/fetch-results.js";
import { readPointer } from "../remote/pointer.js";
import { loadRunFile } from "../run-file/load.js";
import { describeError } from "../runs/exit-codes.js";
import { runDirOf } from "../runs/target.js";
import { sshHostsOf } from "../transfers/hosts.js";
import { print, printJson, say } from "../view/text.js";
import { showTransfer } from "../view/transfers.js";
import { executorsOption } from "./options.js";

interface DownloadFlags {
  readonly json?: boolean;
  readonly runDir?: string;
  readonly executors?: string;
}

export function addDownloadCommand(program: Command): void {
  program
    .command("download")
    .description("fetch new and changed results from the SSH hosts, during a run or after it")
    .argument("<file>", "the run file, whose `ssh.download` says what to fetch")
    .option("--run-dir <dir>", "the run whose records say which files are finished")
    .addOption(executorsOption())
    .option("--json", "print JSON")
    .action(async (file: string, { json, runDir: given, executors: named }: DownloadFlags): Promise<void> => {
      const runDir = runDirOf({ file, runDir: given });
      // The results are where the run last was.
      const pointer = readPointer(runDir);
      const last = pointer ? pointer.executors : readSnapshot(runDir)?.savedExecutors;
      const runFile = loadRunFile(file, { executors: named ?? last });
      const executors = wireExecutors(runFile.options.executors, { notify: say, onTransfer: showTransfer });
      const hosts = sshHostsOf(executors).filter(({ downloads }) => downloads);
      if (hosts.length === 0) {
        const remedy = "Name what to fetch under a provider's `ssh`, as in `download: [results/]`";
        throw invalidConfig(`${file} has nothing to download. ${remedy}`);
      }

      const total = { files: 0, bytes: 0, unchanged: 0 };
      const faults: unknown[] = [];
      // One host being down must not keep back the results of another.
      for (const host of hosts) {
        try {
          const outputs = await outputsAsRun({ runFile, executors }, runDir, host);
          const report = await fetchResults({ host, localDir: runFile.dir, runDir, outputs });
          for (const key of ["files", "bytes", "unchanged"] as const) total[key] += report[key];
        } catch (error) {
          if (hasCode(error, "CANCELLED")) throw error;
          faults.push(error);
        } finally {
          await host.close();
        }
      }
      for (const fault of faults.slice(1)) say(`error: ${describeError(fault)}`);
      if (faults.length > 0) throw faults[0];
      const text = `Downloaded ${plural(total.files, "file")} (${formatBytes(total.bytes)}); ${total.unchanged} unchanged.`;
      await (json ? printJson(total) : print([text, "\n"]));
    });
}
