import { resolve } from "node:path";
import { invalidTask } from "@blockyard/core";
import { parseConfig, snakeKeys } from "@blockyard/core/config";
import { limitsSchema } from "@blockyard/core/engine";
import { IN_WORKER } from "@blockyard/core/protocol";
import type { SshPrompt } from "@blockyard/hosts/ssh";
import { Run } from "@blockyard/runtime";
import * as z from "zod";
import { managerPath } from "../config/assets.js";
import { executorSchema, executorsSchema, runOptionsFields, wireExecutors } from "../config/executors.js";
import {
  type BuiltInProvider,
  builtInProviderSchema,
  customProviderSchema,
  isCustomProvider,
} from "../config/providers.js";
import { openRun } from "../runs/open.js";
import { Events } from "./events.js";
import { RunFolder } from "./run-folder.js";
import { path } from "./templates.js";
import type { StartOptions, Yard } from "./types.js";
import { type OpenYard, openYard } from "./yard.js";

const provider = z.union([customProviderSchema, builtInProviderSchema]).prefault({ type: "local" });

const startSchema = z.strictObject({
  ...runOptionsFields,
  executors: executorsSchema(executorSchema.extend({ provider })),
  limits: limitsSchema.optional(),
  runDir: path.optional(),
  fresh: z.boolean().optional(),
  workDir: path.default("."),
  sshPrompt: z.custom<SshPrompt>((prompt) => typeof prompt === "function", "expected a function").optional(),
});

/** With YAML's parser, which most programs need not wait for. */
const savedExecutors = () => import("../config/saved-executors.js");

/** Opens a yard. Unless an executor has `initBlocks` or `minBlocks`, nothing is rented until there is work. */
export async function start(options: StartOptions = {}): Promise<Yard> {
  return (await startYard(options, "camel")).yard;
}

export interface StartedYard extends OpenYard {
  /** By executor: the settings of its provider, if that is built in. */
  readonly providers: Readonly<Record<string, Partial<BuiltInProvider>>>;
}

/** `keys` is how the options are spelt. */
export async function startYard(
  options: Pick<StartOptions, "executors">,
  keys: "camel" | "snake",
  events: Events = new Events(),
): Promise<StartedYard> {
  // A program that loads itself would start a yard on each worker, and each of those another, without end.
  if (IN_WORKER in globalThis) {
    const remedy = "Keep the functions in a module that neither calls `start` nor imports the program that does";
    throw invalidTask(`\`start\` was called on a worker. ${remedy}`);
  }
  const saved =
    typeof options?.executors === "string" ? (await savedExecutors()).readExecutors(options.executors, ".") : undefined;
  const stated = parseConfig(startSchema, saved ? { ...options, executors: undefined } : options, { keys });
  const settings = saved ? { ...stated, executors: saved.parsed } : stated;
  const { limits, lease: leaseMs, heartbeatTimeout: heartbeatTimeoutMs, fresh } = settings;
  const notify = (message: string): void => events.notify({ message });
  const executors = wireExecutors(settings.executors, { heartbeatTimeoutMs, notify, prompt: settings.sshPrompt });
  const workDir = resolve(settings.workDir);
  const folder = await RunFolder.open(settings.runDir, workDir, executors);

  let run: Run | undefined;
  try {
    const journal = settings.runDir === undefined ? undefined : await openRun(folder.path, { fresh, onNotice: notify });
    const places = { runDir: folder.path, workDir, managerPath };
    const about = journal && { executors: saved?.typed ?? asInRunFile(options.executors) };
    run = new Run({ executors, limits, ...places, leaseMs, heartbeatTimeoutMs, journal, about });
    await run.start();
    const providers = Object.entries(settings.executors).map(([name, { provider }]) => [
      name,
      isCustomProvider(provider) ? {} : provider,
    ]);
    return { ...openYard(run, folder, events), providers: Object.fromEntries(providers) };
  } catch (error) {
    run?.end();
    folder.keepIfNamed(error);
    await folder.removeUnlessKept();
    throw error;
  }
}

/** What `blockyard cancel` and `fresh` need to end the jobs of a program that has died. Code cannot be recorded. */
function asInRunFile(executors: StartOptions["executors"] = { local: {} }): unknown {
  const builtIn = Object.entries(executors).filter(([, { provider }]) => !isCustomProvider(provider));
  if (builtIn.length === 0) return undefined;
  const userNamed = ["chunkResources", "jobResources", "chunk_resources", "job_resources"];
  return Object.fromEntries(builtIn.map(([name, one]) => [name, snakeKeys(one, userNamed)]));
}
