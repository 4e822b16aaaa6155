import type { BlockLayout, Provider } from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { askQueueNodes, checkRequest, discoveryOf, learnFrom } from "./discovery.js";
import { askStatus, cancelJobs, findJobs, submitJob } from "./jobs.js";
import type { FluxOptions } from "./options.js";
import { requestOf } from "./request.js";
import { renderScript } from "./script.js";

export function fluxProvider(options: FluxOptions, workers: Workers): Provider {
  const asGiven = requestOf(options, workers);
  let request = asGiven;

  return {
    type: "flux",
    get layout(): BlockLayout {
      return request.layout;
    },
    discover: async (host) => {
      const target = await askQueueNodes(host, asGiven);
      if (!target) return {};
      request = requestOf(options, workers, learnFrom(target, asGiven));
      return discoveryOf(target, request);
    },
    render: (job) => renderScript(request, job),
    check: (host, job) => checkRequest(host, request, job),
    submit: submitJob,
    status: askStatus,
    find: findJobs,
    cancel: cancelJobs,
  };
}
