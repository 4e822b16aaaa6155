// An entry whose rows come one at a time, and may never end.
import type { TaskOptions } from "@blockyard/core/engine";
import type { Work } from "@blockyard/core/protocol";
import { buildCampaign } from "./build.js";
import type { Inherited } from "./command-checks.js";
import { Fingerprints } from "./identity.js";
import type { Parameters, Source } from "./rows.js";
import type { TaskSpec } from "./spec.js";
import type { Group, Refuse } from "./types.js";
import { workFor } from "./work.js";

interface StreamInput {
  readonly name: string;
  /** A command that needs no other task, and asks for the same in every row. */
  readonly spec: TaskSpec;
  /** Of its parameters. */
  readonly names: readonly string[];
  readonly inherited: Inherited;
  readonly refuse: Refuse;
}

/** Its key and fingerprint are those that a run file gives the first row with these values. */
export interface StreamedTask {
  readonly key: string;
  readonly parameters: Parameters;
  readonly work: Work<"command">;
  fingerprint(): string;
}

interface Stream {
  readonly options: TaskOptions;
  readonly notices: readonly string[];
  taskOf(cells: readonly string[]): StreamedTask;
}

/** Builds and checks the entry once, over a table of one row, whose cells are then replaced for each task. */
export function openStream({ name, spec, names, inherited, refuse }: StreamInput): Stream {
  let row: readonly string[] = names.map(() => "0");
  const source: Source = { label: "the values", names, count: 1, value: (_, column) => row[column] as string };
  const { groups, notices } = buildCampaign({
    tasks: { [name]: spec },
    sources: new Map([[name, [source]]]),
    workDir: "/",
    inputs: [],
    inherited,
    refuseFor: () => refuse,
  });
  const group = groups[0] as Group;
  const noNeeds = (): never => refuse(["needs"], "rows that come one at a time cannot wait for other tasks");
  const workOf = workFor(group, undefined, { read: noNeeds, hold: noNeeds });
  const fingerprints = new Fingerprints(groups);
  return {
    options: group.classes[0]?.options as TaskOptions,
    notices,
    taskOf(cells) {
      row = cells;
      const fingerprint = (): string => {
        row = cells;
        return fingerprints.of(group, 0);
      };
      return {
        key: group.keyOf(0),
        parameters: group.rows.parameters(0),
        work: workOf(0) as Work<"command">,
        fingerprint,
      };
    },
  };
}
