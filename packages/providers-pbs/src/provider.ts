import { type BlockJob, layoutFor, type Provider } from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { checkRequest } from "./check.js";
import { discoveryOf, learnFrom } from "./discovery.js";
import { cancelJobs, findJobs, submitJob } from "./jobs.js";
import { askNodes } from "./nodes.js";
import type { PbsOptions } from "./options.js";
import { requestOf } from "./request.js";
import { renderScript } from "./script.js";
import { askStatus } from "./status.js";

/** OpenPBS and PBS Professional. */
export function pbsProvider(options: PbsOptions, workers: Workers): Provider {
  const asGiven = requestOf(options, workers);
  let request = asGiven;
  const sized = (job: BlockJob): typeof request => ({ ...request, layout: layoutFor(request.layout, job) });

  return {
    type: "pbs",
    layout: asGiven.layout,
    discover: async (host) => {
      const nodes = options.discover ? await askNodes(host, asGiven) : [];
      request = requestOf(options, workers, learnFrom(nodes, asGiven));
      return discoveryOf(nodes, request);
    },
    render: (job) => renderScript(sized(job), job),
    check: (host, job) => checkRequest(host, sized(job), job),
    submit: submitJob,
    status: askStatus,
    find: (host, tag) => findJobs(host, request, tag),
    cancel: cancelJobs,
  };
}
