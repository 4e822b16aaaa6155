import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { invalidConfig } from "@blockyard/core";
import { LocalHost } from "@blockyard/hosts/local";
import { codeOf } from "@blockyard/hosts/system";
import { probeNode } from "@blockyard/worker-pool/probe";
import { type Command, Option } from "commander";
import { type Site, starterFile } from "../run-file/starter.js";
import { commandFor } from "../runs/target.js";

const ASK_MS = 5000;

export function addInitCommand(program: Command): void {
  program
    .command("init")
    .description("write a commented run file for this machine, or for the scheduler found here")
    .argument("[file]", "the file to write", "blockyard.yaml")
    .addOption(new Option("--provider <type>", "write it for this provider instead").choices(["local", "slurm", "pbs"]))
    .action(init);
}

async function init(file: string, { provider }: { provider?: Site["type"] }): Promise<void> {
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
  const next = commandFor("plan", { file }, ...(site.type === "local" ? [] : ["--check"]));
  process.stdout.write(
    `Wrote ${file} for ${site.type === "local" ? "this machine" : site.type}. Edit it, then: ${next}\n`,
  );
}

async function findSite(wanted: Site["type"] | undefined): Promise<Site> {
  const host = new LocalHost();
  /** Nothing if there is no such program. A scheduler that is installed but silent gives no names. */
  const ask = (argv: string[]): Promise<string | undefined> =>
    host.run(argv, { timeoutMs: ASK_MS }).then(
      ({ exitCode, stdout }) => (exitCode === 0 ? stdout : ""),
      () => undefined,
    );
  const partitions = (wanted ?? "slurm") === "slurm" ? await ask(["sinfo", "--noheader", "--format=%P"]) : undefined;
  if (partitions || wanted === "slurm") {
    const queues = [...new Set(partitions?.split(/\s+/).filter(Boolean))];
    const usual = queues.find((name) => name.endsWith("*"));
    return { type: "slurm", queues: queues.map((name) => name.replace(/\*$/, "")), usual: usual?.slice(0, -1) };
  }
  const server = (wanted ?? "pbs") === "pbs" ? await ask(["qstat", "-B", "-f"]) : undefined;
  if (server?.includes("pbs_version") || wanted === "pbs") {
    return { type: "pbs", queues: [], usual: /default_queue = (\S+)/.exec(server ?? "")?.[1] };
  }
  const { cores, memoryMb } = await probeNode();
  return { type: "local", cores: cores.length, memoryMb };
}
