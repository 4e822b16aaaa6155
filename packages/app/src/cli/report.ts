import { mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, parse } from "node:path";
import type { Command } from "commander";
import { existingRunDir, runCommand, type Target } from "../runs/target.js";
import { print } from "../view/text.js";

export function defaultReportPath({ file }: Target): string {
  return file === undefined ? "report.html" : join(dirname(file), `${parse(file).name}.report.html`);
}

export function addReportCommand(program: Command): void {
  runCommand(program, "report", "write one HTML file that shows how a run went")
    .option("-o, --output <path>", "where to write it, or - for stdout (default: <file's name>.report.html)")
    .action(async (file: string | undefined, options: { runDir?: string; output?: string }): Promise<void> => {
      const target = { file, runDir: options.runDir };
      const runDir = existingRunDir(target);
      const [{ gatherReport }, { renderPage }] = await Promise.all([
        import("../report/gather.js"),
        import("../report/page.js"),
      ]);
      const page = renderPage(gatherReport(runDir, basename(file ?? runDir)));
      const { output = defaultReportPath(target) } = options;
      if (output === "-") return print([page]);
      mkdirSync(dirname(output), { recursive: true });
      writeFileSync(output, page);
      await print([`${output}\n`]);
    });
}
