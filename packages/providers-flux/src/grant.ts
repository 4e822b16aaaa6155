// The instance that this process is inside, as from `flux batch`, `flux alloc` or `flux start`.
import { invalidConfig, shellQuote } from "@blockyard/core";
import {
  type AllocationSupport,
  couldNotAsk,
  couldNotRead,
  type EnclosingJob,
  type Host,
  type InspectOptions,
  ifInstalled,
  type JobNodes,
  needingScheduler,
  type ThisNode,
} from "@blockyard/core/providers";
import type { Environment } from "@blockyard/core/resources";
import { askFlux, runFlux } from "./commands.js";
import { launchLines, setupLines } from "./launch.js";
import { type FluxNode, parseNodes } from "./site.js";

const NO_LIMIT_SECONDS = 2 ** 31;
const NO_BROKER = /was not found|no such file|connection refused/i;
const REMEDY = "Run this from flux batch or flux alloc, or use type: flux";
const UP = ["resource", "R", "--states=up"];

export const allocation: AllocationSupport = {
  variable: "FLUX_URI",
  commands: { interactive: "flux alloc", launcher: "flux run" },
  inspect,
  listNodes,
};

/** FLUX_URI may also name the site's instance, whose nodes are everyone's, or one that has ended. */
async function askStanding(host: Host): Promise<"owner" | "guest" | "ended"> {
  const [owner, user] = await Promise.all([runFlux(host, ["getattr", "security.owner"]), host.run(["id", "-u"])]);
  if (owner.exitCode === 0) return lastLine(owner.stdout) === user.stdout.trim() ? "owner" : "guest";
  if (NO_BROKER.test(owner.stderr)) return "ended";
  throw couldNotAsk("flux getattr", owner);
}

function lastLine(text: string): string {
  return text.trim().split("\n").at(-1) ?? "";
}

async function askNodes(host: Host, args: readonly string[]): Promise<FluxNode[]> {
  const text = await askFlux(host, args);
  const nodes = parseNodes(text);
  if (!nodes?.length) throw couldNotRead(`flux ${args.join(" ")}`, text);
  return nodes;
}

async function inspect(host: Host, env: Environment, { launcher }: InspectOptions): Promise<EnclosingJob> {
  const standing = await needingScheduler("Flux", askStanding(host));
  if (standing === "ended") {
    throw invalidConfig(`FLUX_URI names ${env.FLUX_URI}, where no Flux instance is running. ${REMEDY}, or unset it`);
  }
  if (env.FLUX_JOB_ID) {
    throw invalidConfig(
      `This is a task of Flux job ${env.FLUX_JOB_ID}, which has no instance to start managers in. ${REMEDY}`,
    );
  }
  if (standing === "guest") throw invalidConfig(`FLUX_URI names an instance that is not yours. ${REMEDY}`);

  const [{ length: nodes }, left, id] = await Promise.all([
    askNodes(host, UP),
    runFlux(host, ["job", "timeleft"]),
    // Only an instance that is a job of another has one.
    runFlux(host, ["getattr", "jobid"]),
  ]);
  const seconds = left.exitCode === 0 ? Number.parseFloat(lastLine(left.stdout)) : Number.NaN;
  const unread =
    "The instance's time left could not be read from flux job timeleft. Set walltime to stop tasks in time";
  return {
    name: id.exitCode === 0 ? `Flux job ${lastLine(id.stdout)}` : "The Flux instance",
    nodes,
    exclusive: false,
    remainingMs: seconds < NO_LIMIT_SECONDS ? seconds * 1000 : undefined,
    notices: Number.isNaN(seconds) ? [unread] : [],
    script: (job) => ({
      setup: setupLines(shellQuote(env.FLUX_URI ?? "")),
      launch: launchLines(job, { nodes, launcher }),
    }),
  };
}

async function listNodes({ env, host }: ThisNode): Promise<JobNodes | undefined> {
  const standing = env.FLUX_URI ? await ifInstalled(askStanding(host)) : undefined;
  if (standing !== "owner" && !(standing === "guest" && env.FLUX_JOB_ID)) return undefined;
  const nodes = await askNodes(host, env.FLUX_JOB_ID ? ["job", "info", env.FLUX_JOB_ID, "R"] : UP);
  // An instance for trying things out has several brokers on one machine.
  const machines = new Map(nodes.map(({ name, cores, gpus }) => [name, { name, cpus: cores, gpus }]));
  return { nodes: [...machines.values()] };
}
