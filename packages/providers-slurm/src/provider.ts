import { type BlockJob, type BlockLayout, layoutFor, type Provider } from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { hasAccounting } from "./accounting.js";
import { checkRequest } from "./check.js";
import { clusterOf } from "./commands.js";
import { findDirective } from "./directives.js";
import { discoveryOf, learnFrom } from "./discovery.js";
import { cancelJobs, findJobs, submitJob } from "./jobs.js";
import { askNodes, markWholeNodes } from "./nodes.js";
import type { SlurmOptions } from "./options.js";
import { requestOf } from "./request.js";
import { renderScript } from "./script.js";
import { askStatus } from "./status.js";

export function slurmProvider(options: SlurmOptions, workers: Workers): Provider {
  const asGiven = requestOf(options, workers);
  let request = asGiven;
  const sized = (job: BlockJob): typeof request => ({ ...request, layout: layoutFor(request.layout, job) });
  // Where the jobs may be: the clusters that the options name, and those that sbatch has named.
  const clusters = new Set(findDirective(request.own.directives, "clusters")?.value?.split(","));

  return {
    type: "slurm",
    get layout(): BlockLayout {
      return request.layout;
    },
    discover: async (host) => {
      const [nodes, accounting] = await Promise.all([askNodes(host, asGiven), hasAccounting(host)]);
      request = requestOf(options, workers, { ...learnFrom(nodes, asGiven), accounting });
      const mayIdleUnseen = !request.layout.exclusive && nodes.some((row) => !row.wholeNodes);
      return discoveryOf(mayIdleUnseen ? await markWholeNodes(host, request, nodes) : nodes, request);
    },
    render: (job) => renderScript(sized(job), job),
    check: (host, job) => checkRequest(host, sized(job), job),
    submit: async (host, job) => {
      const submission = await submitJob(host, sized(job), job);
      const cluster = submission.type === "accepted" ? clusterOf(submission.jobId) : undefined;
      if (cluster !== undefined) clusters.add(cluster);
      return submission;
    },
    status: (host, jobIds) => askStatus(host, request, jobIds),
    find: (host, tag, jobId = "") => {
      const cluster = clusterOf(jobId);
      return findJobs(host, request, tag, cluster === undefined ? clusters : new Set([cluster]));
    },
    cancel: cancelJobs,
  };
}
