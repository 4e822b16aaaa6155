import { mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, parse } from "node:path";
import type { Command } from "commander";
import { existingRunDir, type Target } from "../runs/target.js";
import { print } from "../view/text.js";
import { existingRunCommand } from "./options.js";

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
      const runDir = existingRunDir(target);
      const [{ gatherReport }, { renderPage }] = await Promise.all([
        import("../report/gather.js"),
        import("../report/page.js"),
      ]);
      await saveReport(renderPage(gatherReport(runDir, basename(file ?? runDir))), target, options.output);
    });
}
