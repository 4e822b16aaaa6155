import { Command } from "commander";
import manifest from "../../../../package.json" with { type: "json" };

/** In the order that `--help` lists them. Loading all of them takes several times as long as starting Node. */
const COMMANDS: Readonly<Record<string, () => Promise<(program: Command) => void>>> = {
  exec: async () => (await import("./one-liner.js")).addExecCommand,
  map: async () => (await import("./one-liner.js")).addMapCommand,
  init: async () => (await import("./init.js")).addInitCommand,
  plan: async () => (await import("./plan.js")).addPlanCommand,
  simulate: async () => (await import("./simulate.js")).addSimulateCommand,
  run: async () => (await import("./run.js")).addRunCommand,
  status: async () => (await import("./status.js")).addStatusCommand,
  tasks: async () => (await import("./tasks.js")).addTasksCommand,
  logs: async () => (await import("./logs.js")).addLogsCommand,
  reload: async () => (await import("./reload.js")).addReloadCommand,
  results: async () => (await import("./results.js")).addResultsCommand,
  dashboard: async () => (await import("./dashboard.js")).addDashboardCommand,
  report: async () => (await import("./report.js")).addReportCommand,
  download: async () => (await import("./download.js")).addDownloadCommand,
  cancel: async () => (await import("./cancel.js")).addCancelCommand,
  probe: async () => (await import("./probe.js")).addProbeCommand,
  relay: async () => (await import("./relay.js")).addRelayCommand,
  schema: async () => (await import("./schema.js")).addSchemaCommand,
};

/** Habits from other tools. Going by spelling alone, `--dry-run` would be answered with `--rerun`. */
const HABITS: readonly (readonly [error: RegExp, advice: string])[] = [
  [/unknown option '--dry-?run'/, "To see what would run: blockyard plan FILE"],
  [/unknown command '(?:submit|start|resume|.*\.(?:ya?ml|json))'/, "To start or resume a run: blockyard run FILE"],
  [/unknown command '(?:stop|kill)'/, "To end a run and its jobs: blockyard cancel FILE"],
];

/** It has only the commands that a line starting with `word` needs. A usage error is thrown, after it is printed. */
export async function createProgram(word = ""): Promise<Command> {
  const program = new Command("blockyard")
    .description(manifest.description)
    .version(manifest.version)
    .showHelpAfterError("Add --help to see how it is used.")
    .configureOutput({ outputError: (text, write) => write(withAdvice(text)) })
    .exitOverride();
  if (word === "--version" || word === "-V") return program;
  const needed = Object.entries(COMMANDS).filter(([name]) => name === word || !Object.hasOwn(COMMANDS, word));
  for (const add of await Promise.all(needed.map(([, load]) => load()))) add(program);
  program.hook("preAction", async (_, command) => {
    if (command.registeredArguments[0]?.name() !== "file") return;
    await (await import("./remote-hook.js")).reachRemoteRun(command);
  });
  return program;
}

function withAdvice(usageError: string): string {
  const [, advice] = HABITS.find(([error]) => error.test(usageError)) ?? [];
  return advice ? `${usageError.split("\n")[0]}\n${advice}\n` : usageError;
}
