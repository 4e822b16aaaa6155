// Job ids that say where they were issued. A run may be resumed where the commands reach another scheduler of the kind.
import type { JobStatus } from "./provider.js";

const MARK = ":/";

/** An empty `place` is the one that the commands reach by default. */
export function jobIdAt(id: string, place: string): string {
  return place === "" ? id : `${id}${MARK}${place}`;
}

/** The id as the scheduler knows it. The rest would swamp a table, as would the folder that ends a local job's id. */
export function shortJobId(jobId: string): string {
  return jobId.split(MARK)[0] as string;
}

export function placeOf(jobId: string): string {
  return jobId.slice(shortJobId(jobId).length + MARK.length);
}

/** The short ids at each place. */
function byPlace(jobIds: readonly string[]): Map<string, string[]> {
  const groups = new Map<string, string[]>();
  for (const jobId of jobIds) groups.set(placeOf(jobId), [...(groups.get(placeOf(jobId)) ?? []), shortJobId(jobId)]);
  return groups;
}

/** Asks each place about its own jobs, and gives the answers in the order of `jobIds`. */
export async function statusesByPlace(
  jobIds: readonly string[],
  ask: (place: string, ids: readonly string[]) => Promise<JobStatus[]>,
): Promise<JobStatus[]> {
  const answers = new Map<string, JobStatus[]>();
  for (const [place, ids] of byPlace(jobIds)) answers.set(place, await ask(place, ids));
  return jobIds.map((jobId) => answers.get(placeOf(jobId))?.shift() as JobStatus);
}

/** Tries every place before it gives the first failure, so that one which is down leaves no other's jobs running. */
export async function cancelByPlace(
  jobIds: readonly string[],
  cancel: (place: string, ids: readonly string[]) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  for (const [place, ids] of byPlace(jobIds)) await cancel(place, ids).catch((error: unknown) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}
