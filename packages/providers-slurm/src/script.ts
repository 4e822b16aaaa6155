import { invalidConfig, shellQuote } from "@blockyard/core";
import { DEADLINE_VARIABLE } from "@blockyard/core/protocol";
import { type BlockJob, jobScript } from "@blockyard/core/providers";
import { type Directive, findDirective, formatDirective } from "./directives.js";
import { launchLines } from "./launch.js";
import { directivesOf, type SlurmRequest } from "./request.js";

// The site, a prolog or --time-min may leave less time than was asked for. Slurm before 23.02 has to be asked.
const EARLIER_END = [
  'job_end=${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s timeout 5 squeue -h -j "$SLURM_JOB_ID" -o %e 2>/dev/null)}',
  `if [[ $job_end =~ ^[0-9]+$ ]] && ((job_end <= \${${DEADLINE_VARIABLE}:-$job_end})); then export ${DEADLINE_VARIABLE}=$job_end; fi`,
];

export function renderScript(request: SlurmRequest, job: BlockJob): string {
  const { options, layout } = request;
  const directives = directivesOf(request, job);
  return jobScript({
    job,
    directives: directives.map(directiveLine),
    walltimeMs: job.walltimeMs ?? layout.walltimeMs,
    setup: [...keepLog(directives, job), ...EARLIER_END],
    workerInit: options.workerInit,
    launch: launchLines(job, { nodes: layout.nodes, launcher: options.launcher, gpuFlag: stepGpuFlag(request) }),
  });
}

function directiveLine(each: Directive): string {
  const text = formatDirective(each);
  if (!/[\r\n]/.test(text)) return `#SBATCH ${text}`;
  const message = `Slurm cannot be given a path with a line break: ${JSON.stringify(each.value)}. Use another folder`;
  throw invalidConfig(message);
}

/** Errors quote the block's log, so it gets a copy of what the user has sent elsewhere. */
function keepLog(directives: readonly Directive[], { logPath }: BlockJob): string[] {
  const output = findDirective(directives, "output");
  const tee = `trap '' TERM; exec tee -a ${shellQuote(logPath)}`;
  const errorsApart = findDirective(directives, "error") !== undefined;
  const errors = errorsApart ? `2> >(${tee} >&2)` : "2>&1";
  const outputElsewhere = output === undefined || output.path !== undefined || output.value === "/dev/null";
  if (outputElsewhere) return [`exec > >(${tee}) ${errors}`];
  return errorsApart ? [`exec ${errors}`] : [];
}

/** A step is not given the GPUs that came unasked with a whole node. */
function stepGpuFlag({ options, own, layout, learned }: SlurmRequest): string | undefined {
  const unasked = layout.hints.gpus === undefined || (layout.hints.gpus > 0 && options.gpuFlag === "none");
  if (!layout.exclusive || !unasked || own.gpus) return undefined;
  const count = layout.nodes === 1 ? "$SLURM_GPUS_ON_NODE" : learned.gpusOnEveryNode;
  return count ? `\${SLURM_GPUS_ON_NODE:+--gres=gpu:${count}}` : undefined;
}
