import type { Executor } from "@blockyard/core/coordinator/executor";
import { BlockyardError } from "@blockyard/core/errors";
import { buildCampaign } from "../campaign/build.js";
import { axisSource, listSource } from "../campaign/inline.js";
import type { Source } from "../campaign/rows.js";
import type { Campaign, KeyPath } from "../campaign/types.js";
import { type RunFile, textInputsOf } from "./load.js";
import { matchFiles } from "./match-files.js";
import { commandsSource } from "./sources/commands.js";
import { tableSource } from "./sources/table.js";

export interface CampaignOptions {
  readonly runDir: string;
  readonly executors: readonly Executor[];
  /** Log in to match `files` on an SSH host. Without this, nothing is contacted. */
  readonly contact?: boolean;
}

/** Reads what a run file's tasks are made from, and checks them all. Throws `INVALID_CONFIG`. */
export async function loadCampaign(runFile: RunFile, options: CampaignOptions): Promise<Campaign> {
  const { tasks, inputs, refuseFor, source, text } = runFile;
  const notices: string[] = [];
  const notify = (message: string): void => void notices.push(message);
  const used = new Set(text.match(/(?<=\$\{?)[a-z]\w*/g));
  const pointOutSpaces = (content: string, file: string | undefined): string => {
    const at = content.indexOf("\u00a0");
    const line = at < 0 ? 0 : content.slice(0, at).split("\n").length;
    if (line) notify(`${file}:${line}: the line has a no-break space, which bash does not take for a space.`);
    return content;
  };
  pointOutSpaces(text, source.file);
  const tables = new Map<string, Source>();
  const sources = new Map<string, Source[]>();

  for (const [name, { table, files, commands, matrix = {} }] of Object.entries(tasks)) {
    const refuseAt =
      (...path: KeyPath) =>
      (message: string): never =>
        refuseFor(name)(path, message);
    const read = (key: string, path: string): string => {
      try {
        return inputs.text(path);
      } catch (error) {
        if (error instanceof BlockyardError) refuseAt(key)(error.message);
        throw error;
      }
    };
    const own: Source[] = [];
    if (Array.isArray(table)) {
      const origin = (index: number): string =>
        [source.file, source.lineOf?.(["tasks", name, "table", index])].filter(Boolean).join(":");
      own.push(listSource(table, origin, (index, message) => refuseAt("table", index)(message)));
    } else if (table !== undefined) {
      const file = typeof table === "string" ? { file: table } : table;
      const id = JSON.stringify(file);
      const rows =
        tables.get(id) ??
        (await tableSource(read("table", file.file), file, { used, notify, refuse: refuseAt("table") }));
      tables.set(id, rows);
      own.push(rows);
    }
    if (files !== undefined) own.push(await matchFiles(runFile, name, { ...options, notify }));
    if (commands !== undefined)
      own.push(commandsSource(pointOutSpaces(read("commands", commands), commands), commands, refuseAt("commands")));
    for (const [axis, values] of Object.entries(matrix)) own.push(axisSource(axis, values, refuseAt("matrix", axis)));
    sources.set(name, own);
  }

  const setUp = Object.values(runFile.options.executors).map(({ provider }) => provider.workerInit ?? "");
  const inherited = { setUp: setUp.join("\n"), names: Object.keys(process.env) };
  const campaign = buildCampaign({
    tasks,
    sources,
    workDir: runFile.dir,
    inputs: [runFile.path, ...textInputsOf(runFile)],
    inherited,
    refuseFor,
  });
  return { ...campaign, notices: [...notices, ...campaign.notices] };
}
