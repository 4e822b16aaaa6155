import { mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, parse } from "node:path";
import type { Command } from "commander";
import { runDirOf, type Target } from "../runs/target.js";
import { print } from "../view/text.js";
import { existingRunCommand } from "./options.js";

export function titleOf(target: Target): string {
  return basename(target.file ?? runDirOf(target));
}

/** `output` is the flag as typed. */
export async function saveReport(page: string | Uint8Array, { file }: Target, output?: string): Promise<void> {
  if (output === "-") return print([page]);
  const path = output ?? (file === undefined ? "report.html" : join(dirname(file), `${parse(file).name}.report.html`));
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, page);
  await print([`${path}\n`]);
}

export function addReportCommand(program: Command): void {
  existingRunCommand(program, "report", "write one HTML file that shows how a run went")
    .option("-o, --output <path>", "where to write it, or - for stdout (default: <file's name>.report.html)")
    .action(async (file: string | undefined, options: { runDir?: string; output?: string }): Promise<void> => {
      const target = { file, runDir: options.runDir };
      const [{ RunReporter }, { renderPage }, { parseQuery }] = await Promise.all([
        import("../report/reporter.js"),
        import("../report/page.js"),
        import("../report/common/find-tasks.js"),
      ]);
      const reporter = new RunReporter(target);
      const report = await reporter.report(parseQuery("")).finally(() => reporter.close());
      await saveReport(renderPage(report, titleOf(target), reporter.savedTasks()), target, options.output);
    });
}
