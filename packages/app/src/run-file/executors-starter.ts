import { formatDuration, formatMemory, plural, shellJoin, spellDuration } from "@blockyard/core";
import type { QueueFacts, Scheduler, SiteFacts } from "@blockyard/core/providers";
import { table } from "../view/text.js";
import { executorsSection, type StarterTarget } from "./starter.js";

const USUAL_WALLTIME_MS = 3_600_000;
const USUAL_BLOCKS = 4;
const COMMENT_COLUMN = 40;

export interface SavedSite {
  readonly target: StarterTarget;
  readonly facts?: SiteFacts;
  /** The host that it is reached through. */
  readonly ssh?: string;
}

type Batch = Pick<Scheduler, "type" | "queueKey"> & { readonly queues: readonly string[]; readonly usual?: string };

/** The commented file that `init --executors` writes. It works as it stands. */
export function executorsFile(name: string, { target, facts, ssh }: SavedSite): string {
  const head = [
    `# Use them:    ${shellJoin(["blockyard", "exec", "--executors", name, "hostname"])}`,
    `# A run file:  executors: ${name}`,
    "",
  ];
  if (!("cores" in target)) return [...head, ...onScheduler(target, facts ?? { queues: [] }, ssh), ""].join("\n");
  if (ssh === undefined) return [...head, executorsSection(target)].join("\n");
  return [...head, "executors:", "  remote:", "    provider:", "      type: local", ...login(ssh), ""].join("\n");
}

function onScheduler(batch: Batch, facts: SiteFacts, ssh: string | undefined): string[] {
  const { type, queueKey, usual = facts.queues[0]?.name } = batch;
  const { accounts = [], mostJobs = Infinity } = facts;
  const shapes = facts.queues.filter(({ name }) => name === usual);
  // A job of the smallest size can start on any of the nodes.
  const [node] = shapes.toSorted((a, b) => (a.cores ?? Infinity) - (b.cores ?? Infinity));
  const longestMs = Math.min(facts.longestMs ?? Infinity, node?.longestMs ?? Infinity);
  const queues = [...new Set([...batch.queues, ...facts.queues.map(({ name }) => name)])];
  const atMost = Number.isFinite(longestMs) ? `, at most ${formatDuration(longestMs)}` : "";
  const size = node?.memoryMb ? `a node has ${formatMemory(node.memoryMb)}` : undefined;
  const provider = [
    line(`type: ${type}`),
    // A scheduler's only queue may have no name.
    ...(queueKey ? [choice(queueKey, usual || undefined, queues)] : []),
    choice("account", accounts[0], accounts),
    line(`walltime: ${spellDuration(Math.min(USUAL_WALLTIME_MS, longestMs))}`, `of each job${atMost}`),
    node?.wholeNodes
      ? line("node_type: wholenode", "each job gets a whole node, and is charged for it")
      : line(`cores_per_node: ${node?.cores ?? 2}`, "what each job asks for. Fewer start sooner, and cost less"),
    line("# mem_per_node: 8G", node?.wholeNodes ? size : `for tasks that ask for memory${size ? `; ${size}` : ""}`),
    ...(facts.queues.some(({ gpus }) => gpus) ? [line("# gpus_per_node: 1", "for tasks that ask for GPUs")] : []),
    line("# worker_init: module load python", "runs on the nodes before any task"),
  ];
  const allowed = Number.isFinite(mostJobs) ? `; your account may have ${mostJobs}` : "";
  return [
    ...describeQueues(queueKey ?? "queue", facts.queues),
    "executors:",
    "  cluster:",
    "    provider:",
    ...provider,
    ...(ssh === undefined ? [] : login(ssh)),
    "    scaling:",
    line(`max_blocks: ${Math.max(1, Math.min(USUAL_BLOCKS, mostJobs))}`, `the most jobs at once${allowed}`),
    line("# idle_timeout: 30m", "how long a job waits for more work. Default 30s"),
    line("# max_node_hours: 100", "stop before spending more"),
  ];
}

function login(host: string): string[] {
  return [
    line("ssh:"),
    line(`  host: ${JSON.stringify(host)}`),
    line("  # workdir: $SCRATCH/work", "where tasks run. Default: a folder under ~/blockyard for each one here"),
  ];
}

function describeQueues(key: string, queues: readonly QueueFacts[]): string[] {
  if (queues.length === 0) return [];
  const rows = queues.map(({ name, cores, memoryMb, gpus, longestMs = Infinity, wholeNodes }) => [
    name,
    cores ? plural(cores, "core") : "",
    memoryMb ? formatMemory(memoryMb) : "",
    gpus ? plural(gpus, "GPU") : "",
    Number.isFinite(longestMs) ? formatDuration(longestMs) : "",
    wholeNodes ? "whole nodes" : "",
  ]);
  const lines = new Set(table([[key, "a node", "", "", "longest job", ""], ...rows]));
  return [...[...lines].map((row) => `# ${row}`), ""];
}

function choice(key: string, value: string | undefined, all: readonly string[]): string {
  const others = all.length > 1 ? `one of: ${all.join(", ")}` : undefined;
  return line(value === undefined ? `# ${key}: NAME` : `${key}: ${JSON.stringify(value)}`, others);
}

function line(setting: string, comment?: string): string {
  return `      ${comment ? `${setting.padEnd(COMMENT_COLUMN - 6)} # ${comment}` : setting}`;
}
