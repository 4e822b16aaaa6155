import { BlockyardError } from "@blockyard/core";
import {
  type BlockLayout,
  cancelByPlace,
  type Host,
  jobIdAt,
  type Provider,
  statusesByPlace,
  statusesOrUnknown,
} from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { inCell } from "./cell.js";
import { cancelJobs, checkRequest, findJobs, submitJob } from "./jobs.js";
import type { GridEngineOptions } from "./options.js";
import { discoveryOf, requestOf } from "./request.js";
import { renderScript } from "./script.js";
import { askSite } from "./site.js";
import { accountingNotices, JobFollower } from "./status.js";

/** Son of Grid Engine, Open Cluster Scheduler and Altair Grid Engine. */
export function gridengineProvider(options: GridEngineOptions, workers: Workers): Provider {
  let request = requestOf(options, workers);
  let knowsSite = false;
  const follower = new JobFollower();

  async function learn(host: Host): Promise<void> {
    request = requestOf(options, workers, await askSite(host, options));
    knowsSite = true;
  }

  return {
    type: "gridengine",
    get layout(): BlockLayout {
      return request.layout;
    },
    discover: async (host) => {
      await learn(host);
      return { ...discoveryOf(request), notices: await accountingNotices(host) };
    },
    render: (job) => renderScript(request, job),
    check: (host, job) => checkRequest(host, options, job),
    submit: async (host, job) => {
      // The master was away when the run began, and no request can be written without the site's names.
      if (!knowsSite) {
        try {
          await learn(host);
        } catch (error) {
          if (!(error instanceof BlockyardError)) throw error;
          const isPassing = error.code === "SCHEDULER_UNAVAILABLE" || error.code === "HOST_UNREACHABLE";
          return { type: isPassing ? "busy" : "rejected", message: error.message };
        }
        await host.writeFile(job.scriptPath, renderScript(request, job), { mode: 0o700 });
      }
      const submission = await submitJob(host, options, job);
      if (submission.type === "accepted") follower.submitted(submission.jobId);
      return submission;
    },
    status: (host, jobIds) =>
      statusesByPlace(jobIds, (cell, ids) => statusesOrUnknown(ids, follower.status(inCell(host, cell), cell, ids))),
    find: findJobs,
    cancel: (host, jobIds) =>
      cancelByPlace(jobIds, async (cell, ids) => {
        follower.cancelled((await cancelJobs(inCell(host, cell), ids)).map((id) => jobIdAt(id, cell)));
      }),
  };
}
