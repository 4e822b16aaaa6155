import { NO_OUTCOMES, select } from "@blockyard/campaign";
import { formatCount, formatDuration, messageOf, plural } from "@blockyard/core";
import { snakeKeys } from "@blockyard/core/config";
import { probeNode } from "@blockyard/worker-pool/probe";
import { type Command, InvalidArgumentError } from "commander";
import { policyOf, wireExecutors } from "../config/executors.js";
import { SCHEDULERS } from "../config/schedulers.js";
import { loadCampaign } from "../run-file/campaign.js";
import { meanMatches } from "../run-file/found-files.js";
import { type FileFlags, loadRunFile } from "../run-file/load.js";
import { planCampaign } from "../run-file/plan.js";
import { runDirOf } from "../runs/target.js";
import { type Forecast, type Spread, simulateCampaign } from "../simulate/campaign.js";
import { guessMatches } from "../simulate/placeholders.js";
import { lengthsFor, nodeFor, parseSpread, withMaxBlocks } from "../simulate/scenario.js";
import { oneLine, print, printJson, roughly, table } from "../view/text.js";
import { parseCount } from "./count.js";
import { executorsOption, setOption } from "./options.js";

const DEFAULT_QUEUE_WAIT = "5m";

interface Flags extends FileFlags {
  readonly length?: ReadonlyMap<string, Spread>;
  readonly matches?: ReadonlyMap<string, number>;
  readonly queueWait?: Spread;
  readonly maxBlocks?: readonly number[];
  readonly coresPerNode?: number;
  readonly seed?: number;
  readonly json?: boolean;
}

type Row = Forecast & { readonly maxBlocks: number };

export function addSimulateCommand(program: Command): void {
  program
    .command("simulate")
    .description("estimate the finish time and node-hours on a virtual clock, and start nothing")
    .argument("<file>", "the run file, in YAML or JSON")
    .addOption(setOption())
    .addOption(executorsOption())
    .option("--length <[name=]time>", "how long a task takes, like 10m or fit=5m..20m (repeatable)", addLength)
    .option(
      "--matches <[name=]n>",
      "how many files a pattern that has `needs` finds each time (repeatable)",
      addMatches,
    )
    .option("--queue-wait <time>", `how long a job waits, like 1h or 1m..2h (default: ${DEFAULT_QUEUE_WAIT})`, spread)
    .option("--max-blocks <list>", "values of max_blocks to compare, like 1,5,20", (text) =>
      text.split(",").map(parseCount),
    )
    .option("--cores-per-node <n>", "the size of a node, where the file does not say", parseCount)
    .option("--seed <n>", "draws other lengths and waits (default: 1)", parseCount)
    .option("--json", "print the result as JSON")
    .action(simulate);
}

function spread(text: string): Spread {
  try {
    return parseSpread(text);
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

function addLength(text: string, earlier: Flags["length"]): Flags["length"] {
  const at = text.lastIndexOf("=");
  return new Map(earlier).set(text.slice(0, Math.max(0, at)), spread(text.slice(at + 1)));
}

function addMatches(text: string, earlier: Flags["matches"]): Flags["matches"] {
  const at = text.lastIndexOf("=");
  return new Map(earlier).set(text.slice(0, Math.max(0, at)), parseCount(text.slice(at + 1)));
}

async function simulate(file: string, flags: Flags): Promise<void> {
  const runFile = loadRunFile(file, flags);
  const executors = wireExecutors(runFile.options.executors);
  const runDir = runDirOf({ file });
  const campaign = await loadCampaign(runFile, { runDir, executors });
  const guess = guessMatches(campaign, runFile.tasks, flags.matches ?? new Map(), (name) => meanMatches(runDir, name));
  const selection = select(campaign, NO_OUTCOMES);
  const policies = executors.map(policyOf);
  await planCampaign(runFile, campaign, policies, selection);
  const machine = policies.some(({ layout }) => layout.onHost) ? await probeNode(SCHEDULERS) : undefined;
  const { queueWait = parseSpread(DEFAULT_QUEUE_WAIT), seed = 1 } = flags;
  const lengthOf = lengthsFor(campaign, flags.length ?? new Map());
  const { limits } = runFile.options;
  const scenario = { limits, queueWait, seed, startMs: Date.now(), lengthOf, sizeOf: guess.sizeOf };

  const rows = (flags.maxBlocks ?? [undefined]).map((most): Row => {
    const tried = policies.map((policy) => (most === undefined ? policy : withMaxBlocks(policy, most)));
    const withNodes = tried.map((policy) => ({ policy, node: nodeFor(policy, machine, flags.coresPerNode) }));
    const maxBlocks = Math.max(...tried.map(({ scaling }) => scaling.maxBlocks));
    return { maxBlocks, ...simulateCampaign(campaign, selection, { ...scenario, executors: withNodes }) };
  });
  const { tasks } = guess;
  if (flags.json) return printJson(snakeKeys({ tasks, runs: rows }));
  const waits = [...new Set(queueWait.map(formatDuration))].join(" to ");
  const heading = `${plural(tasks, "task")}${policies.every(({ layout }) => layout.onHost) ? "" : `, with a queue wait of ${waits}`}`;
  const notes = [...campaign.notices, ...guess.notes].map((notice) => `Note: ${oneLine(notice, 400)}`);
  await print([heading, "", ...render(rows, tasks), ...notes].map((line) => `${line}\n`));
}

function render(rows: readonly Row[], tasks: number): string[] {
  const cells = rows.map(({ maxBlocks, finishSeconds, nodeHours, blocks, utilisation }) => [
    formatCount(maxBlocks),
    formatDuration(finishSeconds * 1000),
    roughly(nodeHours),
    formatCount(blocks),
    `${Math.round(utilisation * 100)}%`,
  ]);
  const problems = rows.flatMap(({ maxBlocks, succeeded, problem }) =>
    problem
      ? [
          "",
          `With max_blocks ${maxBlocks}, ${formatCount(succeeded)} of ${formatCount(tasks)} succeed. ${oneLine(problem, 400)}`,
        ]
      : [],
  );
  return [...table([["max_blocks", "finishes in", "node-hours", "jobs", "cores busy"], ...cells]), ...problems];
}
