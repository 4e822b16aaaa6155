import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { invalidConfig } from "@blockyard/core";
import { LocalHost } from "@blockyard/hosts/local";
import { codeOf } from "@blockyard/hosts/system";
import { probeNode } from "@blockyard/worker-pool/probe";
import { type Command, Option } from "commander";
import { SCHEDULERS } from "../config/schedulers.js";
import { type StarterTarget, starterFile } from "../run-file/starter.js";
import { commandFor } from "../runs/target.js";

const ASK_MS = 5000;

export function addInitCommand(program: Command): void {
  program
    .command("init")
    .description("write a commented run file for this machine, or for the scheduler found here")
    .argument("[file]", "the file to write", "blockyard.yaml")
    .addOption(
      new Option("--provider <type>", "write it for this provider instead").choices([
        "local",
        ...SCHEDULERS.map(({ type }) => type),
      ]),
    )
    .action(init);
}

async function init(file: string, { provider }: { provider?: string }): Promise<void> {
  if (/\.json$/i.test(file)) throw invalidConfig("init writes YAML, for its comments. End the name in .yaml");
  const site = await findSite(provider);
  const text = starterFile(file, site, fileURLToPath(new URL("run-file.schema.json", import.meta.url)));
  mkdirSync(dirname(file), { recursive: true });
  try {
    writeFileSync(file, text, { flag: "wx" });
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    throw invalidConfig(`${file} exists already. Give another name: blockyard init FILE`);
  }
  const next = commandFor("plan", { file }, ...("queues" in site ? ["--check"] : []));
  process.stdout.write(`Wrote ${file} for ${"queues" in site ? site.type : "this machine"}. Edit it, then: ${next}\n`);
}

async function findSite(wanted: string | undefined): Promise<StarterTarget> {
  const host = new LocalHost();
  const ask = (argv: string[]): Promise<string> =>
    host.run(argv, { timeoutMs: ASK_MS }).then(
      ({ exitCode, stdout }) => (exitCode === 0 ? stdout : ""),
      () => "",
    );
  for (const scheduler of SCHEDULERS.filter(({ type }) => type === (wanted ?? type))) {
    const found = await scheduler.findQueues(ask);
    if (found || wanted) return { type: scheduler.type, queueKey: scheduler.queueKey, queues: [], ...found };
  }
  const { cores, memoryMb } = await probeNode(SCHEDULERS);
  return { cores: cores.length, memoryMb };
}
