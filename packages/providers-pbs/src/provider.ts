import { plural } from "@blockyard/core/config/units";
import type { Workers } from "@blockyard/core/config/workers";
import type { Host } from "@blockyard/core/hosts/host";
import { batchLayout } from "@blockyard/core/providers/batch/layout";
import { jobScript } from "@blockyard/core/providers/batch/script";
import type { BlockJob, BlockLayout, Discovery, Provider } from "@blockyard/core/providers/provider";
import { checkRequest, type Verdict } from "./check.js";
import type { Directive } from "./directives.js";
import { deleteJobs, findJobs, submitJob } from "./jobs.js";
import { launchLines, setupLines } from "./launch.js";
import { askNodes, parseNodes, type Survey, survey } from "./nodes.js";
import { destinationOf, type PbsOptions } from "./options.js";
import { requestLines } from "./request.js";
import { isDropped, ownDirectives, selectedCores, statedBy, valueIn } from "./stated.js";
import { askStatus } from "./status.js";
import { formatWalltime } from "./units.js";

export { type PbsOptions, pbsSchema } from "./options.js";

/** OpenPBS and PBS Professional. */
export function pbsProvider(options: PbsOptions, workers: Workers): Provider {
  const own = ownDirectives(options);
  const layout = layoutOf(options, workers, own);
  const { queue, server } = destinationOf(valueIn(own, "-q") ?? options.queue);
  const linePerNode =
    !isDropped(options, "select") &&
    !isDropped(options, "place") &&
    !("mpiprocs" in options.chunkResources) &&
    !isDropped(options, "mpiprocs");
  const launch = { nodes: layout.nodes, launcher: options.launcher, linePerNode };
  let known: Survey | undefined;

  async function discover(host: Host): Promise<Discovery> {
    if (!options.discover) return {};
    known = survey(parseNodes(await askNodes(host, server), options, queue), options, layout);
    return known.discovery;
  }

  async function check(host: Host, { walltimeMs }: BlockJob): Promise<Verdict> {
    if (known?.count !== undefined && known.count < layout.nodes) {
      const listed = `pbsnodes lists only ${plural(known.count, "node")} of this size`;
      return { ok: false, message: `${listed}, and a block has ${layout.nodes}. Lower nodes_per_block` };
    }
    const walltime = walltimeMs === undefined ? undefined : formatWalltime(walltimeMs);
    return checkRequest(host, { queue, server, nodes: layout.nodes, walltime });
  }

  return {
    type: "pbs",
    layout,
    discover,
    render: (job) =>
      jobScript({
        directives: requestLines(options, layout, job, known?.whole),
        walltimeMs: job.walltimeMs ?? layout.walltimeMs,
        setup: setupLines(job, launch),
        workerInit: options.workerInit,
        launch: launchLines(job, launch),
      }),
    check,
    submit: submitJob,
    status: askStatus,
    find: (host, tag) => findJobs(host, tag, server),
    cancel: deleteJobs,
  };
}

function layoutOf(options: PbsOptions, workers: Workers, own: readonly Directive[]): BlockLayout {
  const layout = batchLayout(options, workers, statedBy(options, own));
  // A hint would cap a whole node, which is the block's whatever `select` counts.
  const cores = layout.exclusive ? undefined : selectedCores(options, own);
  return cores === undefined ? layout : { ...layout, hints: { cores, ...layout.hints } };
}
