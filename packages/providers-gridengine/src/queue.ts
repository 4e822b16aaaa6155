import { couldNotAsk, couldNotRead } from "@blockyard/core/providers";
import type { Commands } from "./cell.js";
import { ME } from "./site.js";
import { elements, parseTimeMs } from "./syntax.js";

export interface ListedJob {
  readonly id: string;
  readonly name: string;
  /** Letters, such as `r`, `hqw` or `Eqw`. */
  readonly state: string;
  readonly startedAtMs?: number;
  /** The queue instance of its first host. */
  readonly queue?: string;
  /** Only with `-r`. */
  readonly walltimeMs?: number;
}

/** All of the user's live jobs, since qstat cannot list just some. Rejects if it could not ask. */
export async function listJobs(host: Commands, ...flags: string[]): Promise<ListedJob[]> {
  // A site's defaults may list other users, or fewer states. Times are in the local zone, which they do not name.
  const result = await host.run(["qstat", "-xml", "-u", ME, "-s", "prs", ...flags], { env: { TZ: "UTC0" } });
  if (result.exitCode !== 0) throw couldNotAsk("qstat", result);
  // A job that is not listed is gone, so only a whole list will do.
  if (!/<queue_info.*(<\/job_info>|<job_info\s*\/>)\s*<\/job_info>/s.test(result.stdout)) {
    throw couldNotRead("qstat", `${result.stderr}${result.stdout}`);
  }
  return elements(result.stdout, "job_list").map((job) => {
    const field = (tag: string): string => elements(job, tag)[0] ?? "";
    return {
      id: field("JB_job_number"),
      name: field("JB_name"),
      state: field("state"),
      startedAtMs: Date.parse(`${field("JAT_start_time").replace(" ", "T").slice(0, 19)}Z`) || undefined,
      queue: field("queue_name") || undefined,
      walltimeMs: parseTimeMs(elements(job, "hard_request", "h_rt")[0]),
    };
  });
}
