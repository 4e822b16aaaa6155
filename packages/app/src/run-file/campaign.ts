import {
  adviseParams,
  axisSource,
  buildCampaign,
  type Campaign,
  commandsSource,
  type Listing,
  listSource,
  namesReadBy,
  pointOutLookalikes,
  type RefuseValue,
  type Source,
  type TaskSpec,
  tableSource,
} from "@blockyard/campaign";
import { BlockyardError } from "@blockyard/core";
import type { Executor } from "@blockyard/core/engine";
import { type RunFile, textInputsOf } from "./load.js";
import { matchFiles } from "./match-files.js";

interface CampaignOptions {
  readonly runDir: string;
  readonly executors: readonly Executor[];
  /** Log in to match `files` on an SSH host. Without this, nothing is contacted. */
  readonly contact?: boolean;
}

/** What the tasks of one run file share while their sources are read. */
interface Reading extends CampaignOptions {
  readonly runFile: RunFile;
  /** The parameter names that the run file reads. */
  readonly used: ReadonlySet<string>;
  /** So that a table which several tasks name is read, held and remarked on once. */
  readonly tables: Map<string, Source>;
  notify(message: string): void;
}

/** Reads what a run file's tasks are made from, and checks them all. Throws `INVALID_CONFIG`. */
export async function loadCampaign(runFile: RunFile, options: CampaignOptions): Promise<Campaign> {
  const { tasks, refuseFor, source, text } = runFile;
  const notices = pointOutLookalikes(text, source.file ?? runFile.path);
  const notify = (message: string): void => void notices.push(message);
  const reading: Reading = { ...options, runFile, used: new Set(namesReadBy(text)), tables: new Map(), notify };
  const sources = new Map<string, (Source | Listing)[]>();
  for (const [name, spec] of Object.entries(tasks)) sources.set(name, await readSources(name, spec, reading));

  const setUp = Object.values(runFile.options.executors).map(({ provider }) => provider.workerInit ?? "");
  const campaign = buildCampaign({
    tasks,
    sources,
    params: runFile.params,
    workDir: runFile.dir,
    inputs: [runFile.path, ...textInputsOf(runFile)],
    inherited: { setUp: setUp.join("\n"), names: Object.keys(process.env) },
    // What is refused here may follow from how a table was read.
    refuseFor: (name) => (at, message) => refuseFor(name)(at, [message, ...notices].join("\nNote: ")),
  });
  return { ...campaign, notices: [...notices, ...campaign.notices, ...adviseParams(campaign.groups, reading.used)] };
}

async function readSources(name: string, spec: TaskSpec, reading: Reading): Promise<(Source | Listing)[]> {
  const { table, files, commands, matrix = {} } = spec;
  const { runFile, notify } = reading;
  const refuse = runFile.refuseFor(name);
  const sources: (Source | Listing)[] = [];
  if (table !== undefined) sources.push(await readTable(name, table, reading));
  if (files !== undefined) sources.push(await matchFiles(runFile, name, reading));
  if (commands !== undefined) {
    const refuseCommands: RefuseValue = (message) => refuse(["commands"], message);
    const text = readInput(runFile, commands, refuseCommands);
    sources.push(commandsSource(text, commands, refuseCommands, notify));
  }
  for (const [axis, values] of Object.entries(matrix)) {
    sources.push(axisSource(axis, values, (message) => refuse(["matrix", axis], message)));
  }
  return sources;
}

async function readTable(name: string, table: NonNullable<TaskSpec["table"]>, reading: Reading): Promise<Source> {
  const { runFile, tables, used, notify } = reading;
  const refuseTask = runFile.refuseFor(name);
  if (Array.isArray(table)) {
    const { file, lineOf } = runFile.source;
    const origin = (index: number): string =>
      [file, lineOf?.(["tasks", name, "table", index])].filter(Boolean).join(":");
    return listSource(table, origin, (index, message) => refuseTask(["table", index], message));
  }
  const refuse: RefuseValue = (message) => refuseTask(["table"], message);
  const stated = typeof table === "string" ? { file: table } : table;
  const id = JSON.stringify(stated);
  const source =
    tables.get(id) ?? (await tableSource(readInput(runFile, stated.file, refuse), stated, { used, notify, refuse }));
  tables.set(id, source);
  return source;
}

function readInput({ inputs }: RunFile, path: string, refuse: RefuseValue): string {
  try {
    return inputs.text(path);
  } catch (error) {
    if (error instanceof BlockyardError) refuse(error.message);
    throw error;
  }
}
