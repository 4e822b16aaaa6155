import type { Provider } from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { cancelJobs, checkRequest, findJobs, submitJob } from "./jobs.js";
import type { HtcondorOptions } from "./options.js";
import { askPool, slotsFor } from "./pool.js";
import { discoveryOf, requestOf } from "./request.js";
import { renderScript } from "./script.js";
import { askStatus, historyNotices } from "./status.js";

export function htcondorProvider(options: HtcondorOptions, workers: Workers): Provider {
  let request = requestOf(options, workers);
  const { layout } = request;

  return {
    type: "htcondor",
    layout,
    discover: async (host) => {
      if (options.discover) request = requestOf(options, workers, slotsFor(await askPool(host), options, layout.hints));
      const discovery = discoveryOf(request);
      return { ...discovery, notices: [...(discovery.notices ?? []), ...(await historyNotices(host))] };
    },
    render: (job) => renderScript(request, job),
    check: (host, job) => checkRequest(host, request, job),
    submit: (host, job) => submitJob(host, request, job),
    status: askStatus,
    find: findJobs,
    cancel: cancelJobs,
  };
}
