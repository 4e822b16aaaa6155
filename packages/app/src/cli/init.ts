import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { hasCode, invalidConfig, shellJoin } from "@blockyard/core";
import { parseConfig } from "@blockyard/core/config";
import { type Host, type Scheduler, sshSchema } from "@blockyard/core/providers";
import { LocalHost } from "@blockyard/hosts/local";
import { SshHost } from "@blockyard/hosts/ssh";
import { codeOf } from "@blockyard/hosts/system";
import { probeNode } from "@blockyard/worker-pool/probe";
import { type Command, Option } from "commander";
import { gatewayPath } from "../config/assets.js";
import { pathToSave } from "../config/saved-executors.js";
import { SCHEDULERS } from "../config/schedulers.js";
import { executorsFile, type SavedSite } from "../run-file/executors-starter.js";
import { type StarterTarget, starterFile } from "../run-file/starter.js";
import { commandFor } from "../runs/target.js";
import { say } from "../view/text.js";

const ASK_MS = 5000;

interface InitFlags {
  readonly provider?: string;
  readonly executors?: string;
  readonly ssh?: string;
}

type AskHost = Parameters<Scheduler["findQueues"]>[0];

export function addInitCommand(program: Command): void {
  program
    .command("init")
    .description("write a commented run file, or save executors, for this machine or the scheduler found here")
    .argument("[file]", "the run file to write (default: blockyard.yaml)")
    .addOption(
      new Option("--provider <type>", "write it for this provider instead").choices([
        "local",
        ...SCHEDULERS.map(({ type }) => type),
      ]),
    )
    .option("--executors <name>", "save executors under this name instead, as the scheduler describes them")
    .option("--ssh <host>", "with --executors: for the scheduler on this host")
    .action((file: string | undefined, flags: InitFlags) => {
      if (flags.executors === undefined) return writeRunFile(file ?? "blockyard.yaml", flags);
      if (file === undefined) return saveExecutors(flags.executors, flags);
      throw invalidConfig(`--executors saves executors, and writes no run file. Leave out ${file}`);
    });
}

async function writeRunFile(file: string, { provider, ssh }: InitFlags): Promise<void> {
  if (ssh !== undefined) throw invalidConfig("--ssh is for saving executors. Add --executors NAME");
  const site = await findSite(askOn(new LocalHost()), provider);
  const text = starterFile(file, site, fileURLToPath(new URL("run-file.schema.json", import.meta.url)));
  writeNew(file, text, "Give another name: blockyard init FILE");
  const next = commandFor("plan", { file }, ...("queues" in site ? ["--check"] : []));
  process.stdout.write(`Wrote ${file} for ${"queues" in site ? site.type : "this machine"}. Edit it, then: ${next}\n`);
}

async function saveExecutors(name: string, { provider, ssh }: InitFlags): Promise<void> {
  const path = pathToSave(name);
  const remedy = "Edit it, remove it, or give another name";
  // Before anyone is asked for a password.
  if (existsSync(path)) throw invalidConfig(`${path} exists already. ${remedy}`);
  const site = await (ssh === undefined ? describe(new LocalHost(), provider) : describeOverSsh(ssh, provider));
  writeNew(path, executorsFile(name, site), remedy);
  const place = ssh ?? "this machine";
  const what = "queues" in site.target ? `${site.target.type} on ${place}` : `${place}, with no scheduler`;
  const next = shellJoin(["blockyard", "exec", "--executors", name, "hostname"]);
  process.stdout.write(`Wrote ${path} for ${what}. Check it, then: ${next}\n`);
}

function writeNew(file: string, text: string, remedy: string): void {
  if (/\.json$/i.test(file)) throw invalidConfig("init writes YAML, for its comments. End the name in .yaml");
  mkdirSync(dirname(file), { recursive: true });
  try {
    writeFileSync(file, text, { flag: "wx" });
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    throw invalidConfig(`${file} exists already. ${remedy}`);
  }
}

async function describeOverSsh(ssh: string, wanted: string | undefined): Promise<SavedSite> {
  // The folder that the default working directories are in, so that no other is made.
  const options = parseConfig(sshSchema, { host: ssh, workdir: "blockyard" }, { keys: "snake", at: ["--ssh"] });
  const host = new SshHost(options, { gatewayPath, notify: say });
  try {
    await host.connect(process.cwd());
    return { ...(await describe(host, wanted)), ssh };
  } finally {
    await host.close();
  }
}

async function describe(host: Host, wanted: string | undefined): Promise<SavedSite> {
  const ask = askOn(host);
  const target = await findSite(ask, wanted);
  const scheduler = SCHEDULERS.find(({ type }) => "type" in target && type === target.type);
  return { target, facts: await scheduler?.describeSite?.(ask) };
}

function askOn(host: Host): AskHost {
  return (argv) =>
    host.run(argv, { timeoutMs: ASK_MS }).then(
      ({ exitCode, stdout, timedOut }) => {
        if (timedOut) say(`${argv[0]} did not answer, so what it would have said is left out.`);
        return exitCode === 0 ? stdout : "";
      },
      (error: unknown) => (hasCode(error, "HOST_UNREACHABLE") ? Promise.reject(error) : ""),
    );
}

async function findSite(ask: AskHost, wanted: string | undefined): Promise<StarterTarget> {
  for (const scheduler of SCHEDULERS.filter(({ type }) => type === (wanted ?? type))) {
    const found = await scheduler.findQueues(ask);
    if (found || wanted) return { type: scheduler.type, queueKey: scheduler.queueKey, queues: [], ...found };
  }
  const { cores, memoryMb } = await probeNode(SCHEDULERS);
  return { cores: cores.length, memoryMb };
}
