// Asks what a site has defined. Grid Engine leaves it to each to say how jobs ask for cores, memory and GPUs.
import { invalidConfig } from "@blockyard/core";
import { couldNotAsk, type Host, needingScheduler, type Queues, type SiteFacts } from "@blockyard/core/providers";
import type { GridEngineOptions } from "./options.js";
import { elements, parseFields, parseMemoryMb, parseTimeMs } from "./syntax.js";

/** Grid Engine itself reads this as whoever runs the command. */
export const ME = "$user";

export interface SiteResource {
  readonly name: string;
  readonly shortcut: string;
  readonly type: string;
  readonly relation: string;
  /** Whether jobs use it up: NO, or per slot (YES), JOB or HOST. */
  readonly consumable: string;
  /** What a job that does not ask is given. */
  readonly usual: string;
}

/** One queue on one host. */
export interface QueueInstance {
  readonly name: string;
  readonly slots: number;
  readonly memoryMb?: number;
  readonly longestMs?: number;
}

export interface ParallelEnvironment {
  readonly name: string;
  /** Slots on each host, or `$pe_slots` for all on one, or a rule that spreads them as it finds room. */
  readonly rule: string;
  /** Whether `qrsh -inherit` may start processes on the job's other hosts. */
  readonly startsTasks: boolean;
  /** Those that have it, of the ones that a block may use. */
  readonly instances: readonly QueueInstance[];
}

export interface GridSite {
  readonly resources: readonly SiteResource[];
  /** Those that a block may use. There are none where hosts are started on demand. */
  readonly instances: readonly QueueInstance[];
  readonly environments: readonly ParallelEnvironment[];
  /** Whether a job may give its own rule with `-par`, which Son of Grid Engine lacks. */
  readonly takesRule: boolean;
}

type AskHost = (argv: string[]) => Promise<string>;

const LIST_INSTANCES = ["qstat", "-f", "-xml", "-F", "mem_total,h_rt", "-U", ME, "-u", ME];

export async function askSite(host: Host, options: GridEngineOptions): Promise<GridSite> {
  await requireGridEngine(host);
  const ask: AskHost = async (argv) => {
    const result = await needingScheduler("Grid Engine", host.run(argv));
    // An empty list is an error too, and says so or nothing.
    const isEmpty = result.exitCode === 1 && /^(no |$)/i.test(`${result.stdout}${result.stderr}`.trim());
    if (result.exitCode !== 0 && !isEmpty) throw couldNotAsk(argv[0] ?? "", result);
    return isEmpty ? "" : result.stdout;
  };
  const [resources, listing, names, usage] = await Promise.all([
    ask(["qconf", "-sc"]),
    ask(LIST_INSTANCES),
    ask(["qconf", "-spl"]).then(wordsOf),
    host.run(["qsub", "-help"]),
  ]);
  const all = parseInstances(listing);
  const select = async (...flags: string[]): Promise<QueueInstance[]> => {
    const inQueue = options.queue === undefined ? [] : ["-q", options.queue];
    const chosen = new Set(wordsOf(await ask(["qselect", "-U", ME, ...inQueue, ...flags])));
    return all.filter(({ name }) => chosen.has(name));
  };
  const environments: ParallelEnvironment[] = [];
  for (const name of names) {
    const [text, instances] = await Promise.all([ask(["qconf", "-sp", name]), select("-pe", name)]);
    const fields = parseFields(text);
    const startsTasks = /true/i.test(fields.get("control_slaves") ?? "");
    environments.push({ name, rule: fields.get("allocation_rule") ?? "", startsTasks, instances });
  }
  const takesRule = usage.stdout.includes("[-par ");
  return { resources: parseResources(resources), instances: await select(), environments, takesRule };
}

/** PBS has commands of the same names. Its qsub would take `-help` for a job's options, so qstat is asked. */
async function requireGridEngine(host: Host): Promise<void> {
  const result = await needingScheduler("Grid Engine", host.run(["qstat", "-help"]));
  const said = `${result.stdout}${result.stderr}`;
  if (said.includes("-explain")) return;
  if (!/^usage:/im.test(said)) throw couldNotAsk("qstat", result);
  throw invalidConfig(
    "The qstat on the PATH is not Grid Engine's. Use type: pbs if it is PBS's, or load Grid Engine's module",
  );
}

function wordsOf(text: string): string[] {
  return text.split(/\s+/).filter(Boolean);
}

function parseResources(table: string): SiteResource[] {
  return table.split("\n").flatMap((line) => {
    const [name = "#", shortcut = "", type = "", relation = "", requestable, consumable = "", usual = ""] =
      wordsOf(line);
    return name.startsWith("#") || requestable === "NO" ? [] : [{ name, shortcut, type, relation, consumable, usual }];
  });
}

function parseInstances(xml: string): QueueInstance[] {
  const instances = elements(xml, "Queue-List").map((queue) => ({
    name: elements(queue, "name")[0] ?? "",
    slots: Number(elements(queue, "slots_total")[0]),
    memoryMb: parseMemoryMb(elements(queue, "resource", "mem_total")[0]),
    longestMs: parseTimeMs(elements(queue, "resource", "h_rt")[0]),
  }));
  return instances.filter(({ slots }) => slots > 0);
}

/** No queue is the usual one: a job that names none may go to any. */
export async function findQueues(ask: AskHost): Promise<Queues | undefined> {
  const queues = wordsOf(await ask(["qconf", "-sql"]));
  return queues.length > 0 ? { queues } : undefined;
}

/** `init` takes the first queue, so the largest comes first, and then the one that allows the longest jobs. */
export async function describeSite(ask: AskHost): Promise<SiteFacts> {
  const rows = parseInstances(await ask(LIST_INSTANCES)).map(({ name, slots, ...rest }) => ({
    name: name.replace(/@.*/, ""),
    cores: slots,
    ...rest,
  }));
  const sizes = new Map<string, number>();
  for (const { name, cores } of rows) sizes.set(name, (sizes.get(name) ?? 0) + cores);
  const size = ({ name }: { name: string }): number => sizes.get(name) ?? 0;
  const distinct = [...new Map(rows.map((row) => [JSON.stringify(row), row])).values()];
  const never = Number.MAX_SAFE_INTEGER;
  return { queues: distinct.sort((a, b) => size(b) - size(a) || (b.longestMs ?? never) - (a.longestMs ?? never)) };
}
