// Says why each chosen task is to run.
import { plural, someOf } from "@blockyard/core";
import { CancelledAlone } from "@blockyard/runtime";
import { isNamed } from "../graph/choice.js";
import type { Choice, Outcomes, Selection } from "../graph/selection.js";
import type { Group, Join } from "../graph/types.js";
import type { Assessment } from "./assess.js";
import type { Outdated } from "./outdated.js";

const KEYS_NAMED = 5;

export interface Reason {
  readonly cause: "new" | "failed" | "unfinished" | "rerun" | "input" | "output" | "needs" | "definition";
  readonly message: string;
}

/** Per bucket: an upstream row that is to run or -1, and the row that was recorded last with its place in the journal. */
interface Upstream {
  readonly join: Join;
  readonly chosen: Int32Array;
  readonly latest: Int32Array;
  readonly orders: Float64Array;
}

function upstreamOf(join: Join, assessment: Assessment, outcomes: Outcomes): Upstream {
  const { upstream, upstreamRows, bucketCount } = join;
  const [chosen, latest] = [new Int32Array(bucketCount).fill(-1), new Int32Array(bucketCount)];
  const orders = new Float64Array(bucketCount);
  for (let row = upstream.rows.count - 1; row >= 0; row--) {
    const bucket = upstreamRows.bucketOf(row);
    if (assessment.isChosen(upstream, row)) chosen[bucket] = row;
    const order = outcomes.outcome(assessment.keyOf(upstream, row))?.order ?? 0;
    if (order > (orders[bucket] as number)) [orders[bucket], latest[bucket]] = [order, row];
  }
  return { join, chosen, latest, orders };
}

function fileReason({ kind, what, neededBy }: Outdated): Reason {
  if (kind === "input") return { cause: "input", message: `its input ${what} has changed` };
  if (kind === "input-in-use") return { cause: "input", message: `its input ${what} changed while it ran` };
  if (kind === "path") return { cause: "input", message: `an edited cell now has it use ${what}` };
  const wanted = neededBy ? `, and ${neededBy.group.keyOf(neededBy.row)} is to run` : "";
  if (kind === "output-depleted") return { cause: "output", message: `its output ${what} has lost files${wanted}` };
  return {
    cause: "output",
    message: `its ${kind === "stdout-missing" ? "stdout file" : "output"} ${what} is missing${wanted}`,
  };
}

/** Of a task whose outcome is `cancelled`, which an interrupted one's is too. */
function wasCancelledAlone({ history }: Outcomes, key: string): boolean {
  const row = history?.rowOf(key);
  return row !== undefined && history?.entry(row, false).error?.message === CancelledAlone.MESSAGE;
}

/** For a run that is about to begin. Whoever cancelled a task may not expect it back. */
export function noteCancelled({ groups, keyOf }: Selection, outcomes: Outcomes): string[] {
  const keys = [...groups]
    .flatMap(([group, { cancelled }]) => cancelled.map((row) => keyOf(group, row)))
    .filter((key) => wasCancelledAlone(outcomes, key));
  if (keys.length === 0) return [];
  const which = someOf(keys.slice(0, KEYS_NAMED), keys.length);
  return [`${plural(keys.length, "cancelled task")} will run again: ${which}. To be rid of a task, remove its row.`];
}

/** Gives the function that explains one of the group's chosen rows. */
export function reasonsFor(
  group: Group,
  assessment: Assessment,
  outcomes: Outcomes,
  { rerun }: Choice,
): (row: number) => Reason {
  let upstreams: Upstream[] | undefined;
  const isRerun = isNamed(group, rerun);
  return (row) => {
    const key = assessment.keyOf(group, row);
    const outcome = outcomes.outcome(key);
    if (!outcome) return { cause: "new", message: "it is new" };
    if (outcome.state === "failed") return { cause: "failed", message: "it failed" };
    if (outcome.state === "skipped") return { cause: "unfinished", message: "it was skipped" };
    if (outcome.state === "cancelled" && wasCancelledAlone(outcomes, key)) {
      return { cause: "unfinished", message: "it was cancelled, and is still to be done" };
    }
    if (outcome.state !== "succeeded") {
      return { cause: "unfinished", message: "it was stopped, or its result was lost or replaced" };
    }
    const outdated = assessment.outdated.get(group)?.get(row);
    if (outdated) return fileReason(outdated);
    if (isRerun?.(row, key)) return { cause: "rerun", message: "--rerun names it" };

    upstreams ??= group.joins.map((join) => upstreamOf(join, assessment, outcomes));
    const needing = ({ upstream }: Join, other: number, news: string): Reason => ({
      cause: "needs",
      message: `it needs ${upstream.keyOf(other)}, which ${news}`,
    });
    for (const { join, chosen } of upstreams) {
      const other = chosen[join.downstreamRows.bucketOf(row)] as number;
      if (other >= 0) return needing(join, other, "is to run");
    }
    for (const { join, latest, orders } of upstreams) {
      const bucket = join.downstreamRows.bucketOf(row);
      if ((orders[bucket] as number) > outcome.order) return needing(join, latest[bucket] as number, "has run since");
    }
    if (outcome.fingerprint === assessment.fingerprints.of(group, row)) {
      return { cause: "output", message: "another task has since written its stdout or stderr file" };
    }
    // The fingerprint is one digest of both.
    const orNeeds = group.joins.length > 0 ? ", or which tasks it needs," : "";
    return { cause: "definition", message: `its definition${orNeeds} has changed` };
  };
}
