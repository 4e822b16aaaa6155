import { invalidConfig, plural } from "@blockyard/core";
import { formatBytes, SshHost } from "@blockyard/hosts/ssh";
import type { Command } from "commander";
import { wireExecutors } from "../config/executors.js";
import { loadRunFile } from "../run-file/load.js";
import { describeError } from "../runs/exit-codes.js";
import { print, printJson, say } from "../view/text.js";

export function addDownloadCommand(program: Command): void {
  program
    .command("download")
    .description("fetch new and changed results from the SSH hosts, during a run or after it")
    .argument("<file>", "the run file, whose `ssh.download` says what to fetch")
    .option("--run-dir <dir>", "accepted as by the other commands; what is fetched does not depend on it")
    .option("--json", "print JSON")
    .action(async (file: string, { json }: { json?: boolean }): Promise<void> => {
      const runFile = loadRunFile(file);
      const all = new Set(wireExecutors(runFile.options.executors, { notify: say }).map(({ host }) => host));
      const hosts = [...all].filter((host) => host instanceof SshHost).filter(({ options }) => options.download.length);
      if (hosts.length === 0) {
        const remedy = "Name what to fetch under a provider's `ssh`, as in `download: [results/]`";
        throw invalidConfig(`${file} has nothing to download. ${remedy}`);
      }

      const total = { files: 0, bytes: 0, unchanged: 0 };
      const faults: unknown[] = [];
      // One host being down must not keep back the results of another.
      for (const host of hosts) {
        try {
          const report = await host.download(runFile.dir);
          for (const key of ["files", "bytes", "unchanged"] as const) total[key] += report[key];
        } catch (error) {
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
