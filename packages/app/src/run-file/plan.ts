import type { Campaign, Selection, TaskClass } from "@blockyard/campaign";
import { BlockyardError } from "@blockyard/core";
import { type ExecutorPolicy, type Plan, planBlocks, type Route } from "@blockyard/core/engine";
import { probeNode } from "@blockyard/worker-pool/probe";
import { SCHEDULERS } from "../config/schedulers.js";
import { refuseMisfits } from "./check-fit.js";
import type { RunFile } from "./load.js";

export interface CampaignPlan {
  readonly executors: Plan["executors"];
  /** A class has none only if it fits nowhere and none of its tasks is to run. */
  readonly routes: ReadonlyMap<TaskClass, Route>;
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
  const plan = planBlocks(policies, classes, probe);
  const routes = new Map<TaskClass, Route>();
  const errors = new Map<TaskClass, BlockyardError>();
  classes.forEach(({ taskClass, count }, index) => {
    const route = plan.groups[index];
    if (!(route instanceof BlockyardError)) routes.set(taskClass, route as Route);
    else if (count > 0 || route.code !== "NEVER_FITS") errors.set(taskClass, route);
  });
  refuseMisfits(runFile, campaign, (taskClass) => errors.get(taskClass));
  return { executors: plan.executors, routes };
}
