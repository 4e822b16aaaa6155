import type { Campaign, Selection, TaskClass } from "@blockyard/campaign";
import { BlockyardError } from "@blockyard/core";
import { type Amounts, type ExecutorPolicy, type Plan, planBlocks, type Route } from "@blockyard/core/engine";
import { probeNode } from "@blockyard/worker-pool/probe";
import { SCHEDULERS } from "../config/schedulers.js";
import { noteUnaskedMemory } from "../config/unasked-memory.js";
import { refuseMisfits } from "./check-fit.js";
import type { RunFile } from "./load.js";

export interface CampaignPlan {
  readonly executors: Plan["executors"];
  /** A class has none only if it fits nowhere and none of its tasks is to run. */
  readonly routes: ReadonlyMap<TaskClass, readonly Route[]>;
  readonly limits: Amounts;
  readonly notices: readonly string[];
}

/** Where the chosen tasks would run, and in how many blocks. Throws if any of them fits nowhere. */
export async function planCampaign(
  runFile: RunFile,
  campaign: Campaign,
  policies: readonly ExecutorPolicy[],
  selection?: Selection,
): Promise<CampaignPlan> {
  const classes = campaign.groups.flatMap((group) =>
    group.classes.map((taskClass, index) => ({
      taskClass,
      options: taskClass.options,
      count: selection?.groups.get(group)?.chosen[index] ?? taskClass.count,
    })),
  );
  const probe = policies.some(({ layout }) => layout.onHost) ? await probeNode(SCHEDULERS) : undefined;
  const { limits = {} } = runFile.options;
  const plan = planBlocks(policies, classes, probe, limits);
  const routes = new Map<TaskClass, readonly Route[]>();
  const errors = new Map<TaskClass, BlockyardError>();
  classes.forEach(({ taskClass, count }, index) => {
    const route = plan.groups[index] ?? [];
    if (!(route instanceof BlockyardError)) routes.set(taskClass, route);
    else if (count > 0 || route.code !== "NEVER_FITS") errors.set(taskClass, route);
  });
  refuseMisfits(runFile, campaign, (taskClass) => errors.get(taskClass));
  const chosen = classes.flatMap(({ taskClass, count }) => (count > 0 ? (routes.get(taskClass) ?? []) : []));
  const notices = policies.flatMap((policy) => {
    const ours = chosen.filter(({ executor }) => executor === policy.name);
    const mostMb = ours.reduce((most, { request }) => Math.max(most, request.memoryMb), 0);
    return noteUnaskedMemory(runFile.options.executors, policy, mostMb);
  });
  return { executors: plan.executors, routes, limits, notices };
}
