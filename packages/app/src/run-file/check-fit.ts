import type { Campaign, TaskClass } from "@blockyard/campaign";
import { type BlockyardError, plural } from "@blockyard/core";
import { configError } from "@blockyard/core/config";
import { usesError } from "@blockyard/core/engine";
import type { RunFile } from "./load.js";

/** Refuses the rows that no executor can run, each request by the line that first makes it. */
export function refuseMisfits(
  { source, options: { limits } }: RunFile,
  { groups }: Campaign,
  errorOf: (taskClass: TaskClass) => BlockyardError | undefined,
): void {
  const problems = groups.flatMap(({ name, rows, classes }) =>
    classes.flatMap((taskClass) => {
      const error = errorOf(taskClass);
      if (!error) return [];
      const { count, firstRow } = taskClass;
      const others = count > 1 ? ` and ${plural(count - 1, "more row")}` : "";
      const which = classes.length > 1 && count > 0 ? `for ${rows.describe(firstRow)}${others}: ` : "";
      const isMisuse = usesError(name, taskClass.options.uses, limits) !== undefined;
      const path = ["tasks", name, isMisuse ? "uses" : error.code === "NEVER_FITS" ? "resources" : "executor"];
      return [{ path, message: which + error.message }];
    }),
  );
  if (problems.length > 0) throw configError(problems, { ...source, code: "NEVER_FITS" });
}
