import { invalidConfig } from "@blockyard/core";
import { DEADLINE_VARIABLE } from "@blockyard/core/protocol";
import { type BlockJob, jobScript, layoutFor } from "@blockyard/core/providers";
import { shortName } from "@blockyard/core/resources";
import { launchLines, setupLines } from "./launch.js";
import type { FluxRequest } from "./request.js";

// The site, or the instance round this one, may leave less time than was asked for. Ten digits mean no limit.
const EARLIER_END = [
  "job_left=$(flux job timeleft 2>/dev/null)",
  "if [[ $job_left =~ ^[0-9]{1,9}$ ]]; then",
  "  job_end=$(($(date +%s) + job_left))",
  `  ((job_end > \${${DEADLINE_VARIABLE}:-$job_end})) || export ${DEADLINE_VARIABLE}=$job_end`,
  "fi",
];

export function renderScript(request: FluxRequest, job: BlockJob): string {
  const { options, own } = request;
  const { nodes, walltimeMs } = layoutFor(request.layout, job);
  return jobScript({
    job,
    // The last repeat wins. Ours hold what the user's said, and a budget may have shortened the time since.
    directives: [...own.directives, ...generated(request, job)].map((text) => `# flux: ${text}`),
    prologue: ["export BLOCKYARD_FLUX_URI=${BLOCKYARD_FLUX_URI:-$FLUX_URI}"],
    walltimeMs: job.walltimeMs ?? walltimeMs,
    setup: [...setupLines("$BLOCKYARD_FLUX_URI"), "unset BLOCKYARD_FLUX_URI", ...EARLIER_END],
    workerInit: options.workerInit,
    launch: launchLines(job, { nodes, launcher: options.launcher, warning: own.warning }),
  });
}

function generated({ options, layout, learned, own }: FluxRequest, job: BlockJob): string[] {
  const { nodes, hints, exclusive } = layoutFor(layout, job);
  const walltimeMs = job.walltimeMs ?? layout.walltimeMs;
  const avoided = job.avoidHosts?.map(shortName) ?? [];
  // Flux takes a request that too few nodes are left for, and then fails it.
  const others = learned.hosts?.filter((host) => !avoided.includes(shortName(host))).length ?? 0;
  const unwanted = new Set(learned.hosts?.filter((host) => others >= nodes && avoided.includes(shortName(host))));
  const values = {
    "job-name": job.tag,
    output: job.logPath,
    cwd: job.workDir,
    queue: options.queue,
    bank: options.account,
    "time-limit": walltimeMs && `${Math.ceil(walltimeMs / 1000)}s`,
    nodes,
    // With one slot to a node, the next two count per node.
    nslots: nodes,
    "cores-per-slot": !exclusive && hints.cores,
    "gpus-per-slot": hints.gpus,
    exclusive,
    requires: unwanted.size > 0 && `not host:${[...unwanted].join(",")}`,
  };
  const shortened = walltimeMs !== layout.walltimeMs || own.keys.walltime !== undefined;
  const dropped: string[] = options.dropDirectives.filter((name) => !(shortened && name === "time-limit"));
  return Object.entries(values).flatMap(([name, value]) => {
    if (!value || dropped.includes(name)) return [];
    return value === true ? `--${name}` : `--${name}=${quoted(String(value))}`;
  });
}

/** Flux reads a directive nearly as a shell would, and has no way to spell its own templates and triple quotes. */
function quoted(value: string): string {
  if (/^[\w./:,@+-]+$/.test(value)) return value;
  const text = `"${value.replace(/["\\]/g, "\\$&")}"`;
  if (!/[\r\n]|\{\{|["']{3}/.test(text)) return text;
  const what = "a line break, {{ or three quotes in a row";
  throw invalidConfig(`Flux cannot be given ${JSON.stringify(value)}, which has ${what}. Use another name`);
}
