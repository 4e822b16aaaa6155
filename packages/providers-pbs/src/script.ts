import { type BlockJob, jobScript } from "@blockyard/core/providers";
import { formatDirective } from "./directives.js";
import { launchLines, setupLines } from "./launch.js";
import type { PbsOptions } from "./options.js";
import { directivesOf, type PbsRequest } from "./request.js";
import { isDropped } from "./stated.js";

export function renderScript(request: PbsRequest, job: BlockJob): string {
  const { options, layout } = request;
  const launch = { nodes: layout.nodes, launcher: options.launcher, linePerNode: hasLinePerNode(options) };
  return jobScript({
    job,
    directives: directivesOf(request, job).map((each) => `#PBS ${formatDirective(each)}`),
    walltimeMs: job.walltimeMs ?? layout.walltimeMs,
    setup: setupLines(job, launch),
    workerInit: options.workerInit,
    launch: launchLines(job, launch),
  });
}

/** Only our own `select`, `place` and `mpiprocs` together make `PBS_NODEFILE` name each node once. */
function hasLinePerNode(options: PbsOptions): boolean {
  const dropped = ["select", "place", "mpiprocs"].some((kind) => isDropped(options, kind));
  return !dropped && !("mpiprocs" in options.chunkResources);
}
